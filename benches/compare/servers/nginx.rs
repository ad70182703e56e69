//! nginx, with another server's replies as static files.

use super::{Place, Server};
use crate::machine::Core;
use crate::support::{Http, program};

/// Serves what `origin` gives for each of these paths.
pub fn start(origin: &Server, paths: &[String]) -> Server {
    let (place, origin) = (Place::new(), Http::new(&origin.url()));
    for path in paths {
        let file = place.folder.path().join(format!("files{path}"));
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, origin.get(path).ok().body).unwrap();
    }
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path .;"));
    // With its files held open and no log, nginx is at its fastest.
    let settings = format!(
        "daemon off; master_process off; pid nginx.pid; error_log stderr;
         events {{}}
         http {{
           {}
           access_log off; default_type application/json; keepalive_requests 1000000000;
           open_file_cache max=20000 inactive=1h; open_file_cache_valid 1h;
           server {{ listen {}; root files; }}
         }}",
        temporary.concat(),
        place.http,
    );
    place.write("nginx.conf", settings);
    let folder = place.folder.path().to_owned();
    let mut nginx =
        place.spawn(Core::Server, program("nginx").args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder));
    let http = Http::new(&nginx.url());
    nginx.process.wait_until("nginx to serve", |_| http.is_ok(&paths[0]));
    nginx
}

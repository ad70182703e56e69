//! nginx's `resolver`, with the file in deploy/nginx.

use super::backend::{Backend, tally};
use super::{addresses, frontend, instances, shipped};
use crate::support::*;

/// One process that writes only under its prefix, so that any user can run it.
fn main_file() -> String {
    let folders =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};")).concat();
    format!(
        "daemon off; master_process off; user root; pid nginx.pid; events {{}}
         http {{ access_log off; {folders} include {:?}; }}",
        shipped("nginx/keyway.conf")
    )
}

#[test]
fn proxies_to_every_instance_and_follows_a_change() {
    in_namespace(|| {
        // More than fit in 512 bytes: nginx sends no EDNS, so it must come back over TCP.
        let all = addresses("127.0.1", 40);
        let _backends: Vec<_> = all.iter().map(|ip| Backend::start(ip, 8080)).collect();
        let catalog = |addresses| json!({"services": instances("web", addresses)});
        let keyway = Keyway::builder().no_listen_flags().catalog(catalog(&all)).file("nginx.conf", main_file()).start();
        let mut nginx =
            Process::spawn(program("nginx").args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(keyway.folder()));
        let frontend = frontend(&mut nginx);
        let reached = |requests| {
            let counts = tally(&frontend, requests);
            counts.keys().map(|address| address.ip().to_string()).collect::<Vec<_>>()
        };

        eventually_eq("requests to reach all 40", || reached(400), &all[..]);
        keyway.write_catalog(catalog(&all[..2]));
        eventually_eq("requests to reach only two", || reached(50), &all[..2]);
    });
}

//! The example registry in deploy/feed, read over a unix socket.

use std::fs;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::process::{Child, Command, Stdio};

use super::*;

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

#[test]
fn the_example_script_serves_its_folder() {
    let builder = following("unix://feed.sock");
    let listener = UnixListener::bind(builder.path("feed.sock")).unwrap();
    listener.set_nonblocking(true).unwrap();
    let folder = builder.path("registry");
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("web"), "# two\r\n10.0.0.5 80\r\n\r\n10.0.0.6 80 critical\r\n10.0.0.7 81").unwrap();
    fs::write(folder.join("web~"), "10.0.0.9 80").unwrap();
    let keyway = builder.start_unready();

    let (connection, _) = eventually_some("keyway to connect", || listener.accept().ok());
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/feed/folder-registry.sh");
    let _running = Running(
        Command::new("sh")
            .arg(script)
            .arg(&folder)
            .stdout(OwnedFd::from(connection))
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    wait_for_addresses(&keyway, WEB, &["10.0.0.5", "10.0.0.7"]);
    assert_eq!(status(&keyway, 0)["Services"], 1);

    write_atomically(&folder.join("db"), "10.0.0.8 5432\n");
    wait_for_addresses(&keyway, DB, &["10.0.0.8"]);
    fs::rename(&folder, keyway.path("moved")).unwrap();
    wait_for_error(&keyway, "cannot read the folder");
    assert!(is_stale(&keyway, WEB));
    fs::rename(keyway.path("moved"), &folder).unwrap();
    wait_for_state(&keyway, 0, "live");
}

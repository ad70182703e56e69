//! The notices that systemd waits for.

use std::os::unix::net::UnixDatagram;

use crate::support::*;

#[test]
fn it_reports_ready_with_its_registry_down_then_watchdog_reload_and_stop() {
    let builder = Keyway::builder().args(["--consul", &format!("http://{}", free_addr())]);
    let path = builder.path("notify");
    let socket = UnixDatagram::bind(&path).unwrap();
    socket.set_read_timeout(Some(wait::DEADLINE)).unwrap();
    let expect = |notice: &str| {
        eventually(notice, || {
            let mut bytes = [0; 256];
            let length = socket.recv(&mut bytes).unwrap();
            bytes[..length].starts_with(notice.as_bytes())
        });
    };

    let keyway = builder.env("NOTIFY_SOCKET", &path).env("WATCHDOG_USEC", "300000").start_unready();
    expect("READY=1");
    expect("WATCHDOG=1");
    keyway.signal(Signal::SIGHUP);
    expect("RELOADING=1\nMONOTONIC_USEC=");
    expect("READY=1");
    keyway.signal(Signal::SIGTERM);
    expect("STOPPING=1");
}

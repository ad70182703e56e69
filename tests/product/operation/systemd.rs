//! The notices that systemd waits for, and the sockets that it hands over.

use std::net::{TcpListener, UdpSocket};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixDatagram;
use std::process::Child;

use crate::dns::{WEB, catalog, webs};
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

/// A keyway that was handed its sockets as systemd hands them. Dropping it is a SIGTERM.
struct Activated(Child);

impl Activated {
    fn start(builder: &keyway::Builder, udp: &UdpSocket, tcp: &TcpListener) -> Self {
        let keyway = builder.command("serve");
        let script = r#"LISTEN_FDS=2 LISTEN_PID=$$ exec "$0" "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#;
        let mut shell = program("sh");
        shell.args(["-c", script]).arg(keyway.get_program()).args(keyway.get_args()).current_dir(builder.path(""));
        shell.stdin(OwnedFd::from(udp.try_clone().unwrap())).stdout(OwnedFd::from(tcp.try_clone().unwrap()));
        Self(shell.spawn().unwrap())
    }
}

impl Drop for Activated {
    fn drop(&mut self) {
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.0.id() as i32), Signal::SIGTERM).ok();
        self.0.wait().ok();
    }
}

#[test]
fn with_inherited_sockets_a_restart_loses_no_query() {
    let address = free_addr();
    let (udp, tcp) = (UdpSocket::bind(address).unwrap(), TcpListener::bind(address).unwrap());
    let builder = Keyway::builder().catalog(catalog(webs(2))).args(["--state-dir", "state"]);
    let dns = Dns::new(address).timeout(wait::DEADLINE);
    let mut keyway = Activated::start(&builder, &udp, &tcp);
    eventually("the first answer", || dns.addresses(WEB).len() == 2);

    let steady = [dns, dns.tcp()].map(|dns| Steady::start(dns, WEB, A));
    for _ in 0..3 {
        drop(keyway);
        keyway = Activated::start(&builder, &udp, &tcp);
        steady.iter().for_each(|steady| steady.wait_for_more(5));
    }
    assert!(steady.into_iter().flat_map(Steady::replies).all(|reply| reply.addresses().len() == 2));
}

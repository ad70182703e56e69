//! Loopback ports that no other test takes, even one in another process.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::Mutex;

use socket2::{Domain, Socket, Type};

/// Below the ephemeral range, so that no outgoing connection lands on a port while it is idle.
const FIRST: u16 = 11_000;
const COUNT: u16 = 4_000;

/// A port is claimed by holding its twin, `COUNT` higher, until this process ends.
static CLAIMS: Mutex<Vec<UdpSocket>> = Mutex::new(Vec::new());

pub fn free_port() -> u16 {
    let start = fastrand::u16(..COUNT);
    for port in (0..COUNT).map(|step| FIRST + (start + step) % COUNT) {
        let Ok(claim) = UdpSocket::bind(loopback(port + COUNT)) else {
            continue;
        };
        if can_bind(port) {
            CLAIMS.lock().unwrap().push(claim);
            return port;
        }
    }
    panic!("none of the {COUNT} ports from {FIRST} is free");
}

/// The probe never listens, and so blocks nobody while a child that another thread forks holds it.
fn can_bind(port: u16) -> bool {
    let probe = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    probe.set_reuse_address(true).and_then(|()| probe.bind(&loopback(port).into())).is_ok()
}

pub fn free_addr() -> SocketAddr {
    loopback(free_port())
}

pub fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

//! Whether an upstream is this server itself.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

/// `own` holds our DNS listeners. One on `[::]` that takes IPv4 too is also listed as `0.0.0.0`.
pub(super) fn is_own(server: SocketAddr, own: &[SocketAddr]) -> bool {
    // Packets for the unspecified address go to loopback.
    let ip = match server.ip().to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    own.iter()
        .filter(|listener| listener.port() == server.port())
        .map(|listener| listener.ip().to_canonical())
        .any(|bound| bound == ip || bound.is_unspecified() && bound.is_ipv4() == ip.is_ipv4() && is_local(ip))
}

fn is_local(ip: IpAddr) -> bool {
    ip.is_loopback()
        || nix::ifaddrs::getifaddrs().into_iter().flatten().filter_map(|interface| interface.address).any(|address| {
            match ip {
                IpAddr::V4(ip) => address.as_sockaddr_in().is_some_and(|a| a.ip() == ip),
                IpAddr::V6(ip) => address.as_sockaddr_in6().is_some_and(|a| a.ip() == ip),
            }
        })
}

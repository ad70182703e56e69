//! This machine's name and address, found without contacting anything.

use std::net::{IpAddr, Ipv4Addr};

use nix::net::if_::InterfaceFlags;

use crate::net::interfaces::{self, InterfaceAddress};
use crate::source::Host;

/// The address is loopback if the machine has no other.
pub fn this_host() -> Host {
    let name = nix::unistd::gethostname().ok().and_then(|name| name.into_string().ok()).filter(|name| !name.is_empty());
    Host { node: name.as_deref().unwrap_or("localhost").into(), ip: choose(&interfaces::all()) }
}

/// The address that other hosts most likely reach: on the default route's interface, IPv4 first.
fn choose(addresses: &[InterfaceAddress]) -> IpAddr {
    let running = addresses.iter().filter(|address| address.flags.contains(InterfaceFlags::IFF_RUNNING));
    let usable = running.filter(|address| match address.ip() {
        // 240.0.0.0/4 is reserved, and serves for links inside a host, such as the one to systemd-resolved.
        IpAddr::V4(ip) => !ip.is_loopback() && !ip.is_link_local() && ip.octets()[0] < 240,
        IpAddr::V6(ip) => !ip.is_loopback() && !ip.is_unicast_link_local(),
    });
    let best = usable.min_by_key(|address| (!address.has_default_route, address.ip().is_ipv6()));
    best.map_or(Ipv4Addr::LOCALHOST.into(), InterfaceAddress::ip)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_routes_interface_beats_a_container_bridge() {
        let all = [
            ("lo", "127.0.0.1/8"),
            ("keyway", "240.0.0.53/32"),
            ("eth0", "fe80::1/64"),
            ("eth0", "fd00::5/64"),
            ("br0", "172.17.0.1/16"),
            ("eth0", "10.0.0.5/24"),
        ];
        let chosen = |count, outward: &str| {
            let addresses = all.map(|(interface, network)| InterfaceAddress {
                interface: interface.into(),
                network: network.parse().unwrap(),
                flags: InterfaceFlags::IFF_RUNNING,
                has_default_route: interface == outward,
            });
            choose(&addresses[..count]).to_string()
        };
        assert_eq!(chosen(6, "eth0"), "10.0.0.5");
        assert_eq!(chosen(6, ""), "172.17.0.1");
        assert_eq!(chosen(4, ""), "fd00::5");
        assert_eq!(chosen(3, ""), "127.0.0.1");
    }
}

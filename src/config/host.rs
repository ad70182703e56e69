//! This machine's name and address, found without contacting anything.

use std::net::{IpAddr, Ipv4Addr};

use nix::ifaddrs::getifaddrs;
use nix::net::if_::InterfaceFlags;

use crate::source::Host;

pub fn this_host() -> Host {
    let name = nix::unistd::gethostname().ok().and_then(|name| name.into_string().ok()).filter(|name| !name.is_empty());
    let running = getifaddrs().into_iter().flatten().filter(|entry| entry.flags.contains(InterfaceFlags::IFF_RUNNING));
    let addresses = running.filter_map(|entry| {
        let address = entry.address?;
        let ip = address.as_sockaddr_in().map(|v4| IpAddr::V4(v4.ip()));
        Some((entry.interface_name, ip.or_else(|| Some(address.as_sockaddr_in6()?.ip().into()))?))
    });
    let routes = std::fs::read_to_string("/proc/net/route").unwrap_or_default();
    Host { node: name.as_deref().unwrap_or("localhost").into(), ip: choose(addresses, &routes) }
}

/// The address that other hosts most likely reach: on the default route's interface, IPv4 first.
fn choose(addresses: impl Iterator<Item = (String, IpAddr)>, routes: &str) -> IpAddr {
    let outward = routes.lines().find_map(|route| {
        let mut columns = route.split_whitespace();
        columns.next().filter(|_| columns.next() == Some("00000000"))
    });
    let usable = addresses.filter(|(_, ip)| match ip {
        IpAddr::V4(ip) => !ip.is_loopback() && !ip.is_link_local(),
        IpAddr::V6(ip) => !ip.is_loopback() && !ip.is_unicast_link_local(),
    });
    let best = usable.min_by_key(|(interface, ip)| (Some(interface.as_str()) != outward, ip.is_ipv6()));
    best.map_or(Ipv4Addr::LOCALHOST.into(), |(_, ip)| ip)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_routes_interface_beats_a_container_bridge() {
        let all = [
            ("lo", "127.0.0.1"),
            ("eth0", "fe80::1"),
            ("eth0", "fd00::5"),
            ("br0", "172.17.0.1"),
            ("eth0", "10.0.0.5"),
        ];
        let chosen = |count, routes| {
            choose(all.iter().take(count).map(|(name, ip)| (name.to_string(), ip.parse().unwrap())), routes).to_string()
        };
        assert_eq!(chosen(5, "Iface\tDestination\nbr0\t000011AC\neth0\t00000000\n"), "10.0.0.5");
        assert_eq!(chosen(5, ""), "172.17.0.1");
        assert_eq!(chosen(3, ""), "fd00::5");
        assert_eq!(chosen(2, ""), "127.0.0.1");
    }
}

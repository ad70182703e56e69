//! This machine's addresses, found without contacting anything.

use std::net::IpAddr;

use ipnet::IpNet;
use nix::ifaddrs::getifaddrs;
use nix::net::if_::{InterfaceFlags, if_nametoindex};
use nix::sys::socket::SockaddrStorage;

/// One address of one interface.
#[derive(Clone, Debug)]
pub struct InterfaceAddress {
    pub interface: String,
    /// The address, with the length of its network's prefix.
    pub network: IpNet,
    pub flags: InterfaceFlags,
    pub has_default_route: bool,
}

/// In the order of the interfaces, as `ip address` lists them.
pub fn all() -> Vec<InterfaceAddress> {
    let routes = std::fs::read_to_string("/proc/net/route").unwrap_or_default();
    let outward = default_interface(&routes);
    let entries = getifaddrs().into_iter().flatten().filter_map(|entry| {
        Some(InterfaceAddress {
            network: IpNet::with_netmask(ip_of(entry.address?)?, ip_of(entry.netmask?)?).ok()?,
            flags: entry.flags,
            has_default_route: Some(entry.interface_name.as_str()) == outward,
            // An address with a label is listed as eth0:1.
            interface: entry.interface_name.split(':').next()?.to_owned(),
        })
    });
    let mut addresses: Vec<_> = entries.collect();
    addresses.sort_by_cached_key(|address| if_nametoindex(address.interface.as_str()).ok());
    addresses
}

impl InterfaceAddress {
    pub fn ip(&self) -> IpAddr {
        self.network.addr()
    }
}

fn ip_of(address: SockaddrStorage) -> Option<IpAddr> {
    let v4 = address.as_sockaddr_in().map(|v4| IpAddr::V4(v4.ip()));
    v4.or_else(|| Some(address.as_sockaddr_in6()?.ip().into()))
}

fn default_interface(routes: &str) -> Option<&str> {
    routes.lines().find_map(|route| {
        let mut columns = route.split_whitespace();
        columns.next().filter(|_| columns.next() == Some("00000000"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_route_names_its_interface() {
        assert_eq!(default_interface("Iface\tDestination\nbr0\t000011AC\neth0\t00000000\n"), Some("eth0"));
        assert_eq!(default_interface("Iface\tDestination\nbr0\t000011AC\n"), None);
    }
}

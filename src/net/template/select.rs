//! go-sockaddr's ways to choose and order addresses. Each gives `None` for an argument that is not supported.

use std::cmp::Ordering;
use std::net::IpAddr;

use ipnet::IpNet;
use nix::net::if_::InterfaceFlags;
use regex_lite::Regex;

use crate::net::interfaces::InterfaceAddress;

type Addresses = Vec<InterfaceAddress>;
type Test = Box<dyn Fn(&InterfaceAddress) -> bool>;

/// The special-purpose networks that no router forwards.
const UNFORWARDABLE: &str = "0.0.0.0/8 127.0.0.0/8 169.254.0.0/16 192.0.0.0/24 192.0.2.0/24 198.51.100.0/24 \
    203.0.113.0/24 240.0.0.0/4 ::/127 ::ffff:0:0/96 2001:10::/28 2001:db8::/32 fe80::/10";
/// The others, as go-sockaddr has them.
const FORWARDABLE_SPECIAL: &str = "10.0.0.0/8 100.64.0.0/10 172.16.0.0/12 192.88.99.0/24 192.168.0.0/16 \
    198.18.0.0/15 64:ff9b::/96 100::/64 2001::/16 2002::/16 fc00::/7";

pub fn include(mut addresses: Addresses, by: &str, value: &str) -> Option<Addresses> {
    addresses.retain(test(by, value)?);
    Some(addresses)
}

pub fn exclude(mut addresses: Addresses, by: &str, value: &str) -> Option<Addresses> {
    let is_match = test(by, value)?;
    addresses.retain(|address| !is_match(address));
    Some(addresses)
}

/// `keys` has commas between them, and a `-` before one reverses it.
pub fn sort(mut addresses: Addresses, keys: &str) -> Option<Addresses> {
    // The sort is stable, so the key that is applied last counts most.
    for key in keys.to_ascii_lowercase().rsplit(',').map(str::trim) {
        let compare: fn(&InterfaceAddress, &InterfaceAddress) -> Ordering = match key.trim_start_matches(['+', '-']) {
            "address" => |a, b| a.ip().cmp(&b.ip()),
            "default" => |a, b| b.has_default_route.cmp(&a.has_default_route),
            "name" => |a, b| a.interface.cmp(&b.interface),
            "size" => |a, b| a.network.prefix_len().cmp(&b.network.prefix_len()),
            "type" => |a, b| a.ip().is_ipv6().cmp(&b.ip().is_ipv6()),
            _ => return None,
        };
        addresses.sort_by(|a, b| if key.starts_with('-') { compare(b, a) } else { compare(a, b) });
    }
    Some(addresses)
}

fn test(by: &str, value: &str) -> Option<Test> {
    let alternatives = |one: fn(&str) -> Option<Test>| -> Option<Test> {
        let tests: Vec<_> = value.to_ascii_lowercase().split('|').map(one).collect::<Option<_>>()?;
        Some(Box::new(move |address| tests.iter().any(|test| test(address))))
    };
    match by.to_ascii_lowercase().as_str() {
        "name" => {
            let pattern = Regex::new(value).ok()?;
            Some(Box::new(move |address| pattern.is_match(&address.interface)))
        }
        "address" => {
            let pattern = Regex::new(value).ok()?;
            Some(Box::new(move |address| pattern.is_match(&address.network.to_string())))
        }
        "flag" | "flags" => flags(&value.to_ascii_lowercase()),
        "network" => alternatives(within),
        "rfc" => alternatives(|number| match number {
            "1918" => within("10.0.0.0/8 172.16.0.0/12 192.168.0.0/16"),
            "4193" => within("fc00::/7"),
            "6598" => within("100.64.0.0/10"),
            "6890" => within(&format!("{UNFORWARDABLE} {FORWARDABLE_SPECIAL}")),
            _ => None,
        }),
        "type" => alternatives(|family| match family {
            "ip" => within("0.0.0.0/0 ::/0"),
            "ipv4" => within("0.0.0.0/0"),
            "ipv6" => within("::/0"),
            _ => None,
        }),
        _ => None,
    }
}

/// The address's whole network must lie in one of these, which have spaces between them.
fn within(networks: &str) -> Option<Test> {
    let parse = |text: &str| text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).ok();
    let networks: Vec<IpNet> = networks.split_whitespace().map(parse).collect::<Option<_>>()?;
    Some(Box::new(move |address| networks.iter().any(|network| network.contains(&address.network))))
}

/// An address matches if its interface has all of the named flags, or if it is itself of a named kind.
fn flags(names: &str) -> Option<Test> {
    let (mut of_interface, mut kinds) = (InterfaceFlags::empty(), Vec::<Test>::new());
    for name in names.split('|') {
        match name {
            "up" => of_interface |= InterfaceFlags::IFF_UP,
            "broadcast" => of_interface |= InterfaceFlags::IFF_BROADCAST,
            "point-to-point" => of_interface |= InterfaceFlags::IFF_POINTOPOINT,
            "loopback" => {
                of_interface |= InterfaceFlags::IFF_LOOPBACK;
                kinds.push(within("127.0.0.0/8 ::1")?);
            }
            "link-local unicast" => kinds.push(within("169.254.0.0/16 fe80::/10")?),
            "global unicast" => kinds.push(not(within("127.0.0.0/8 ::1 169.254.0.0/16 fe80::/10")?)),
            "forwardable" => kinds.push(not(within(UNFORWARDABLE)?)),
            _ => return None,
        }
    }
    Some(Box::new(move |address| {
        let has_flags = !of_interface.is_empty() && address.flags.contains(of_interface);
        has_flags || kinds.iter().any(|is_kind| is_kind(address))
    }))
}

fn not(test: Test) -> Test {
    Box::new(move |address| !test(address))
}

//! The addresses that an `.addr` label spells in hexadecimal.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// At most one address of each family. The label has 8 digits for IPv4 and 32 for IPv6, as in
/// Consul, or 40 for both, so that a dual-stack instance needs only one SRV record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Addresses {
    pub v4: Option<Ipv4Addr>,
    pub v6: Option<Ipv6Addr>,
}

impl Addresses {
    pub fn parse(label: &str) -> Option<Self> {
        if !label.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return None;
        }
        let (v4, v6) = match label.len() {
            8 | 40 => label.split_at(8),
            32 => ("", label),
            _ => return None,
        };
        Some(Self {
            v4: u32::from_str_radix(v4, 16).ok().map(Ipv4Addr::from),
            v6: u128::from_str_radix(v6, 16).ok().map(Ipv6Addr::from),
        })
    }

    pub fn is_empty(self) -> bool {
        self.v4.is_none() && self.v6.is_none()
    }

    /// Fills each missing family from `fallback`.
    pub fn or(self, fallback: Self) -> Self {
        Self { v4: self.v4.or(fallback.v4), v6: self.v6.or(fallback.v6) }
    }

    /// IPv4 first.
    pub fn iter(self) -> impl Iterator<Item = IpAddr> {
        self.v4.map(IpAddr::V4).into_iter().chain(self.v6.map(IpAddr::V6))
    }
}

impl From<IpAddr> for Addresses {
    fn from(ip: IpAddr) -> Self {
        match ip.to_canonical() {
            IpAddr::V4(v4) => Self { v4: Some(v4), v6: None },
            IpAddr::V6(v6) => Self { v4: None, v6: Some(v6) },
        }
    }
}

/// Keeps the first address of each family.
impl FromIterator<IpAddr> for Addresses {
    fn from_iter<I: IntoIterator<Item = IpAddr>>(ips: I) -> Self {
        ips.into_iter().map(Self::from).fold(Self::default(), Self::or)
    }
}

impl fmt::Display for Addresses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(v4) = self.v4 {
            write!(f, "{:08x}", v4.to_bits())?;
        }
        if let Some(v6) = self.v6 {
            write!(f, "{:032x}", v6.to_bits())?;
        }
        Ok(())
    }
}

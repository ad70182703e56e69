//! The networks whose clients are served.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

/// Loopback, RFC 1918, shared address space, unique local and link-local.
const PRIVATE: [&str; 9] = [
    "127.0.0.0/8",
    "::1/128",
    "10.0.0.0/8",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "100.64.0.0/10",
    "169.254.0.0/16",
    "fc00::/7",
    "fe80::/10",
];

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(transparent)]
pub struct AllowList(Vec<Network>);

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "String")]
pub struct Network(pub IpNet);

impl AllowList {
    pub fn allows(&self, client: IpAddr) -> bool {
        let client = client.to_canonical();
        self.0.iter().any(|network| network.0.contains(&client))
    }
}

impl Default for AllowList {
    fn default() -> Self {
        Self(PRIVATE.iter().filter_map(|network| network.parse().ok()).map(Network).collect())
    }
}

impl TryFrom<String> for Network {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let network = text.trim().parse().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from));
        network.map(Self).map_err(|_| format!("{text:?} is not a network: write it as \"10.0.0.0/8\" or \"fd00::/8\""))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_admits_private_clients_only() {
        let allows = |ip: &str| AllowList::default().allows(ip.parse().unwrap());
        assert_eq!(AllowList::default().0.len(), PRIVATE.len());
        assert!(["127.0.0.9", "::1", "::ffff:10.1.2.3", "172.31.0.1", "fd00::1"].into_iter().all(allows));
        assert!(!["192.0.2.1", "172.32.0.1", "::ffff:192.0.2.1", "2001:db8::1"].into_iter().any(allows));
    }
}

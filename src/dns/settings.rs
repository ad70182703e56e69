//! The `[dns]` and `[external]` tables.

use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::key::Domain;
use crate::net::AllowList;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub listen: Vec<SocketAddr>,
    pub allow: AllowList,
    /// At least 512.
    pub max_udp_size: u16,
    #[serde(with = "humantime_serde")]
    pub negative_ttl: Duration,
    /// For `.node`, `.addr` and NS records.
    #[serde(with = "humantime_serde")]
    pub node_ttl: Duration,
    /// Whether nodes' meta is added to answers as TXT records, where there is room.
    pub node_meta_txt: bool,
    /// `false` drops what does not fit UDP without setting TC, as Consul does by default.
    pub truncate: bool,
    /// Consul's own DNS addresses, for the names that its HTTP API cannot give.
    pub consul_dns: Vec<SocketAddr>,
    /// UDP threads for each address; 0 is one a core, up to 4.
    pub threads: u8,
    pub max_connections: NonZeroUsize,
    #[serde(with = "humantime_serde")]
    pub idle_timeout: Duration,
    /// UDP replies a second to one /24 or /56; 0 is no limit.
    pub rate_limit: u32,
    pub soa: Soa,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<Encrypted>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Soa {
    #[serde(with = "humantime_serde")]
    pub refresh: Duration,
    #[serde(with = "humantime_serde")]
    pub retry: Duration,
    #[serde(with = "humantime_serde")]
    pub expire: Duration,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Encrypted {
    /// DNS over TLS.
    #[serde(default)]
    pub listen: Vec<SocketAddr>,
    /// DNS over HTTPS, at `/dns-query`.
    #[serde(default)]
    pub https_listen: Vec<SocketAddr>,
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct External {
    pub domain: Domain,
    #[serde(default)]
    pub listen: Vec<SocketAddr>,
    /// The names in the zone's NS records; the default is `ns.<domain>`.
    #[serde(default)]
    pub name_servers: Vec<Domain>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            listen: vec![(Ipv4Addr::LOCALHOST, 8653).into()],
            allow: AllowList::default(),
            max_udp_size: 8192,
            negative_ttl: Duration::ZERO,
            node_ttl: Duration::ZERO,
            node_meta_txt: true,
            truncate: true,
            consul_dns: Vec::new(),
            threads: 0,
            max_connections: const { NonZeroUsize::new(4096).unwrap() },
            idle_timeout: Duration::from_secs(30),
            rate_limit: 0,
            soa: Soa::default(),
            tls: None,
        }
    }
}

impl Default for Soa {
    fn default() -> Self {
        Self { refresh: Duration::from_hours(1), retry: Duration::from_mins(10), expire: Duration::from_hours(24) }
    }
}

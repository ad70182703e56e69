//! The `[forward]` table.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::question::wire_name;

const DNS_PORT: u16 = 53;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub upstreams: Vec<Upstream>,
    /// For one question, over all its upstreams.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    pub cache_megabytes: u32,
    /// How long past its TTL an answer may stand in for upstreams that fail.
    #[serde(with = "humantime_serde")]
    pub serve_stale: Duration,
    pub max_in_flight: usize,
    /// An empty list keeps a zone from being forwarded.
    pub zones: BTreeMap<Zone, Vec<Upstream>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            upstreams: Vec::new(),
            // glibc gives up after 5 s, and should hear SERVFAIL before then.
            timeout: Duration::from_secs(4),
            cache_megabytes: 16,
            serve_stale: Duration::from_hours(24),
            max_in_flight: 1024,
            zones: BTreeMap::new(),
        }
    }
}

impl Settings {
    /// The most sockets that one question in flight can hold.
    pub fn sockets_per_question(&self) -> usize {
        self.zones.values().chain([&self.upstreams]).map(|upstreams| sockets_for(upstreams)).max().unwrap_or(0)
    }

    pub(super) fn validate(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            (Duration::from_millis(10)..=Duration::from_secs(60)).contains(&self.timeout),
            "forward.timeout is {}: set it between \"10ms\" and \"60s\"",
            humantime::format_duration(self.timeout)
        );
        anyhow::ensure!(
            self.max_in_flight > 0,
            "forward.max_in_flight is 0, so nothing could be forwarded: set it to 1 or more"
        );
        Ok(())
    }
}

/// One for each upstream, and for a resolv.conf as many as the C library would use.
pub(super) fn sockets_for(upstreams: &[Upstream]) -> usize {
    let sockets = |upstream: &Upstream| match upstream {
        Upstream::Address(_) => 1,
        Upstream::ResolvConf(_) => 3,
    };
    upstreams.iter().map(sockets).sum()
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub enum Upstream {
    Address(SocketAddr),
    ResolvConf(PathBuf),
}

impl FromStr for Upstream {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if let Some(address) = parse_address(text) {
            Ok(Self::Address(address))
        } else if (text.contains('/') || text.ends_with(".conf")) && !text.contains("://") {
            Ok(Self::ResolvConf(text.into()))
        } else {
            Err(format!(
                "{text:?} is not an upstream: give an IP address with an optional port \
                 (10.0.0.2, [::1]:53) or the path of a resolv.conf (/etc/resolv.conf)"
            ))
        }
    }
}

impl fmt::Display for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(address) => address.fmt(f),
            Self::ResolvConf(path) => path.display().fmt(f),
        }
    }
}

impl TryFrom<String> for Upstream {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Upstream> for String {
    fn from(upstream: Upstream) -> Self {
        upstream.to_string()
    }
}

/// An IP address with an optional port. IPv6 may have a scope, by number or by interface name.
pub(super) fn parse_address(text: &str) -> Option<SocketAddr> {
    if let Ok(address) = text.parse::<SocketAddr>() {
        return (address.port() != 0).then_some(address);
    }
    let (host, port) = match text.strip_prefix('[') {
        None => (text, DNS_PORT),
        Some(rest) => match rest.split_once(']')? {
            (host, "") => (host, DNS_PORT),
            (host, port) => (host, port.strip_prefix(':')?.parse().ok()?),
        },
    };
    let address = match host.split_once('%') {
        None => SocketAddr::new(host.parse::<IpAddr>().ok()?, port),
        Some((ip, scope)) => {
            let by_name = |_| nix::net::if_::if_nametoindex(scope);
            let scope = scope.parse().or_else(by_name).ok()?;
            std::net::SocketAddrV6::new(ip.parse().ok()?, port, 0, scope).into()
        }
    };
    (port != 0).then_some(address)
}

/// A domain and every name under it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Zone {
    text: String,
    wire: Vec<u8>,
}

impl Zone {
    pub(super) fn root() -> Self {
        Self { text: ".".into(), wire: vec![0] }
    }

    pub fn wire(&self) -> &[u8] {
        &self.wire
    }

    pub(super) fn contains(&self, mut name: &[u8]) -> bool {
        // Stepping by labels, since a label's bytes may look like the start of the zone.
        while name.len() > self.wire.len() {
            let parent = name.first().and_then(|&n| name.get(1 + usize::from(n)..));
            name = parent.unwrap_or_default();
        }
        name.eq_ignore_ascii_case(&self.wire)
    }
}

impl FromStr for Zone {
    type Err = String;

    fn from_str(given: &str) -> Result<Self, String> {
        if given == "." {
            return Ok(Self::root());
        }
        let text = given.strip_suffix('.').unwrap_or(given).to_lowercase();
        match wire_name(&text) {
            Some(wire) if !text.starts_with(['*', '.']) => Ok(Self { text, wire }),
            _ => Err(format!(
                "{given:?} is not a zone: give a domain in ASCII such as \"corp.example\", \
                 which covers every name under it"
            )),
        }
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Zone> for String {
    fn from(zone: Zone) -> Self {
        zone.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn upstreams_print_in_a_form_that_parses_back() {
        for (given, printed) in [
            ("10.0.0.2", "10.0.0.2:53"),
            (" 10.0.0.2:5353 ", "10.0.0.2:5353"),
            ("::1", "[::1]:53"),
            ("[::1]", "[::1]:53"),
            ("[::1]:54", "[::1]:54"),
            ("fe80::1%3", "[fe80::1%3]:53"),
            ("/etc/resolv.conf", "/etc/resolv.conf"),
            ("resolv.conf", "resolv.conf"),
        ] {
            let upstream: Upstream = given.parse().unwrap();
            assert_eq!(upstream.to_string(), printed);
            assert_eq!(printed.parse(), Ok(upstream));
        }
    }

    #[test]
    fn a_bad_upstream_gets_the_remedy() {
        for given in ["", "dns.example", "10.0.0.2:0", "10.0.0.2:99999", "[::1]:0", "tls://10.0.0.2"] {
            let error = given.parse::<Upstream>().unwrap_err();
            assert!(error.contains("give an IP address"), "{given}: {error}");
        }
    }

    #[test]
    fn zones_match_whole_labels() {
        let zone: Zone = "Corp.Example.".parse().unwrap();
        assert!(zone.contains(b"\x04corp\x07example\0"));
        assert!(zone.contains(b"\x01a\x04corp\x07example\0"));
        assert!(!zone.contains(b"\x06a\x04corp\x07example\0"));
        assert!(!zone.contains(b"\x07example\0"));
        assert!(Zone::root().contains(b"\x07example\0"));
        for bad in ["", "..", "*.corp", ".corp", "a..b", "a b"] {
            assert!(bad.parse::<Zone>().is_err(), "{bad}");
        }
    }

    #[test]
    fn the_table_round_trips_and_is_checked() {
        let text = "upstreams = ['10.0.0.2']\ntimeout = '2s'\nzones = { 'a.b' = ['::1'] }";
        let settings: Settings = toml::from_str(text).unwrap();
        assert_eq!(settings.timeout, Duration::from_secs(2));
        let printed = toml::to_string(&settings).unwrap();
        assert_eq!(toml::from_str::<Settings>(&printed).unwrap(), settings);
        for bad in ["timeout = '0s'", "timeout = '1h'", "max_in_flight = 0"] {
            let settings: Settings = toml::from_str(bad).unwrap();
            assert!(settings.validate().is_err(), "{bad}");
        }
    }
}

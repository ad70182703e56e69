//! A request's query string.

use std::borrow::Cow;
use std::net::IpAddr;
use std::time::Duration;

use axum::http::{HeaderName, Uri};
use percent_encoding::percent_decode_str;

use super::asker::{Client, OwnedAsker};
use super::failure::Failure;
use crate::lookup::{Health, Snapshot};
use crate::net::Network;

const DEFAULT_WAIT: Duration = Duration::from_mins(5);
const LONGEST_WAIT: Duration = Duration::from_mins(10);
const MAX_PARAMETERS: usize = 64;

/// The only headers that bear on a result. Each stands for a parameter.
pub const NAMESPACE_HEADER: HeaderName = HeaderName::from_static("x-consul-namespace");
pub const PARTITION_HEADER: HeaderName = HeaderName::from_static("x-consul-partition");

pub struct Parameters(Vec<(String, String)>);

/// Wait for up to `wait` while the result still has this index.
#[derive(Clone, Copy)]
pub struct Blocking {
    pub index: u64,
    pub wait: Duration,
}

impl Parameters {
    pub fn of(uri: &Uri) -> Result<Self, Failure> {
        let Some(query) = uri.query() else { return Ok(Self(Vec::new())) };
        let pairs: Vec<_> = serde_urlencoded::from_str(query).map_err(Failure::bad_request)?;
        if pairs.len() > MAX_PARAMETERS {
            return Err(Failure::bad_request(format_args!("send at most {MAX_PARAMETERS} parameters")));
        }
        Ok(Self(pairs))
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.pairs().filter(move |(given, _)| *given == name).map(|(_, value)| value)
    }

    pub fn has(&self, name: &str) -> bool {
        self.all(name).next().is_some()
    }

    /// An empty value counts as none, as a script's unset variable gives.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).find(|value| !value.is_empty())
    }

    pub fn switch(&self, name: &str) -> Result<bool, Failure> {
        match self.all(name).next().map(str::to_ascii_lowercase).as_deref() {
            Some("" | "1" | "t" | "true") => Ok(true),
            None | Some("0" | "f" | "false") => Ok(false),
            Some(other) => Err(invalid(name, other, "true or false, or leave the value out")),
        }
    }

    /// A mistyped filter must not give an unfiltered result. `_` is how browsers defeat caches.
    pub fn allow_only(&self, known: &[&str]) -> Result<(), Failure> {
        const HARMLESS: [&str; 5] = ["_", "stale", "consistent", "cached", "pretty"];
        match self.pairs().find(|(name, _)| !known.contains(name) && !HARMLESS.contains(name)) {
            Some((name, _)) if known.is_empty() => {
                Err(Failure::bad_request(format_args!("leave out the parameter {name:?}")))
            }
            Some((name, _)) => {
                Err(Failure::bad_request(format_args!("there is no parameter {name:?} here; use {}", known.join(", "))))
            }
            None => Ok(()),
        }
    }

    pub fn tags(&self) -> Vec<String> {
        self.all("tag").map(str::to_owned).collect()
    }

    /// Whom the answer is for: `?zone=`, else `?client=`, else the caller.
    pub fn client(&self, caller: Option<IpAddr>) -> Result<Client, Failure> {
        match (self.get("zone"), self.get("client")) {
            (Some(_), Some(_)) => Err(Failure::bad_request("give zone or client, and not both")),
            (Some(zone), None) => Ok(Client::InZone(crate::catalog::fold(zone.trim()))),
            (None, Some(text)) => {
                let network = Network::try_from(text.to_owned());
                Ok(Client::In(
                    network.map_err(|_| invalid("client", text, "an address or a subnet, such as 10.0.0.5"))?.0,
                ))
            }
            (None, None) => Ok(Client::calling_from(caller)),
        }
    }

    pub fn asker(&self, snapshot: &Snapshot, caller: Option<IpAddr>) -> Result<OwnedAsker, Failure> {
        // No instance has the empty tag, so a script's unset variable would empty the service.
        if self.all("tag").any(str::is_empty) {
            return Err(invalid("tag", "", "a tag, or leave the parameter out"));
        }
        let health = self.get("health").map(|value| match value.to_ascii_lowercase().as_str() {
            "passing" => Ok(Health::Passing),
            "warning" => Ok(Health::Warning),
            "any" => Ok(Health::Any),
            _ => Err(invalid("health", value, "passing, warning or any")),
        });
        Ok(OwnedAsker::new(health.transpose()?, self.tags()).for_client(self.client(caller)?, snapshot))
    }

    /// As in Consul, an index of 0 does not block, and a wait of 0 is the default.
    pub fn blocking(&self) -> Result<Option<Blocking>, Failure> {
        let wait = self.get("wait").map(|value| {
            humantime::parse_duration(value).map_err(|_| invalid("wait", value, "a duration with a unit, such as 30s"))
        });
        let wait = wait.transpose()?.filter(|wait| !wait.is_zero()).unwrap_or(DEFAULT_WAIT).min(LONGEST_WAIT);
        let index = self.get("index").map(|value| {
            parse_index(value).ok_or_else(|| invalid("index", value, "the number in the last reply's X-Consul-Index"))
        });
        Ok(index.transpose()?.filter(|index| *index != 0).map(|index| Blocking { index, wait }))
    }
}

/// Lua, in which APISIX is written, prints a large number as `1.7982774530001e+15`.
fn parse_index(text: &str) -> Option<u64> {
    const LARGEST_EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    // An unescaped `+` arrives as a space.
    let as_float = || text.replace("e ", "e+").parse::<f64>().ok().filter(|_| text.contains('e'));
    let is_whole = |number: &f64| (0.0..=LARGEST_EXACT).contains(number) && number.fract() == 0.0;
    text.parse().ok().or_else(|| as_float().filter(is_whole).map(|number| number as u64))
}

pub fn invalid(name: &str, value: &str, remedy: &str) -> Failure {
    Failure::bad_request(format_args!("{name}={value:?} is not valid: write {remedy}"))
}

/// What follows `prefix` in the path, decoded.
pub fn path_after<'a>(uri: &'a Uri, prefix: &str) -> Cow<'a, str> {
    percent_decode_str(uri.path().strip_prefix(prefix).unwrap_or_default()).decode_utf8_lossy()
}

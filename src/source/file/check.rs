//! One check definition, and what keyway makes of it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{HeaderName, HeaderValue};
use reqwest::{Method, Url};
use serde::Deserialize;

use crate::catalog::{Address, Text};
use crate::text::{Node, Problem};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(10);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
const LONGEST_INTERVAL: Duration = Duration::from_hours(24);
const LONGEST_TIMEOUT: Duration = Duration::from_mins(1);

/// Keys that make a check of a kind that keyway does not run.
const OTHER_KINDS: [&str; 11] = [
    "docker_container_id",
    "args",
    "script",
    "script_args",
    "ttl",
    "grpc",
    "udp",
    "h2ping",
    "os_service",
    "alias_service",
    "alias_node",
];
/// Keys that only those kinds, or a Consul agent, have a use for.
const IGNORED: [&str; 8] = [
    "notes",
    "token",
    "status",
    "shell",
    "grpc_use_tls",
    "h2ping_use_tls",
    "output_max_size",
    "deregister_critical_service_after",
];
/// Keys that would change how a supported check runs.
const NOT_APPLIED: [&str; 2] = ["tls_server_name", "tcp_use_tls"];

#[derive(Debug, PartialEq)]
pub struct Definition {
    /// Empty if none was given.
    pub id: Text,
    pub name: Text,
    /// Of a check that stands outside any service. Empty means the node.
    pub service_id: Text,
    /// `None` for a kind that is not supported.
    pub probe: Option<Arc<Probe>>,
}

/// Everything that decides a result, so equal probes share one run, also across reloads.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Probe {
    pub target: Target,
    pub interval: Duration,
    pub timeout: Duration,
    pub success_before_passing: u32,
    pub failures_before_warning: u32,
    pub failures_before_critical: u32,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Target {
    Tcp(Address, u16),
    Http(Box<Request>),
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Request {
    pub url: Url,
    pub method: Method,
    pub headers: Vec<(HeaderName, HeaderValue)>,
    pub body: String,
    pub verifies: bool,
    pub follows_redirects: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Keys {
    #[serde(alias = "check_id")]
    id: Text,
    name: Text,
    service_id: Text,
    tcp: String,
    http: String,
    method: String,
    header: BTreeMap<String, Vec<String>>,
    body: String,
    tls_skip_verify: bool,
    disable_redirects: bool,
    #[serde(with = "humantime_serde")]
    interval: Duration,
    #[serde(with = "humantime_serde")]
    timeout: Duration,
    success_before_passing: u32,
    failures_before_warning: Option<u32>,
    failures_before_critical: u32,
}

impl Definition {
    pub fn read(node: &Node, notes: &mut Vec<Problem>) -> Result<Self, Problem> {
        let mut own = node.clone();
        let is_set = |value: Node| !value.items().is_empty() && !matches!(value.as_str(), Some("" | "false"));
        let mut take = |keys: &[&'static str]| -> Vec<_> {
            keys.iter().copied().filter(|key| own.take(key).is_some_and(is_set)).collect()
        };
        let (other_kinds, not_applied, _) = (take(&OTHER_KINDS), take(&NOT_APPLIED), take(&IGNORED));
        let keys: Keys = own.read_foreign(notes)?;
        let bad = |key: &'static str| move |remedy| node.get(key).unwrap_or(node).problem(remedy).under(key);

        let target = match (keys.tcp.is_empty(), keys.http.is_empty(), other_kinds.first()) {
            (false, true, _) => Some(tcp(&keys.tcp).map_err(bad("tcp"))?),
            (true, false, _) => Some(keys.http().map_err(|(key, remedy)| bad(key)(remedy))?),
            (false, false, _) => return Err(node.problem("it has both `tcp` and `http`: make two checks of it")),
            (true, true, None) => return Err(node.problem("nothing is checked: add `tcp` or `http`")),
            (true, true, Some(kind)) => {
                notes.push(node.problem(format!(
                    "a check by `{kind}` is unsupported, so it never fails: use a `tcp` or `http` check"
                )));
                None
            }
        };
        if target.is_some() {
            notes.extend(not_applied.iter().map(|key| bad(key)("unsupported; the check runs without it")));
        }
        let or_default = |given: Duration, default| if given.is_zero() { default } else { given };
        let probe = target.map(|target| Probe {
            target,
            interval: or_default(keys.interval, DEFAULT_INTERVAL).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL),
            timeout: or_default(keys.timeout, DEFAULT_TIMEOUT).min(LONGEST_TIMEOUT),
            success_before_passing: keys.success_before_passing,
            failures_before_warning: keys.failures_before_warning.unwrap_or(keys.failures_before_critical),
            failures_before_critical: keys.failures_before_critical,
        });
        Ok(Self { id: keys.id, name: keys.name, service_id: keys.service_id, probe: probe.map(Arc::new) })
    }
}

fn tcp(text: &str) -> Result<Target, &'static str> {
    let target = text.rsplit_once(':').filter(|_| !text.contains('/')).and_then(|(host, port)| {
        let host = Address::parse(host).unwrap_or_else(|| Address::Host("localhost".into()));
        Some(Target::Tcp(host, port.parse().ok().filter(|port| *port != 0)?))
    });
    target.ok_or("write a host and a port, such as \"localhost:5432\"")
}

impl Keys {
    /// An error is the key and the remedy. It quotes nothing, as URLs and headers hold tokens.
    fn http(&self) -> Result<Target, (&'static str, &'static str)> {
        let url = Url::parse(&self.http).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let method = if self.method.is_empty() { Ok(Method::GET) } else { self.method.to_ascii_uppercase().parse() };
        let headers = self
            .header
            .iter()
            .flat_map(|(name, values)| values.iter().map(move |value| Some((name.parse().ok()?, value.parse().ok()?))));
        Ok(Target::Http(Box::new(Request {
            url: url.ok_or(("http", "write a URL, such as \"http://localhost:8080/health\""))?,
            method: method.or(Err(("method", "write an HTTP method, such as \"GET\"")))?,
            headers: headers.collect::<Option<_>>().ok_or(("header", "remove the characters that HTTP forbids"))?,
            body: self.body.clone(),
            verifies: !self.tls_skip_verify,
            follows_redirects: !self.disable_redirects,
        })))
    }
}

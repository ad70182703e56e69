//! One check definition, and what keyway makes of it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use reqwest::Url;
use serde::Deserialize;

use super::trial::{DEFAULT_INTERVAL, DEFAULT_TIMEOUT, HostPort, Outcome, Request, Target, Thresholds, Tls, Trial};
use crate::catalog::{CheckType, Text};
use crate::text::{Node, Problem};

const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
const LONGEST_INTERVAL: Duration = Duration::from_hours(24);
const LONGEST_TIMEOUT: Duration = Duration::from_mins(1);
const HOST_AND_PORT: &str = "write a host and a port, such as \"localhost:5432\"";

/// Keys that make a check of a type that needs a Consul agent.
const UNSUPPORTED: [(&str, CheckType); 6] = [
    ("docker_container_id", CheckType::Docker),
    ("args", CheckType::Script),
    ("script", CheckType::Script),
    ("script_args", CheckType::Script),
    ("ttl", CheckType::Ttl),
    ("os_service", CheckType::OsService),
];
/// Keys that only those types, or a Consul agent, have a use for.
const IGNORED: [&str; 6] =
    ["notes", "token", "status", "shell", "output_max_size", "deregister_critical_service_after"];

#[derive(Clone, Debug, PartialEq)]
pub struct Definition {
    /// Empty if none was given.
    pub id: Text,
    pub name: Text,
    /// Of a check that stands outside any service. Empty means the node.
    pub service_id: Text,
    pub r#type: CheckType,
    pub method: Method,
}

/// How a check gets its result.
#[derive(Clone, Debug, PartialEq)]
pub enum Method {
    Trial(Arc<Trial>),
    Alias(Alias),
    Fixed(Outcome),
    Unsupported,
}

/// The check has the worst result of another instance's checks, or of a node's.
#[derive(Clone, Debug, PartialEq)]
pub struct Alias {
    /// Empty for the check's own node.
    pub node: Text,
    /// Empty for the node alone.
    pub service_id: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Keys {
    #[serde(alias = "check_id")]
    id: Text,
    name: Text,
    service_id: Text,
    tcp: String,
    tcp_use_tls: bool,
    udp: String,
    http: String,
    method: String,
    header: BTreeMap<String, Vec<String>>,
    body: String,
    disable_redirects: bool,
    grpc: String,
    grpc_use_tls: bool,
    h2ping: String,
    h2ping_use_tls: Option<bool>,
    alias_node: Text,
    alias_service: Text,
    tls_skip_verify: bool,
    tls_server_name: String,
    #[serde(with = "humantime_serde")]
    interval: Duration,
    #[serde(with = "humantime_serde")]
    timeout: Duration,
    success_before_passing: u32,
    failures_before_warning: Option<u32>,
    failures_before_critical: u32,
}

/// A key and what to do about it. It quotes nothing, as URLs and headers hold tokens.
type BadKey = (&'static str, &'static str);

impl Definition {
    pub fn alias(&self) -> Option<&Alias> {
        if let Method::Alias(alias) = &self.method { Some(alias) } else { None }
    }

    pub fn read(node: &Node, notes: &mut Vec<Problem>) -> Result<Self, Problem> {
        let mut own = node.clone();
        let is_set = |value: Node| !value.items().is_empty() && !matches!(value.as_str(), Some("" | "false"));
        let unsupported: Vec<_> =
            UNSUPPORTED.into_iter().filter(|(key, _)| own.take(key).is_some_and(is_set)).collect();
        for key in IGNORED {
            own.take(key);
        }
        let keys: Keys = own.read_foreign(notes)?;
        let locate = |key: &str, text: &str| node.get(key).unwrap_or(node).problem(text).under(key);

        if !keys.tcp.is_empty() && !keys.http.is_empty() {
            return Err(node.problem("it has both `tcp` and `http`: make two checks of it"));
        }
        let mut types = keys.types().chain(unsupported);
        let (key, r#type) = types.next().ok_or_else(|| node.problem("nothing is checked: add `tcp` or `http`"))?;
        let method = match keys.method(r#type) {
            Ok(method) => method,
            Err((key, remedy)) if matches!(r#type, CheckType::Tcp | CheckType::Http) => {
                return Err(locate(key, remedy));
            }
            // A Consul agent starts with such a check, and then fails it.
            Err((key, remedy)) => {
                notes.push(locate(key, &format!("the check always fails: {remedy}")));
                Method::Fixed(Outcome::critical(format!("`{key}` is not valid: {remedy}")))
            }
        };
        if method == Method::Unsupported {
            let remedy = "use a `tcp`, `http` or `grpc` check";
            notes.push(node.problem(format!("a check by `{key}` is unsupported, so it never fails: {remedy}")));
        } else {
            let not_applied = format!("not applied, as the check is by `{key}`: make two checks of it");
            notes.extend(types.map(|(other, _)| locate(other, &not_applied)));
        }
        Ok(Self { id: keys.id, name: keys.name, service_id: keys.service_id, r#type, method })
    }

    pub fn named(name: impl Into<Text>, r#type: CheckType, method: Method) -> Self {
        Self { id: Text::default(), name: name.into(), service_id: Text::default(), r#type, method }
    }

    /// A check with no name of its own is called by its type.
    pub fn shown_name(&self) -> &str {
        match self.r#type {
            _ if !self.name.is_empty() => &self.name,
            CheckType::Tcp => "tcp",
            CheckType::Udp => "udp",
            CheckType::Http => "http",
            CheckType::Grpc => "grpc",
            CheckType::H2ping => "h2ping",
            CheckType::Alias => "alias",
            _ => "",
        }
    }
}

impl Keys {
    /// The supported types that it has a key for, in the order in which Consul looks for them.
    fn types(&self) -> impl Iterator<Item = (&'static str, CheckType)> + use<> {
        let alias = if self.alias_service.is_empty() { "alias_node" } else { "alias_service" };
        let all = [
            ("http", CheckType::Http, self.http.is_empty()),
            ("tcp", CheckType::Tcp, self.tcp.is_empty()),
            ("udp", CheckType::Udp, self.udp.is_empty()),
            ("grpc", CheckType::Grpc, self.grpc.is_empty()),
            ("h2ping", CheckType::H2ping, self.h2ping.is_empty()),
            (alias, CheckType::Alias, self.alias_service.is_empty() && self.alias_node.is_empty()),
        ];
        all.into_iter().filter(|(.., is_absent)| !is_absent).map(|(key, r#type, _)| (key, r#type))
    }

    fn method(&self, r#type: CheckType) -> Result<Method, BadKey> {
        let host_port = |key, text| HostPort::parse(text).ok_or((key, HOST_AND_PORT));
        let (target, uses_tls) = match r#type {
            CheckType::Http => (Target::Http(Box::new(self.request()?)), true),
            CheckType::Tcp => (Target::Tcp(host_port("tcp", &self.tcp)?), self.tcp_use_tls),
            CheckType::Udp => (Target::Udp(host_port("udp", &self.udp)?), false),
            CheckType::H2ping => {
                (Target::H2ping(host_port("h2ping", &self.h2ping)?), self.h2ping_use_tls != Some(false))
            }
            CheckType::Grpc => {
                let (server, service) = self.grpc.split_once('/').unwrap_or((&self.grpc, ""));
                (Target::Grpc { server: host_port("grpc", server)?, service: service.to_owned() }, self.grpc_use_tls)
            }
            CheckType::Alias => {
                let (node, service_id) = (self.alias_node.clone(), self.alias_service.clone());
                return Ok(Method::Alias(Alias { node, service_id }));
            }
            _ => return Ok(Method::Unsupported),
        };
        let server_name = Some(self.tls_server_name.clone()).filter(|name| !name.is_empty());
        let or_default = |given: Duration, default| if given.is_zero() { default } else { given };
        Ok(Method::Trial(Arc::new(Trial {
            target,
            tls: uses_tls.then_some(Tls { skip_verify: self.tls_skip_verify, server_name, agent: None }),
            interval: or_default(self.interval, DEFAULT_INTERVAL).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL),
            timeout: or_default(self.timeout, DEFAULT_TIMEOUT).min(LONGEST_TIMEOUT),
            thresholds: Thresholds {
                passing: self.success_before_passing,
                warning: self.failures_before_warning.unwrap_or(self.failures_before_critical),
                critical: self.failures_before_critical,
            },
        })))
    }

    fn request(&self) -> Result<Request, BadKey> {
        let url = Url::parse(&self.http).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let method = if self.method.is_empty() { "GET" } else { &self.method }.to_ascii_uppercase().parse();
        let headers = self
            .header
            .iter()
            .flat_map(|(name, values)| values.iter().map(move |value| Some((name.parse().ok()?, value.parse().ok()?))));
        Ok(Request {
            url: url.ok_or(("http", "write a URL, such as \"http://localhost:8080/health\""))?,
            method: method.or(Err(("method", "write an HTTP method, such as \"GET\"")))?,
            headers: headers.collect::<Option<_>>().ok_or(("header", "remove the characters that HTTP forbids"))?,
            body: self.body.clone(),
            follows_redirects: !self.disable_redirects,
        })
    }
}

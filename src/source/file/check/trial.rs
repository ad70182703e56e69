//! A trial is a check that keyway runs over the network.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};

use crate::catalog::{Address, Status};

pub const DEFAULT_INTERVAL: Duration = Duration::from_secs(10);
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// Everything that decides a result, so equal trials share one run, also across reloads.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Trial {
    pub target: Target,
    /// `None` for a connection without TLS. An `http` check always has it, as it may be redirected.
    pub tls: Option<Tls>,
    pub interval: Duration,
    pub timeout: Duration,
    pub thresholds: Thresholds,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    Tcp(HostPort),
    Udp(HostPort),
    Http(Box<Request>),
    H2ping(HostPort),
    /// An empty `service` asks about the server as a whole.
    Grpc {
        server: HostPort,
        service: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    pub host: Address,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Request {
    pub url: Url,
    pub method: reqwest::Method,
    pub headers: Vec<(HeaderName, HeaderValue)>,
    pub body: String,
    pub follows_redirects: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tls {
    pub skip_verify: bool,
    /// The name to announce and to verify, if not the target's own.
    pub server_name: Option<String>,
    pub agent: Option<Arc<AgentTls>>,
}

/// The files of an agent that has `enable_agent_tls_for_checks`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct AgentTls {
    pub ca_file: Option<PathBuf>,
    pub ca_path: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

/// The results in a row that a change of status takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Thresholds {
    pub passing: u32,
    pub warning: u32,
    pub critical: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub status: Status,
    pub output: String,
}

impl Trial {
    pub fn tcp(host: Address, port: u16) -> Self {
        Self {
            target: Target::Tcp(HostPort { host, port }),
            tls: None,
            interval: DEFAULT_INTERVAL,
            timeout: DEFAULT_TIMEOUT,
            thresholds: Thresholds::default(),
        }
    }

    pub fn with_agent_tls(self: &Arc<Self>, agent: Option<&Arc<AgentTls>>) -> Arc<Self> {
        let (Some(tls), Some(agent)) = (&self.tls, agent) else { return Arc::clone(self) };
        Arc::new(Self { tls: Some(Tls { agent: Some(Arc::clone(agent)), ..tls.clone() }), ..Self::clone(self) })
    }
}

impl HostPort {
    /// `:80` is a port of this host.
    pub fn parse(text: &str) -> Option<Self> {
        let (host, port) = text.rsplit_once(':').filter(|_| !text.contains('/'))?;
        let host = Address::parse(host).unwrap_or_else(|| Address::Host("localhost".into()));
        Some(Self { host, port: port.parse().ok().filter(|port| *port != 0)? })
    }
}

/// As in a URL.
impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.host {
            Address::Ip(ip) if ip.is_ipv6() => write!(f, "[{ip}]:{}", self.port),
            host => write!(f, "{host}:{}", self.port),
        }
    }
}

impl Outcome {
    pub const PASSING: Self = Self { status: Status::Passing, output: String::new() };

    pub fn critical(output: impl fmt::Display) -> Self {
        Self { status: Status::Critical, output: output.to_string() }
    }
}

//! The flags of `serve` and `check`, and the `KEYWAY_*` variables that stand in for them.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::ValueHint::{AnyPath, DirPath, FilePath};
use serde::de::DeserializeOwned;

use super::{Environment, LogFormat, LogLevel, Settings};
use crate::forward::Upstream;
use crate::http::Listen;
use crate::key::Domain;
use crate::source::Origin;
use crate::text::Node;

pub const VARIABLES_HELP: &str = "Each flag of serve and check has a variable: KEYWAY_STATE_DIR for --state-dir, and so \
on, with commas between repeated values. Flags beat variables, which beat the settings file.";

// The values are kept as text and read by the file's rules: clap's errors would quote a password in a URL.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(after_help = VARIABLES_HELP)]
pub struct Flags {
    /// The settings file, in TOML
    #[arg(long, short, value_name = "FILE", value_hint = FilePath)]
    config: Option<String>,
    /// Where to answer DNS; repeatable [default: 127.0.0.1:8653]
    #[arg(long, value_name = "ADDR")]
    dns: Vec<String>,
    /// Where to answer HTTP, also unix:///path; repeatable [default: 127.0.0.1:8680]
    #[arg(long, value_name = "ADDR")]
    http: Vec<String>,
    /// Where to serve Envoy and gRPC through xDS, such as 127.0.0.1:8682; repeatable
    #[arg(long, value_name = "ADDR")]
    xds: Vec<String>,
    /// An upstream resolver for other names, or a resolv.conf that lists some; repeatable
    #[arg(long, value_name = "ADDR|RESOLV_CONF")]
    forward: Vec<String>,
    /// Where to keep the catalog across restarts
    #[arg(long, value_name = "DIR", value_hint = DirPath)]
    state_dir: Option<String>,
    /// The local datacenter [default: learned from the sources]
    #[arg(long, value_name = "NAME")]
    datacenter: Option<String>,
    /// The domain to serve [default: consul]
    #[arg(long, value_name = "NAME")]
    domain: Option<String>,
    /// A Consul agent's JSON or HCL file or folder, whose DNS settings are taken over
    #[arg(long, value_name = "PATH", value_hint = AnyPath)]
    consul_config: Option<String>,
    /// error, warn, info or debug [default: info]
    #[arg(long, value_name = "LEVEL")]
    log_level: Option<String>,
    /// text or json [default: text]
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<String>,
    /// Mirror a Consul; repeat it for other addresses of the same one
    #[arg(long, value_name = "URL", help_heading = "Sources")]
    consul: Vec<String>,
    /// Mirror a Nomad; repeat it for other addresses of the same one
    #[arg(long, value_name = "URL", help_heading = "Sources")]
    nomad: Vec<String>,
    /// Mirror the Kubernetes cluster that this file names
    #[arg(long, value_name = "FILE", value_hint = FilePath, help_heading = "Sources")]
    kubeconfig: Option<String>,
    /// Serve a catalog file, or a folder of them; repeatable
    #[arg(long, value_name = "PATH", value_hint = AnyPath, help_heading = "Sources")]
    file: Vec<String>,
    /// Follow another keyway; repeat it for its replicas
    #[arg(long, value_name = "URL", help_heading = "Sources")]
    feed: Vec<String>,
    /// Serve a small built-in catalog
    #[arg(long, help_heading = "Sources")]
    demo: bool,
}

/// What flags and variables say together. An empty list was not given.
pub struct Given {
    pub config: Option<PathBuf>,
    pub consul_config: Option<PathBuf>,
    pub consul: Vec<Origin>,
    pub nomad: Vec<Origin>,
    pub kubeconfig: Option<PathBuf>,
    pub file: Vec<PathBuf>,
    pub feed: Vec<Origin>,
    pub demo: bool,
    dns: Vec<SocketAddr>,
    http: Vec<Listen>,
    xds: Vec<SocketAddr>,
    forward: Vec<Upstream>,
    state_dir: Option<PathBuf>,
    datacenter: Option<String>,
    domain: Option<Domain>,
    log_level: Option<LogLevel>,
    log_format: Option<LogFormat>,
}

struct Reader<'a>(Environment<'a>);

impl Flags {
    /// Just the two that lead to a Consul agent.
    pub(super) fn of_agent(url: Option<String>, consul_config: Option<String>) -> Self {
        Self { consul: Vec::from_iter(url), consul_config, ..Self::default() }
    }

    pub(super) fn over(&self, environment: Environment) -> anyhow::Result<Given> {
        let read = Reader(environment);
        Ok(Given {
            config: read.one("config", &self.config)?,
            consul_config: read.one("consul-config", &self.consul_config)?,
            consul: read.many("consul", &self.consul)?,
            nomad: read.many("nomad", &self.nomad)?,
            kubeconfig: read.one("kubeconfig", &self.kubeconfig)?,
            file: read.many("file", &self.file)?,
            feed: read.many("feed", &self.feed)?,
            demo: self.demo || read.one("demo", &None)?.unwrap_or(false),
            dns: read.many("dns", &self.dns)?,
            http: read.many("http", &self.http)?,
            xds: read.many("xds", &self.xds)?,
            forward: read.many("forward", &self.forward)?,
            state_dir: read.one("state-dir", &self.state_dir)?,
            datacenter: read.one("datacenter", &self.datacenter)?,
            domain: read.one("domain", &self.domain)?,
            log_level: read.one("log-level", &self.log_level)?,
            log_format: read.one("log-format", &self.log_format)?,
        })
    }
}

impl Given {
    /// Whether a flag or variable stands in for this dotted key of the file.
    pub fn sets(&self, key: &str) -> bool {
        match key {
            "dns.listen" => !self.dns.is_empty(),
            "http.listen" => !self.http.is_empty(),
            "xds.listen" => !self.xds.is_empty(),
            "forward.upstreams" => !self.forward.is_empty(),
            "datacenter" => self.datacenter.is_some(),
            "domain" => self.domain.is_some(),
            _ => false,
        }
    }

    /// Everything but the sources.
    pub fn apply(&self, settings: &mut Settings) {
        replace_list(&mut settings.dns.listen, &self.dns);
        replace_list(&mut settings.http.listen, &self.http);
        replace_list(&mut settings.xds.listen, &self.xds);
        replace_list(&mut settings.forward.upstreams, &self.forward);
        settings.state_dir = self.state_dir.clone().or(settings.state_dir.take());
        settings.datacenter = self.datacenter.clone().or(settings.datacenter.take());
        settings.domain = self.domain.as_ref().unwrap_or(&settings.domain).clone();
        settings.log.level = self.log_level.unwrap_or(settings.log.level);
        settings.log.format = self.log_format.unwrap_or(settings.log.format);
    }
}

pub fn replace_list<T: Clone>(list: &mut Vec<T>, given: &[T]) {
    if !given.is_empty() {
        *list = given.to_vec();
    }
}

impl Reader<'_> {
    fn one<T: DeserializeOwned>(&self, flag: &str, value: &Option<String>) -> anyhow::Result<Option<T>> {
        Ok(self.values(flag, value.as_slice(), &[])?.pop())
    }

    fn many<T: DeserializeOwned>(&self, flag: &str, values: &[String]) -> anyhow::Result<Vec<T>> {
        self.values(flag, values, &[','])
    }

    fn values<T: DeserializeOwned>(
        &self,
        flag: &str,
        values: &[String],
        separators: &[char],
    ) -> anyhow::Result<Vec<T>> {
        let parse = |name: &str, text: &str| {
            anyhow::ensure!(!text.trim().is_empty(), "{name} is empty: give it a value, or leave it out");
            Ok(Node::scalar(text).read().map_err(|problem| problem.under(name))?)
        };
        if !values.is_empty() {
            return values.iter().map(|text| parse(&format!("--{flag}"), text)).collect();
        }
        let name = format!("KEYWAY_{}", flag.to_ascii_uppercase().replace('-', "_"));
        let value = self.0(&name).unwrap_or_default();
        value.split(separators).filter(|text| !text.trim().is_empty()).map(|text| parse(&name, text)).collect()
    }
}

//! The settings in force.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::key::{Domain, Pattern};
use crate::lookup::ClusterPods;
use crate::lookup::policy::{Overrides, Policy};
use crate::{dns, forward, http, source};

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub datacenter: Option<String>,
    pub domain: Domain,
    pub alt_domains: Vec<Domain>,
    /// Served when a source speaks for Kubernetes.
    pub cluster_domain: Domain,
    pub cluster_pods: ClusterPods,
    pub translate_wan_addrs: bool,
    /// The `node` setting, and this host's address.
    pub host: source::Host,
    pub state_dir: Option<PathBuf>,
    pub log: Log,
    pub dns: dns::Settings,
    pub http: http::Settings,
    pub forward: forward::Settings,
    /// Never empty, at most `SourceId::LIMIT`, with unique names.
    pub sources: Vec<source::Settings>,
    pub defaults: Overrides,
    pub services: BTreeMap<Pattern, Overrides>,
    pub external: Option<dns::External>,
}

impl Settings {
    /// As a settings file would give them, with tokens hidden.
    pub fn to_toml(&self) -> anyhow::Result<String> {
        #[derive(Serialize)]
        struct Keys<'a> {
            datacenter: &'a Option<String>,
            domain: &'a Domain,
            alt_domains: &'a [Domain],
            cluster_domain: &'a Domain,
            cluster_pods: ClusterPods,
            translate_wan_addrs: bool,
            node: &'a str,
            state_dir: &'a Option<PathBuf>,
            log: &'a Log,
            dns: &'a dns::Settings,
            http: &'a http::Settings,
            forward: &'a forward::Settings,
            source: &'a [source::Settings],
            defaults: Policy,
            #[serde(skip_serializing_if = "BTreeMap::is_empty")]
            services: &'a BTreeMap<Pattern, Overrides>,
            external: &'a Option<dns::External>,
        }
        let text = toml::to_string(&Keys {
            datacenter: &self.datacenter,
            domain: &self.domain,
            alt_domains: &self.alt_domains,
            cluster_domain: &self.cluster_domain,
            cluster_pods: self.cluster_pods,
            translate_wan_addrs: self.translate_wan_addrs,
            node: &self.host.node,
            state_dir: &self.state_dir,
            log: &self.log,
            dns: &self.dns,
            http: &self.http,
            forward: &self.forward,
            source: &self.sources,
            defaults: self.defaults.clone().resolve(),
            services: &self.services,
            external: &self.external,
        })?;
        Ok(text.replace("${", "$${"))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    pub level: LogLevel,
    pub format: LogFormat,
    /// Logs every DNS query.
    pub queries: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

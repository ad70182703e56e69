//! The settings in force.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::catalog::Text;
use crate::key::{Domain, Pattern};
use crate::lookup::ClusterPods;
use crate::lookup::policy::{Alias, Overrides, Policy};
use crate::net::Network;
use crate::{dns, forward, history, http, source, xds};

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
    pub zone: Option<Text>,
    pub zone_meta: Text,
    pub state_dir: Option<PathBuf>,
    pub log: Log,
    pub history: history::Settings,
    pub dns: dns::Settings,
    pub http: http::Settings,
    pub xds: xds::Settings,
    pub forward: forward::Settings,
    /// Never empty, at most `SourceId::LIMIT`, with unique names.
    pub sources: Vec<source::Settings>,
    pub defaults: Overrides,
    pub services: BTreeMap<Pattern, Overrides>,
    pub zones: BTreeMap<Text, Vec<Network>>,
    pub aliases: Vec<Alias>,
    pub external: Option<dns::External>,
}

impl Settings {
    /// Those whose names are keys, the primary one first.
    pub fn domains(&self) -> Vec<Domain> {
        std::iter::once(&self.domain).chain(&self.alt_domains).cloned().collect()
    }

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
            zone: &'a Option<Text>,
            zone_meta: &'a str,
            state_dir: &'a Option<PathBuf>,
            log: &'a Log,
            history: history::Settings,
            dns: &'a dns::Settings,
            http: &'a http::Settings,
            xds: &'a xds::Settings,
            forward: &'a forward::Settings,
            source: &'a [source::Settings],
            defaults: Policy,
            #[serde(skip_serializing_if = "BTreeMap::is_empty")]
            services: &'a BTreeMap<Pattern, Overrides>,
            #[serde(skip_serializing_if = "BTreeMap::is_empty")]
            zones: &'a BTreeMap<Text, Vec<Network>>,
            #[serde(skip_serializing_if = "BTreeMap::is_empty")]
            aliases: BTreeMap<String, &'a Alias>,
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
            zone: &self.zone,
            zone_meta: &self.zone_meta,
            state_dir: &self.state_dir,
            log: &self.log,
            history: self.history,
            dns: &self.dns,
            http: &self.http,
            xds: &self.xds,
            forward: &self.forward,
            source: &self.sources,
            defaults: self.defaults.clone().resolve(),
            services: &self.services,
            zones: &self.zones,
            aliases: self.aliases.iter().map(|alias| (alias.name.to_string(), alias)).collect(),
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

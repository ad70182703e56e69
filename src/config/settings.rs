//! The settings in force.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::key::Domain;
use crate::lookup::policy::{Overrides, Pattern};
use crate::{dns, forward, http, source};

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub datacenter: Option<String>,
    pub domain: Domain,
    pub alt_domains: Vec<Domain>,
    /// Served when a source speaks for Kubernetes.
    pub cluster_domain: Domain,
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

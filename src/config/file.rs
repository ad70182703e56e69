//! The settings file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::expand::Variables;
use super::{Environment, Log, Settings, aliases, sources};
use crate::catalog::Text;
use crate::key::{Domain, Pattern};
use crate::lookup::ClusterPods;
use crate::lookup::policy::Overrides;
use crate::net::Network;
use crate::source::Host;
use crate::text::{self, Format, Node, Problem};
use crate::{dns, forward, history, http, xds};

pub const MAX_MEBIBYTES: u64 = 4;

/// With its variables expanded. Without `--config` it is empty.
pub struct File {
    path: PathBuf,
    root: Node,
    is_blank: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Keys {
    datacenter: Option<String>,
    domain: Option<Domain>,
    alt_domains: Vec<Domain>,
    cluster_domain: Option<Domain>,
    cluster_pods: ClusterPods,
    translate_wan_addrs: bool,
    node: Option<Text>,
    zone: Option<Text>,
    zone_meta: Option<Text>,
    state_dir: Option<PathBuf>,
    log: Log,
    history: history::Settings,
    dns: dns::Settings,
    http: http::Settings,
    xds: xds::Settings,
    forward: forward::Settings,
    /// Read apart, since each table's keys depend on its `type`.
    #[serde(rename = "source")]
    _source: IgnoredAny,
    defaults: Overrides,
    services: BTreeMap<Pattern, Overrides>,
    zones: BTreeMap<Text, Vec<Network>>,
    /// Read apart, since each value may be a name, a list or a table.
    #[serde(rename = "aliases")]
    _aliases: IgnoredAny,
    external: Option<dns::External>,
}

impl File {
    pub fn read(path: Option<&Path>, host: &Host, environment: Environment) -> anyhow::Result<Self> {
        let Some(path) = path else {
            return Ok(Self { path: PathBuf::new(), root: Node::empty_table(), is_blank: false });
        };
        let text = text::read(path, MAX_MEBIBYTES)?;
        let mut root = Format::Toml.unless_json(&text).parse(&text).map_err(|problem| problem.in_file(path))?;
        Variables { host, environment }.expand(&mut root).map_err(|problem| problem.in_file(path))?;
        Ok(Self { path: path.to_owned(), root, is_blank: text.trim().is_empty() })
    }

    /// A file with nothing at all in it is more often a failed write than a wish for the defaults.
    pub fn warning(&self) -> Option<String> {
        self.is_blank.then(|| format!("{} is empty, so the defaults apply", self.path.display()))
    }

    /// What the file says, over the defaults.
    pub fn settings(&self, host: &Host) -> anyhow::Result<Settings> {
        self.read_keys(host).map_err(|problem| problem.in_file(&self.path))
    }

    /// Whether the file sets this dotted key.
    pub fn sets(&self, key: &str) -> bool {
        self.root.find(key).is_some()
    }

    /// An error about a key, with its line if the file sets it.
    pub fn blame(&self, key: &str, remedy: &str) -> anyhow::Error {
        let problem = Problem::new(remedy).under(key);
        match self.root.find(key) {
            Some(node) => problem.on_line(node.line).in_file(&self.path),
            None => problem.into(),
        }
    }

    /// An error about the alias at this position.
    pub fn blame_alias(&self, position: usize, remedy: &str) -> anyhow::Error {
        let problem = match self.root.get("aliases").and_then(|table| table.entries().get(position)) {
            Some((name, node)) => node.problem(remedy).under(name),
            None => Problem::new(remedy),
        };
        problem.under("aliases").in_file(&self.path)
    }

    fn read_keys(&self, host: &Host) -> Result<Settings, Problem> {
        let keys: Keys = self.root.read()?;
        self.refuse_repeated_patterns()?;
        let tables = self.root.get("source").map(Node::items).unwrap_or_default();
        Ok(Settings {
            datacenter: keys.datacenter,
            domain: keys.domain.unwrap_or_else(Domain::consul),
            alt_domains: keys.alt_domains,
            cluster_domain: keys.cluster_domain.unwrap_or_else(Domain::cluster_local),
            cluster_pods: keys.cluster_pods,
            translate_wan_addrs: keys.translate_wan_addrs,
            host: Host { node: keys.node.unwrap_or_else(|| host.node.clone()), ip: host.ip },
            zone: keys.zone,
            zone_meta: keys.zone_meta.unwrap_or_else(|| "zone".into()),
            state_dir: keys.state_dir,
            log: keys.log,
            history: keys.history,
            dns: keys.dns,
            http: keys.http,
            xds: keys.xds,
            forward: keys.forward,
            sources: sources::read(tables).map_err(|problem| problem.under("source"))?,
            defaults: keys.defaults,
            services: keys.services,
            zones: keys.zones,
            aliases: aliases::read(self.root.get("aliases")).map_err(|problem| problem.under("aliases"))?,
            external: keys.external,
        })
    }

    /// Patterns match in any case, so one of `[services.DB]` and `[services.db]` would be lost.
    fn refuse_repeated_patterns(&self) -> Result<(), Problem> {
        let mut lines = BTreeMap::new();
        for (pattern, table) in self.root.get("services").map(Node::entries).unwrap_or_default() {
            if let Some(first) = lines.insert(pattern.to_ascii_lowercase(), table.line) {
                let message = format!("line {first} has the same pattern: join the two tables");
                return Err(table.problem(message).under(pattern).under("services"));
            }
        }
        Ok(())
    }
}

//! The operator's settings that shape answers, and how they combine with a service's own.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use super::declared::Declared;
use super::{Aliases, Overrides, Policy, Probe, Zones};
use crate::catalog::{Service, fold};
use crate::key::{Domain, Key, NameBuffer, Pattern, Scope, Subject};
use crate::lookup::ClusterPods;
use crate::lookup::endpoint::Side;

#[derive(Debug, Default, PartialEq)]
pub struct Rules {
    /// The primary domain first.
    pub domains: Vec<Domain>,
    pub external_domain: Option<Domain>,
    pub cluster_domain: Option<Domain>,
    pub cluster_pods: ClusterPods,
    /// This host's node name.
    pub node: String,
    pub translate_wan_addrs: bool,
    pub tables: Tables,
    pub zones: Zones,
    pub aliases: Aliases,
}

/// `[defaults]` and `[services]`, each with the policy that it gives a service that sets nothing.
#[derive(Debug, Default, PartialEq)]
pub struct Tables {
    defaults: Table,
    exact: foldhash::HashMap<String, Table>,
    /// The longest prefix first.
    prefixes: Vec<(String, Table)>,
}

#[derive(Debug, Default, PartialEq)]
struct Table {
    pattern: Option<Pattern>,
    overrides: Overrides,
    policy: Arc<Policy>,
}

/// Where a policy key got its value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    BuiltIn,
    Defaults,
    Service,
    Services(Pattern),
}

pub struct Explained {
    /// Every key, with its value as the settings spell it.
    pub keys: Vec<(String, serde_json::Value, Origin)>,
    /// `keyway-*` declarations that have no effect, each with the reason.
    pub ignored: Vec<String>,
}

impl Tables {
    pub fn new(defaults: &Overrides, services: &BTreeMap<Pattern, Overrides>) -> Self {
        let table = |pattern: Option<&Pattern>, overrides: &Overrides| Table {
            pattern: pattern.cloned(),
            overrides: overrides.clone(),
            policy: Arc::new(overrides.clone().or(defaults).resolve()),
        };
        let mut tables = Self { defaults: table(None, defaults), ..Self::default() };
        for (pattern, overrides) in services {
            match pattern.prefix() {
                Some(prefix) => tables.prefixes.push((prefix.to_owned(), table(Some(pattern), overrides))),
                None => drop(tables.exact.insert(pattern.as_str().to_owned(), table(Some(pattern), overrides))),
            }
        }
        tables.prefixes.sort_by_key(|(prefix, _)| std::cmp::Reverse(prefix.len()));
        tables
    }

    fn matching(&self, name: &str) -> Option<&Table> {
        let by_prefix = || self.prefixes.iter().find(|(prefix, _)| name.starts_with(prefix)).map(|(_, table)| table);
        self.exact.get(name).or_else(by_prefix)
    }
}

impl Rules {
    /// The policy of a service of this name that sets nothing itself.
    pub fn operator_policy(&self, name: &str) -> &Arc<Policy> {
        &self.tables.matching(name).unwrap_or(&self.tables.defaults).policy
    }

    /// The key of a DNS name as people type it, aliases included. An alias may be followed by `/<index>`.
    pub fn key_of(&self, name: &str) -> Option<Key<'static>> {
        let with_index = name.rsplit_once('/').and_then(|(name, index)| Some((name, index.parse().ok()?)));
        let (alias, index) = with_index.map_or((name, None), |(name, index)| (name, Some(index)));
        let alias = fold(alias.strip_suffix('.').unwrap_or(alias));
        if NameBuffer::default().join(["", &alias]).is_some_and(|labels| self.aliases.stem_for(labels).is_some()) {
            return Some(Key {
                scope: Scope::default(),
                subject: Subject::Alias { name: alias.to_string().into(), index },
            });
        }
        Key::from_name(name, &self.domains)
    }

    /// A key's name in the primary domain, or its path if DNS cannot spell it.
    pub fn name_of(&self, key: &Key<'_>) -> String {
        self.domains.first().and_then(|domain| key.name(domain)).unwrap_or_else(|| key.to_string())
    }

    /// Whether any service may be probed. Only these tables can turn that on.
    pub fn has_probes(&self) -> bool {
        let Tables { defaults, exact, prefixes } = &self.tables;
        let mut tables = exact.values().chain(prefixes.iter().map(|(_, table)| table)).chain([defaults]);
        tables.any(|table| table.policy.probe != Probe::Never)
    }

    /// That of `[defaults]`.
    pub fn default_policy(&self) -> &Policy {
        &self.tables.defaults.policy
    }

    pub(in crate::lookup) fn policy(&self, service: &Service) -> Arc<Policy> {
        let declared = Declared::by(service).overrides;
        if declared == Overrides::default() {
            return Arc::clone(self.operator_policy(&service.id.name));
        }
        let strongest = self.tables.matching(&service.id.name).map(|table| table.overrides.clone());
        Arc::new(strongest.unwrap_or_default().or(&declared).or(&self.tables.defaults.overrides).resolve())
    }

    pub fn explain(&self, service: &Service) -> Explained {
        let declared = Declared::by(service);
        let table = self.tables.matching(&service.id.name);
        let layers = [
            table.and_then(|table| Some((Origin::Services(table.pattern.clone()?), keys_of(&table.overrides)))),
            Some((Origin::Service, keys_of(&declared.overrides))),
            Some((Origin::Defaults, keys_of(&self.tables.defaults.overrides))),
        ];
        let keys = keys_of(&*self.policy(service)).into_iter().map(|(key, value)| {
            let layer = layers.iter().flatten().find(|(_, set)| set.contains_key(&key));
            (key, value, layer.map_or(Origin::BuiltIn, |(origin, _)| origin.clone()))
        });
        Explained { keys: keys.collect(), ignored: declared.ignored }
    }

    pub(in crate::lookup) fn side(&self, is_local: bool) -> Side {
        if self.translate_wan_addrs && !is_local { Side::Wan } else { Side::Lan }
    }
}

fn keys_of(policy: &impl Serialize) -> serde_json::Map<String, serde_json::Value> {
    match serde_json::to_value(policy) {
        Ok(serde_json::Value::Object(keys)) => keys,
        _ => serde_json::Map::new(),
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuiltIn => f.write_str("built in"),
            Self::Defaults => f.write_str("[defaults]"),
            Self::Service => f.write_str("the service's meta, tags or annotations"),
            Self::Services(pattern) => write!(f, "[services.{:?}]", pattern.as_str()),
        }
    }
}

//! `--consul-config`: takes over an agent's DNS settings and the way to reach it, and reports each
//! such setting that it does not.

mod agent;
mod listeners;
mod recursors;
mod token;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use humantime_serde::Serde;
use serde::de::DeserializeOwned;

use self::agent::{Agent, Setting};
use super::Settings;
use crate::key::Pattern;
use crate::lookup::policy::{Health, Overrides};
use crate::source::Kind;

const SERVICE_TTL: &str = "dns_config.service_ttl.";
const FROM_MEMORY: &str = "keyway answers from its own copy of the catalog, so a query never reaches a server";
const OWN_PORT: &str = "the agent still listens there; give keyway its own address with --dns";
/// The parts of the agent's API that a Consul source uses.
const ROUTES_READ: [&str; 8] = [
    "/v1/agent/self",
    "/v1/catalog/datacenters",
    "/v1/catalog/node",
    "/v1/catalog/service",
    "/v1/health",
    "/v1/internal/ui/node",
    "/v1/query",
    "/v1/status/leader",
];
const NOT_APPLIED: [(&str, &str); 10] = [
    ("dns_config.allow_stale", FROM_MEMORY),
    ("dns_config.use_cache", FROM_MEMORY),
    ("dns_config.cache_max_age", FROM_MEMORY),
    (
        "dns_config.max_stale",
        "Consul asks its leader after that time, but a source's max_stale in keyway stops answers",
    ),
    ("dns_config.udp_answer_limit", "keyway sends all that fit; max_addresses in [defaults] caps A and AAAA answers"),
    ("dns_config.disable_compression", "keyway compresses names wherever DNS allows it"),
    ("dns_config.recursor_strategy", "keyway chooses among its upstreams by itself"),
    ("dns_config.prefer_namespace", "a lone label is always a datacenter; write <namespace>.ns for a namespace"),
    ("ports.dns", OWN_PORT),
    ("addresses.dns", OWN_PORT),
];

struct Import<'a> {
    agent: Agent,
    /// Whether keyway's file, a variable or a flag sets one of keyway's dotted keys.
    is_set: &'a dyn Fn(&str) -> bool,
    warnings: Vec<String>,
    taken_over: BTreeMap<String, Setting>,
}

#[derive(Default)]
pub struct Imported {
    pub warnings: Vec<String>,
    /// By the dotted key of keyway's that each has set.
    taken_over: BTreeMap<String, Setting>,
}

impl Imported {
    /// An error with the agent's file and line, if keyway's key has its value from there.
    pub fn blame(&self, key: &str, remedy: &str) -> Option<anyhow::Error> {
        Some(self.taken_over.get(key)?.error(remedy))
    }
}

pub fn apply(path: &Path, settings: &mut Settings, is_set: &dyn Fn(&str) -> bool) -> anyhow::Result<Imported> {
    let mut warnings = Vec::new();
    let mut import = Import { agent: Agent::read(path, &mut warnings)?, is_set, warnings, taken_over: BTreeMap::new() };
    import.names(settings)?;
    import.answers(settings)?;
    import.service_ttls(settings)?;
    import.recursors(&mut settings.forward)?;
    import.source(settings)?;
    for (key, reason) in NOT_APPLIED {
        import.warnings.extend(import.agent.take(key).map(|setting| setting.not_applied(reason)));
    }
    let unknown = import.agent.take_under("dns_config.");
    import.warnings.extend(unknown.iter().map(|setting| setting.not_applied("keyway does not know this key")));
    Ok(Imported { warnings: import.warnings, taken_over: import.taken_over })
}

impl Import<'_> {
    /// Reads Consul's key, unless it is empty or keyway's own key is set.
    fn value<T: DeserializeOwned>(&mut self, theirs: &str, ours: &str) -> anyhow::Result<Option<T>> {
        let Some(setting) = self.agent.take_given(theirs).filter(|setting| self.holds(setting, ours)) else {
            return Ok(None);
        };
        let value = setting.read()?;
        self.taken_over.insert(ours.to_owned(), setting);
        Ok(Some(value))
    }

    fn copy<T: DeserializeOwned, U>(
        &mut self,
        theirs: &str,
        ours: &str,
        slot: &mut U,
        convert: fn(T) -> U,
    ) -> anyhow::Result<()> {
        if let Some(value) = self.value(theirs, ours)? {
            *slot = convert(value);
        }
        Ok(())
    }

    fn holds(&mut self, setting: &Setting, ours: &str) -> bool {
        let is_beaten = (self.is_set)(ours);
        self.warnings.extend(is_beaten.then(|| setting.not_applied(&format!("keyway's own {ours} is set"))));
        !is_beaten
    }

    fn names(&mut self, settings: &mut Settings) -> anyhow::Result<()> {
        self.copy("datacenter", "datacenter", &mut settings.datacenter, |name: String| {
            Some(name.to_ascii_lowercase())
        })?;
        self.copy("node_name", "node", &mut settings.host.node, |name| name)?;
        self.copy("domain", "domain", &mut settings.domain, |domain| domain)?;
        self.copy("alt_domain", "alt_domains", &mut settings.alt_domains, |domain| vec![domain])?;
        self.copy("translate_wan_addrs", "translate_wan_addrs", &mut settings.translate_wan_addrs, |on| on)
    }

    fn answers(&mut self, Settings { dns, defaults, .. }: &mut Settings) -> anyhow::Result<()> {
        self.copy("dns_config.node_ttl", "dns.node_ttl", &mut dns.node_ttl, Serde::into_inner)?;
        self.copy("dns_config.enable_additional_node_meta_txt", "dns.node_meta_txt", &mut dns.node_meta_txt, |on| on)?;
        self.copy("dns_config.a_record_limit", "defaults.max_addresses", &mut defaults.max_addresses, Some)?;
        self.copy("dns_config.only_passing", "defaults.health", &mut defaults.health, |only_passing| {
            Some(if only_passing { Health::Passing } else { Health::Warning })
        })?;
        for (theirs, ours, slot) in [
            ("dns_config.soa.min_ttl", "dns.negative_ttl", &mut dns.negative_ttl),
            ("dns_config.soa.refresh", "dns.soa.refresh", &mut dns.soa.refresh),
            ("dns_config.soa.retry", "dns.soa.retry", &mut dns.soa.retry),
            ("dns_config.soa.expire", "dns.soa.expire", &mut dns.soa.expire),
        ] {
            self.copy(theirs, ours, slot, Duration::from_secs)?;
        }

        let reason = "keyway sets TC on an answer that does not fit UDP, so that clients retry over TCP; \
                      for Consul's silent cut, set truncate = false in [dns]";
        match self.agent.take("dns_config.enable_truncate") {
            Some(setting) if self.holds(&setting, "dns.truncate") && !setting.read::<bool>()? => {
                self.warnings.push(setting.not_applied(reason));
            }
            None if !(self.is_set)("dns.truncate") => {
                self.warnings.push(format!("Consul's default of dns_config.enable_truncate is not applied: {reason}"));
            }
            _ => {}
        }
        Ok(())
    }

    fn service_ttls(&mut self, settings: &mut Settings) -> anyhow::Result<()> {
        self.copy(&format!("{SERVICE_TTL}*"), "defaults.ttl", &mut settings.defaults.ttl, |ttl: Serde<_>| Some(*ttl))?;
        let mut ttls = BTreeMap::new();
        for setting in self.agent.take_under(SERVICE_TTL) {
            let written = setting.key.trim_start_matches(SERVICE_TTL);
            let Some(pattern) = Pattern::try_from(written.to_owned()).ok().filter(|own| own.as_str() == written) else {
                let reason = "it matches no service in Consul either; write it in lower case, with * only at the end";
                self.warnings.push(setting.not_applied(reason));
                continue;
            };
            if covering(&settings.services, &pattern).is_some_and(|own| own.ttl.is_some()) {
                self.warnings.push(setting.not_applied("a [services] table of keyway's own sets this ttl"));
            }
            ttls.insert(pattern, *setting.read::<Serde<Duration>>()?);
        }
        settings.services = with_ttls(&settings.services, &ttls);
        Ok(())
    }

    fn source(&mut self, settings: &mut Settings) -> anyhow::Result<()> {
        let mut consul = settings.sources.iter_mut().find_map(|source| match &mut source.kind {
            Kind::Consul(own) => Some(own),
            _ => None,
        });
        if let Some(consul) = &mut consul {
            self.listeners(consul)?;
            self.warn_of_blocked_routes()?;
        }
        self.token(consul.map(|own| &mut own.remote))
    }

    fn warn_of_blocked_routes(&mut self) -> anyhow::Result<()> {
        for setting in self.agent.take_all("http_config.block_endpoints") {
            for prefix in setting.read::<Vec<String>>()? {
                if ROUTES_READ.iter().any(|route| route.starts_with(&prefix) || prefix.starts_with(route)) {
                    let text = format!("keyway reads routes under {prefix:?}, which the agent's own DNS did not need");
                    self.warnings.push(setting.remark(&text));
                }
            }
        }
        Ok(())
    }
}

/// Only one table applies to a service, so each pattern of either side gets a table with all
/// that held for its services before: keyway's own keys, and under them Consul's TTL.
fn with_ttls(own: &BTreeMap<Pattern, Overrides>, ttls: &BTreeMap<Pattern, Duration>) -> BTreeMap<Pattern, Overrides> {
    let table = |pattern: &Pattern| {
        let table = covering(own, pattern).cloned().unwrap_or_default();
        Overrides { ttl: table.ttl.or(covering(ttls, pattern).copied()), ..table }
    };
    own.keys().chain(ttls.keys()).map(|pattern| (pattern.clone(), table(pattern))).collect()
}

/// The most exact entry that matches every name that `pattern` does.
fn covering<'a, T>(entries: &'a BTreeMap<Pattern, T>, pattern: &Pattern) -> Option<&'a T> {
    let wider = entries.iter().filter(|(wider, _)| wider.matches(pattern.as_str()));
    entries.get(pattern).or_else(|| wider.max_by_key(|(wider, _)| wider.as_str().len()).map(|(_, entry)| entry))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rule as the documentation gives it: the exact name, else the longest prefix.
    fn for_name<'a, T>(entries: &'a BTreeMap<Pattern, T>, name: &str) -> Option<&'a T> {
        let prefixes = (0..=name.len()).rev().map(|length| format!("{}*", &name[..length]));
        [name.to_owned()].into_iter().chain(prefixes).find_map(|text| entries.get(&text.try_into().unwrap()))
    }

    #[test]
    fn every_service_keeps_its_own_keys_and_gains_consuls_ttl() {
        let mut random = fastrand::Rng::with_seed(7);
        let names = ["a", "b", "aa", "ab", "aab", "aba", "abab"];
        for _ in 0..300 {
            let (mut own, mut ttls) = (BTreeMap::new(), BTreeMap::new());
            for number in 1..8 {
                let text = format!("{}{}", random.choice(names).unwrap(), ["", "*"][random.usize(..2)]);
                let (pattern, ttl) = (Pattern::try_from(text).unwrap(), Duration::from_secs(number.into()));
                let table =
                    Overrides { max_addresses: Some(number), ttl: random.bool().then_some(ttl), ..Default::default() };
                if random.bool() {
                    own.insert(pattern, table);
                } else {
                    ttls.insert(pattern, ttl);
                }
            }
            let joined = with_ttls(&own, &ttls);
            for name in names {
                let table = for_name(&own, name).cloned().unwrap_or_default();
                let expected = Overrides { ttl: table.ttl.or(for_name(&ttls, name).copied()), ..table };
                assert_eq!(for_name(&joined, name).cloned().unwrap_or_default(), expected, "{name} {own:?} {ttls:?}");
            }
        }
    }
}

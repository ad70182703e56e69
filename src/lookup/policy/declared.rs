//! What a service says of its own policy, as `keyway-<key>` in its meta or `keyway-<key>=<value>`
//! in its tags.

use std::time::Duration;

use serde::de::{DeserializeOwned, IntoDeserializer, value};

use super::{MinHealthy, Overrides, SHORTEST_PROBE_INTERVAL};
use crate::catalog::{Instance, Service, Text, declaration};

const PREFIX: &str = "keyway-";
const DEFAULT_PRIORITY: u16 = 1;

#[derive(Default)]
pub(super) struct Declared {
    pub overrides: Overrides,
    /// Declarations that have no effect, each with the reason.
    pub ignored: Vec<String>,
}

/// An instance's SRV priority; lower is better.
pub fn priority(instance: &Instance) -> u16 {
    let mut values = instance.declarations().filter(|(key, _)| key.eq_ignore_ascii_case("priority"));
    values.find_map(|(_, value)| value.parse().ok()).unwrap_or(DEFAULT_PRIORITY)
}

impl Declared {
    /// The service's own meta wins, then the first instance in index order. What is remembered of
    /// instances that have left counts only while there are no others.
    pub fn by(service: &Service) -> Self {
        let mut declared = Self::default();
        let current = service.registrations().filter(|one| !one.is_remembered || service.members.is_empty());
        let of_service = current.flat_map(|registration| registration.meta.iter().filter_map(declaration));
        let of_instances = service.members.iter().flat_map(|member| member.instance.declarations());
        for (key, value) in of_service.chain(of_instances) {
            if let Err(reason) = declared.set(&key.to_ascii_lowercase().replace('-', "_"), value) {
                let note = format!("{PREFIX}{key}={value} is ignored: {reason}");
                if declared.ignored.len() < 16 && !declared.ignored.contains(&note) {
                    declared.ignored.push(note);
                }
            }
        }
        declared
    }

    fn set(&mut self, key: &str, value: &str) -> Result<(), &'static str> {
        const NUMBER: &str = "write a whole number up to 65535";
        const SWITCH: &str = "write true or false";
        const DURATION: &str = "write a duration such as 5s";
        let own = &mut self.overrides;
        let word = value.to_ascii_lowercase();
        match key {
            "ttl" => keep_first(&mut own.ttl, duration(&word), DURATION),
            "grace" => keep_first(&mut own.grace, duration(&word), DURATION),
            "health" => keep_first(&mut own.health, variant(&word), "write passing, warning or any"),
            "prefer" => keep_first(&mut own.prefer, variant(&word), "write zone, node or none"),
            "min_healthy" => keep_first(&mut own.min_healthy, word.parse().ok(), MinHealthy::REMEDY),
            "hold_down" => keep_first(&mut own.hold_down, duration(&word), DURATION),
            "probe_interval" => {
                let interval = duration(&word).filter(|interval| *interval >= SHORTEST_PROBE_INTERVAL);
                keep_first(&mut own.probe_interval, interval, "write a duration of 100ms or more, such as 5s")
            }
            "max_addresses" => keep_first(&mut own.max_addresses, word.parse().ok(), NUMBER),
            "weight_scale" => {
                keep_first(&mut own.weight_scale, word.parse().ok(), "write a whole number from 1 to 65535")
            }
            "weighted" => keep_first(&mut own.weighted, word.parse().ok(), SWITCH),
            "fail_open" => keep_first(&mut own.fail_open, word.parse().ok(), SWITCH),
            "failover" => {
                let names = word.split([',', ' ']).filter(|name| !name.is_empty());
                own.failover.get_or_insert_with(|| names.map(Text::from).collect());
                Ok(())
            }
            "priority" => value.parse::<u16>().map(drop).or(Err(NUMBER)),
            // These are about one instance. The Kubernetes source reads `port`.
            "zone" | "port" => Ok(()),
            "probe" => Err("only the operator turns probes on, under [defaults] or [services]"),
            "external" | "external_addresses" => Err("only the operator exposes a service, under [services]"),
            _ => Err("there is no such policy key"),
        }
    }
}

fn keep_first<T>(slot: &mut Option<T>, value: Option<T>, remedy: &'static str) -> Result<(), &'static str> {
    slot.get_or_insert(value.ok_or(remedy)?);
    Ok(())
}

/// A bare number is seconds, as TTLs are usually written.
fn duration(text: &str) -> Option<Duration> {
    text.parse().map(Duration::from_secs).ok().or_else(|| humantime::parse_duration(text).ok())
}

fn variant<T: DeserializeOwned>(text: &str) -> Option<T> {
    T::deserialize(IntoDeserializer::<value::Error>::into_deserializer(text)).ok()
}

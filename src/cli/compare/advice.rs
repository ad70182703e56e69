//! A symptom in words, and the setting that most likely mends it.

use hickory_proto::op::ResponseCode::{NXDomain, Refused};

use super::difference::{Clue, Code, Lifetime, Shape, Symptom};
use super::exchange::Side::{self, Consul, Keyway};

const EXPLAIN: &str = "keyway explain NAME says why each instance is served or not.";

pub fn summary(symptom: &Symptom) -> String {
    match symptom {
        Symptom::Domain { domain, lacking } => format!("{lacking} does not serve the domain {}", bare(domain)),
        Symptom::Code { consul, keyway, .. } => format!("Consul gives {consul}, and keyway {keyway}"),
        Symptom::Records { shape, .. } => in_shape(*shape, "records"),
        Symptom::Limit { stricter, count } => format!("{stricter} gives only {count} of the addresses"),
        Symptom::Ttl { of, consul, keyway } => {
            let of = match of {
                Lifetime::Service => "services",
                Lifetime::Node => "nodes",
                Lifetime::Soa => "the SOA record",
            };
            format!("The TTL of {of} is {consul} s at Consul, and {keyway} s at keyway")
        }
        Symptom::Additional { shape, .. } => in_shape(*shape, "additional records"),
    }
}

fn in_shape(shape: Shape, records: &str) -> String {
    match shape {
        Shape::MoreAt(side) => format!("{side} gives {records} that {} lacks", side.other()),
        Shape::Numbers => "SRV priorities or weights differ".to_owned(),
        Shape::Mixed => format!("The two give different {records}"),
    }
}

/// `main_domain` is Consul's.
pub fn advice(symptom: &Symptom, main_domain: &str) -> String {
    match symptom {
        Symptom::Domain { domain, lacking: Keyway } if domain == main_domain => {
            format!("Set domain = \"{}\".", bare(domain))
        }
        Symptom::Domain { domain, lacking: Keyway } => format!("Add \"{}\" to alt_domains.", bare(domain)),
        Symptom::Domain { lacking: Consul, .. } => {
            "No client can be using it through Consul. Unless you added it on purpose, check domain and alt_domains."
                .into()
        }
        Symptom::Code { consul, keyway, clue } => for_codes(*consul, *keyway, *clue).into(),
        Symptom::Records { shape: Shape::Numbers, .. } => {
            "Check weight_scale, prefer, aliases that split, and keyway-priority in the instances' meta.".into()
        }
        Symptom::Records { shape: Shape::MoreAt(side), clue } => for_records(Some(*side), *clue).into(),
        Symptom::Records { shape: Shape::Mixed, clue } => for_records(None, *clue).into(),
        Symptom::Limit { stricter: Consul, count } => {
            format!("Set max_addresses = {count} in [defaults], as Consul's a_record_limit is.")
        }
        Symptom::Limit { stricter: Keyway, .. } => "Set max_addresses to Consul's a_record_limit, or to 0.".into(),
        Symptom::Ttl { of: Lifetime::Service, consul, .. } => {
            format!("Set ttl = \"{consul}s\" in [defaults], or in a [services] table for these services.")
        }
        Symptom::Ttl { of: Lifetime::Node, consul, .. } => format!("Set node_ttl = \"{consul}s\" in [dns]."),
        Symptom::Ttl { of: Lifetime::Soa, consul, .. } => format!("Set negative_ttl = \"{consul}s\" in [dns]."),
        Symptom::Additional { shape: Shape::MoreAt(side), is_meta: true } => {
            format!("Set node_meta_txt = {} in [dns].", *side == Consul)
        }
        Symptom::Additional { .. } => {
            "Check translate_wan_addrs, and the node as keyway get NODE.node.DOMAIN shows it.".into()
        }
    }
}

fn for_codes(consul: Code, keyway: Code, clue: Clue) -> &'static str {
    match clue {
        Clue::Forwarded | Clue::Relayed if !keyway.is_telling() => for_records(Some(Consul), clue),
        Clue::Forwarded => for_records(None, clue),
        _ if keyway.is(Refused) => "Check that this host is in [dns] allow, and that [forward] has Consul's recursors.",
        _ if !keyway.is_telling() => "keyway status shows which source has no data, and why.",
        _ if !consul.is_telling() => "Consul cannot answer. Its log says why; keyway may be serving what it last knew.",
        Clue::None if consul.is(NXDomain) && keyway == Code::NoData => EXPLAIN,
        _ if consul.is(NXDomain) || keyway == Code::Answer => for_records(Some(Keyway), clue),
        _ => for_records(Some(Consul), clue),
    }
}

fn for_records(more_at: Option<Side>, clue: Clue) -> &'static str {
    match (clue, more_at) {
        (Clue::Forwarded, _) => "These go to an upstream. Set [forward] upstreams to Consul's recursors.",
        (Clue::Relayed, _) => "Only Consul's DNS knows these names. Set consul_dns in [dns] to relay them.",
        (Clue::Soa, _) => "Set soa and negative_ttl in [dns] as Consul's dns_config.soa is.",
        (Clue::Remote, _) => "Set translate_wan_addrs as it is in Consul.",
        (Clue::InWarning, Some(Keyway)) => {
            "These instances are in warning. Set health = \"passing\" in [defaults], as Consul has only_passing."
        }
        (Clue::InWarning, _) => "These instances are in warning, which Consul serves. Set health = \"warning\".",
        (Clue::Failing, Some(Keyway)) => "These instances are failing. Check health, fail_open and grace.",
        (Clue::Failing, _) => "keyway takes these instances to be failing. Check its drains, probe and hold_down.",
        (Clue::Unlisted, _) => {
            "keyway's catalog lacks these. Check that it reads this Consul, with a token that may read all services, \
             nodes and prepared queries."
        }
        (Clue::None, Some(Keyway)) => {
            "They may come from another source, an alias or failover, or be hidden from Consul's DNS token. \
             keyway explain NAME shows which."
        }
        (Clue::None, _) => EXPLAIN,
    }
}

fn bare(domain: &str) -> &str {
    domain.trim_end_matches('.')
}

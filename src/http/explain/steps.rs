//! The steps from a name to its instances, in words: alias, zone, spill, drain, probe and hold-down.

use crate::http::views::dns_name;
use crate::key::Key;
use crate::lookup::policy::{Basis, Choice, Matched};
use crate::lookup::{Asker, Found, Gap, Hit, Outcome, Tally, Verdict, View, Zoning};

pub fn of_alias(view: View<'_>, matched: &Matched<'_>, asker: Asker<'_>) -> Vec<String> {
    let alias = matched.alias;
    let how = match (alias.choice, alias.targets.len()) {
        (_, 1) => "another name for its target",
        (Choice::First, _) => "a list, of which the first target with instances answers",
        (Choice::Split, _) => "a split by weight among the targets that have instances",
    };
    let total: u32 = alias.targets.iter().map(|target| target.weight).sum();
    let targets = matched.keys().map(|(target, key)| {
        let name = dns_name(view.snapshot, &key).unwrap_or_else(|| key.to_string());
        let weight = (alias.choice == Choice::Split).then(|| format!(", with weight {} of {total},", target.weight));
        format!("alias: {name}{} {}", weight.unwrap_or_default(), state_of_target(&view.lookup_unaliased(&key, asker)))
    });
    std::iter::once(format!("alias: {} is {how}", alias.name)).chain(targets).collect()
}

fn state_of_target(outcome: &Outcome<'_>) -> String {
    match outcome {
        Ok(Hit::Instances(found)) if found.is_empty() => "has nothing to serve".to_owned(),
        Ok(Hit::Instances(found)) if found.tally().healthy == 0 => {
            "has nothing healthy, and serves only as a last resort".to_owned()
        }
        Ok(Hit::Instances(found)) => format!("serves {}", found.served().len()),
        Ok(_) => "exists".to_owned(),
        Err(Gap::Unknown(..)) => "does not exist".to_owned(),
        Err(Gap::CannotTell(doubt)) => format!("cannot be told: {doubt}"),
        Err(Gap::NeedsFetch(_)) => "is fetched on demand, and was not needed".to_owned(),
        Err(Gap::NeedsRelay | Gap::NotListable) => "is known to Consul's own DNS alone".to_owned(),
    }
}

/// For one name that is no alias.
pub fn of_name(
    view: View<'_>,
    key: &Key<'_>,
    asker: Asker<'_>,
    found: &Found<'_>,
    local: Option<&Found<'_>>,
) -> Vec<String> {
    let spill = (!found.sides().is_empty()).then(|| {
        let here = local.map(Found::tally).unwrap_or_default();
        let sides = found.sides().iter().map(|side| {
            format!(
                "{} from {}",
                side.found.tally().healthy,
                side.found.service.service.id.datacenter.as_deref().unwrap_or("here")
            )
        });
        let (name, sides) = (key.service_name().unwrap_or_default(), sides.collect::<Vec<_>>().join(", "));
        format!(
            "spill: this datacenter has {} of {name}, which is below min_healthy, so failover gives {sides}",
            counts(here)
        )
    });
    zone(view, asker, found).into_iter().chain(spill).collect()
}

fn zone(view: View<'_>, asker: Asker<'_>, found: &Found<'_>) -> Option<String> {
    let client = view.snapshot.zone_of(asker.client).map(|(zone, basis)| match basis {
        Basis::Asked => format!("the client is in zone {zone}, as was asked"),
        Basis::Network(network) => format!("the client is in zone {zone}, by the network {network} in [zones]"),
        Basis::Node(node) => format!("the client is in zone {zone}, as is its node {node}"),
        Basis::ThisHost => format!("the client is taken to be in zone {zone}, which is this host's"),
    });
    let min_healthy = found.policy().min_healthy;
    Some(match found.zoning {
        Zoning::Off => return None,
        Zoning::ClientHasNoZone => "zone: the client has no zone, so it gets all".to_owned(),
        Zoning::Narrowed(tally) => format!("zone: {}; that has {}, so it gets those", client?, counts(tally)),
        Zoning::Spilled(tally) => format!(
            "zone: {}; that has {}, which is below min_healthy = {min_healthy}, so it spills over to every zone",
            client?,
            counts(tally)
        ),
    })
}

fn counts(Tally { healthy, registered }: Tally) -> String {
    format!("{healthy} healthy of {registered} registered")
}

pub fn of_observations<'v>(verdicts: impl Iterator<Item = &'v Verdict> + Clone) -> impl Iterator<Item = String> {
    let steps = [
        (Verdict::Drained, "drain", "drained by an operator"),
        (Verdict::Unreachable, "probe", "left out for failing probes"),
        (Verdict::HeldDown, "hold-down", "left out until hold_down has passed since the last failure"),
        (Verdict::LastResort, "last resort", "served in spite of a probe or hold-down, which never empties a name"),
    ];
    steps.into_iter().filter_map(move |(wanted, step, text)| {
        let count = verdicts.clone().filter(|verdict| **verdict == wanted).count();
        (count > 0).then(|| format!("{step}: {count} {text}"))
    })
}

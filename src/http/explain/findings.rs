//! Puts a lookup's outcome into words.

use std::sync::Arc;

use foldhash::HashSet;

use super::report::{Conclusion, ExplainedInstance, Explanation, PolicyKey};
use super::{near, steps};
use crate::catalog::{Part, Source, SourceId};
use crate::http::background::give_way;
use crate::http::operations::SourceStatus;
use crate::http::views::{ShownInstance, dns_name};
use crate::key::{Key, Qualifier, Subject, is_host_name};
use crate::lag::{self, Lags, whole_seconds};
use crate::lookup::policy::Choice;
use crate::lookup::{Asker, Found, Gap, Hit, Miss, Snapshot, Verdict, View, reasons};

/// An explanation with its instances apart, so that they can be rendered one by one.
pub struct Findings {
    pub explanation: Explanation,
    pub instances: Vec<InstanceFinding>,
}

pub struct InstanceFinding {
    pub served: bool,
    pub verdict: Verdict,
    pub reason: String,
    pub instance: ShownInstance,
}

impl InstanceFinding {
    pub fn view(self) -> ExplainedInstance {
        ExplainedInstance { served: self.served, reason: self.reason, instance: self.instance.view() }
    }
}

/// For text that has the shape of no key.
pub fn of_malformed(snapshot: &Snapshot, lags: &Lags, text: &str, cause: &str) -> Findings {
    let explanation = Explanation {
        summary: cause.to_owned(),
        near_misses: near::for_text(snapshot, text),
        ..Explanation::resting_on(snapshot.sources.iter(), lags)
    };
    Findings { explanation, instances: Vec::new() }
}

pub fn of_key(view: View<'_>, lags: &Lags, key: &Key<'static>, asker: Asker<'_>) -> Findings {
    let snapshot = view.snapshot;
    let plain = |outcome, summary: &str| Explanation {
        outcome,
        summary: summary.to_owned(),
        behind_seconds: lags.of_any(&snapshot.sources).map(whole_seconds),
        ..Explanation::resting_on(snapshot.sources.iter(), lags)
    };
    let mut instances = Vec::new();
    let mut explanation = match view.lookup(key, asker) {
        Ok(Hit::Instances(found)) => {
            let findings = of_service(view, lags, key, asker, &found);
            instances = findings.instances;
            findings.explanation
        }
        Ok(Hit::Node(found)) => Explanation {
            stale: found.certainty.is_stale(),
            ..plain(Conclusion::Found, "the node exists; its health plays no part")
        },
        Ok(Hit::Addr(_)) => plain(Conclusion::Found, "the name spells its own address"),
        Ok(Hit::Folder(_)) => plain(Conclusion::Found, "it is a folder, with no instances of its own"),
        Err(Gap::Unknown(miss, certainty)) => Explanation {
            stale: certainty.is_stale(),
            near_misses: near::for_unknown(snapshot, key),
            ..plain(Conclusion::Unknown, &format!("no source has this {}", missing_part(miss)))
        },
        Err(Gap::CannotTell(doubt)) => {
            instances = local(view, key, asker).map_or_else(Vec::new, |local| judged(view, asker, &local));
            plain(Conclusion::CannotTell, &format!("cannot tell: {doubt}"))
        }
        Err(Gap::NeedsFetch(_) | Gap::NeedsRelay | Gap::NotListable) => plain(
            Conclusion::CannotTell,
            "only Consul's own DNS knows this name; keyway passes it on to dns.consul_dns",
        ),
    };
    let alias = snapshot.rules.aliases.find(key);
    explanation.steps.splice(..0, alias.iter().flat_map(|matched| steps::of_alias(view, matched, asker)));
    explanation.zone = snapshot.zone_of(asker.client).map(|(zone, _)| zone.to_owned());
    explanation.key = Some(key.to_string());
    explanation.domain_internal = dns_name(snapshot, key);
    let note_on_name = match &explanation.domain_internal {
        None => Some(format!("it has no DNS name, and is reachable over HTTP only: {}", unspellable(key))),
        Some(name) if is_host_name(name) => None,
        Some(_) => Some("its DNS name is not a host name, so some resolvers refuse to ask for it".to_owned()),
    };
    explanation.notes.splice(..0, note_on_name);
    Findings { explanation, instances }
}

fn of_service(view: View<'_>, lags: &Lags, key: &Key<'static>, asker: Asker<'_>, found: &Found<'_>) -> Findings {
    let snapshot = view.snapshot;
    let explained = snapshot.rules.explain(&found.service.service);
    let mut notes = explained.ignored;
    let (mut instances, mut steps) = (Vec::new(), Vec::new());
    for (key, is_chosen) in names_behind(view, key, asker, found) {
        let Ok(Hit::Instances(own)) = view.lookup_unaliased(&key, asker) else { continue };
        let (first, local) = (instances.len(), local(view, &key, asker));
        let datacenter = own.service.service.id.datacenter.as_deref();
        if key.scope.datacenter().is_none() && !snapshot.is_local(datacenter) {
            notes.push(format!("nothing is healthy here, so it fails over to {}", datacenter.unwrap_or_default()));
            instances.extend(local.iter().flat_map(|local| judged(view, asker, local)));
            instances[first..].iter_mut().for_each(|local| local.served = false);
        }
        instances.extend(judged(view, asker, &own));
        instances[first..].iter_mut().for_each(|instance| instance.served &= is_chosen);
        steps.extend(steps::of_name(view, &key, asker, &own, local.as_ref()));
    }
    steps.extend(steps::of_observations(instances.iter().map(|instance| &instance.verdict)));
    notes.extend(notes_on_served(snapshot, found));

    let (served, all) = (found.served().len(), instances.len());
    let unusable: Vec<_> = found.served().iter().filter_map(|endpoint| reasons::address_fault(endpoint)).collect();
    if (1..served).contains(&unusable.len()) {
        notes.push(format!("{} of those served have no usable address, so DNS leaves them out", unusable.len()));
    }
    let (outcome, summary) = match key.index() {
        Some(index) if index >= served => {
            (Conclusion::Unknown, format!("there is no index {index}: {served} of {all} instances are served"))
        }
        _ if all == 0 => (Conclusion::Empty, "the service is known, but it has no instances".to_owned()),
        _ if served == 0 => {
            (Conclusion::Empty, format!("0 of {all} instances are served: {}", shared_reason(&instances)))
        }
        _ if unusable.len() == served => {
            let example = unusable.first().map(String::as_str).unwrap_or_default();
            (
                Conclusion::Empty,
                format!(
                    "DNS gives 0 of {all} instances, since none that it would serve has a usable address: {example}"
                ),
            )
        }
        _ => (Conclusion::Found, format!("{served} of {all} instances are served")),
    };
    let is_involved = |(id, source): &(SourceId, &Source)| {
        let knows_it = |part: &Part| found.services.iter().any(|one| one.service.is_known_to(part.id));
        source.parts().iter().any(|part| knows_it(part) || !part.standing.has_data())
            || found.services.iter().flat_map(|one| &one.endpoints).any(|endpoint| endpoint.source == *id)
    };
    let sources = SourceId::all().zip(&snapshot.sources).filter(is_involved).map(|(_, source)| source);
    let behind = lag::worst(found.consulted().map(|one| lags.of_service(&snapshot.sources, &one.service)));
    let policy =
        explained.keys.into_iter().map(|(key, value, origin)| PolicyKey { key, value, set_by: origin.to_string() });
    let explanation = Explanation {
        outcome,
        summary,
        stale: found.certainty.is_stale(),
        behind_seconds: behind.map(whole_seconds),
        policy: policy.collect(),
        steps,
        notes,
        near_misses: near::for_tags(snapshot, key, found),
        ..Explanation::resting_on(sources, lags)
    };
    Findings { explanation, instances }
}

/// The key itself or, for an alias, the targets that were tried. With each, whether it is in the answer.
fn names_behind(view: View<'_>, key: &Key<'static>, asker: Asker<'_>, found: &Found<'_>) -> Vec<(Key<'static>, bool)> {
    let Some(matched) = view.snapshot.rules.aliases.find(key) else { return vec![(key.clone(), true)] };
    let served: HashSet<_> = found.served().iter().map(|endpoint| Arc::as_ptr(&endpoint.instance)).collect();
    let mut names = Vec::new();
    for (_, target) in matched.keys() {
        let is_chosen = match view.lookup_unaliased(&target, asker) {
            Ok(Hit::Instances(own)) => own.served().iter().any(|one| served.contains(&Arc::as_ptr(&one.instance))),
            _ => false,
        };
        names.push((target, is_chosen));
        if is_chosen && matched.alias.choice == Choice::First {
            break;
        }
    }
    names
}

/// What the key gives without failover, which naming the datacenter turns off.
fn local<'a>(view: View<'a>, key: &Key<'static>, asker: Asker<'_>) -> Option<Found<'a>> {
    let name = view.snapshot.local.name.as_deref().filter(|_| key.scope.datacenter().is_none())?;
    let key =
        Key { scope: key.scope.clone().with(Qualifier::Datacenter, name.to_owned()), subject: key.subject.clone() };
    match view.lookup_unaliased(&key, asker) {
        Ok(Hit::Instances(found)) => Some(found),
        _ => None,
    }
}

fn judged(view: View<'_>, asker: Asker<'_>, found: &Found<'_>) -> Vec<InstanceFinding> {
    if !found.sides().is_empty() {
        return found.sides().iter().flat_map(|side| judged(view, asker, &side.found)).collect();
    }
    let (line, best) = (asker.health.unwrap_or(found.policy().health), found.selection().best_priority());
    let explained = found.verdicts().into_iter().inspect(|_| give_way()).map(|(endpoint, verdict)| {
        let mut reason = reasons::reason(endpoint, &verdict, line);
        if let Some(best) = best.filter(|best| verdict.is_served() && endpoint.priority > *best) {
            reason += &format!(
                "; its priority {} is worse than {best}, so A and AAAA answers leave it out",
                endpoint.priority
            );
        }
        InstanceFinding {
            served: verdict.is_served(),
            verdict,
            reason,
            instance: ShownInstance::new(view.snapshot, endpoint),
        }
    });
    explained.collect()
}

fn notes_on_served(snapshot: &Snapshot, found: &Found<'_>) -> impl Iterator<Item = String> {
    let served = found.served();
    let unchecked = served.iter().filter(|endpoint| endpoint.instance.unchecked).count();
    let best = found.selection().best_priority();
    let standby = served.iter().filter(|endpoint| Some(endpoint.priority) != best).count();
    let yielded = found.verdicts().iter().filter(|(_, verdict)| *verdict == Verdict::Yielded).count();
    let missing = snapshot.sources.iter().filter(|source| source.is_partial() || !source.standing().has_data());
    [
        (yielded > 0).then(|| {
            format!("{yielded} stale instances yield to live ones, since their source has been down for 5 minutes")
        }),
        (unchecked > 0)
            .then(|| format!("{unchecked} of those served are unchecked: their source cannot run their checks")),
        (standby > 0).then(|| {
            format!("warning: {standby} of those served have a worse keyway-priority, and are in SRV answers only")
        }),
    ]
    .into_iter()
    .flatten()
    .chain(missing.map(|source| {
        let lack = if source.is_partial() { "lacks some of its data" } else { "has no data" };
        format!("source {} {lack}, and may know more instances", source.name())
    }))
}

fn shared_reason(instances: &[InstanceFinding]) -> &str {
    match instances {
        [first, rest @ ..] if rest.iter().all(|other| other.reason == first.reason) => &first.reason,
        _ => "see each one's reason",
    }
}

fn missing_part(miss: Miss) -> &'static str {
    match miss {
        Miss::Datacenter => "datacenter",
        Miss::Namespace => "namespace",
        Miss::Service => "service",
        Miss::Instance => "instance",
        Miss::Node => "node",
    }
}

fn unspellable(key: &Key<'static>) -> &'static str {
    match key.index().is_some() || matches!(key.subject, Subject::Datacenters(_)) {
        true => "DNS has no such form",
        false => "a label takes at most 63 bytes and a name 253, and only a service's name takes tags",
    }
}

impl Explanation {
    fn resting_on<'a>(sources: impl Iterator<Item = &'a Source>, lags: &Lags) -> Self {
        let sources: Vec<_> = sources.map(|source| SourceStatus::new(source, lags)).collect();
        Self { age_seconds: sources.iter().filter_map(|source| source.age_seconds).max(), sources, ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::{Instance, Status};
    use crate::lookup::fixture;

    #[tokio::test]
    async fn unchecked_instances_and_maintenance_are_named() {
        let unchecked = Instance { unchecked: true, ..fixture::at("web", "10.0.0.1", 80) };
        let resting = fixture::at("web", "10.0.0.2", 80).checked("_service_maintenance:web", Status::Critical);
        let snapshot = fixture::catalog("", [unchecked, resting]).await.snapshot();
        let report = of_key(
            View::new(&snapshot),
            &Lags::default(),
            &Key::from_path("/_consul/service/web").unwrap(),
            Asker::default(),
        );
        assert!(report.instances[0].served && report.instances[0].reason.starts_with("unchecked"));
        assert_eq!(report.instances[1].reason, "in maintenance (_service_maintenance:web)");
        assert_eq!(report.explanation.notes, ["1 of those served are unchecked: their source cannot run their checks"]);
    }
}

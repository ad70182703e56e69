//! What the page shows of a name that stands for instances.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use super::condition::{Condition, Counts, Fitness};
use super::detail::{Link, Narrowing};
use super::node::path_of_node;
use super::paged::{Offset, Paged};
use crate::http::background::give_way;
use crate::http::explain::findings::InstanceFinding;
use crate::http::views::{InstanceView, ServiceHead, dns_name};
use crate::key::{Group, Key, Kind, Scope, Subject};
use crate::lookup::{Found, Snapshot, Verdict, View};

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct ServiceDetail {
    /// Null if the name is unknown, or keyway cannot tell.
    condition: Option<Condition>,
    /// The worst first.
    instances: Paged<InstanceRow>,
    /// How many of the service's instances the name does not speak of, for lack of its tag or port.
    others: usize,
    /// Empty if no instance has a zone.
    zones: Vec<ZoneRow>,
    tags: Paged<Link>,
    /// Names beside the key's own that give the same instances, each with its kind.
    names: Vec<(&'static str, String)>,
    /// The key that may fail over, if this one cannot because it names the local datacenter.
    path_with_failover: Option<String>,
    /// The key without its tags, since usage is counted by service. Null if the key is not a service's.
    path_of_service: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct InstanceRow {
    served: bool,
    fitness: Fitness,
    reason: String,
    node_path: String,
    /// Null for the local one.
    datacenter: Option<String>,
    #[serde(flatten)]
    instance: InstanceView,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct ZoneRow {
    /// Null for the instances that have none.
    zone: Option<String>,
    condition: Condition,
    counts: Counts,
}

/// `found` is what `key` gave, if it gave anything.
pub fn detail(
    view: View<'_>,
    key: &Key<'static>,
    found: Option<&Found<'_>>,
    mut findings: Vec<InstanceFinding>,
    narrowing: &Narrowing,
) -> ServiceDetail {
    let (snapshot, all) = (view.snapshot, findings.len());
    findings.retain(|finding| !matches!(finding.verdict, Verdict::LacksTag(_) | Verdict::LacksPort(_)));
    let others = all - findings.len();
    if let Some((index, found)) = key.index().zip(found) {
        let picked = found.served().get(index).map(|endpoint| Arc::as_ptr(&endpoint.instance));
        findings.retain(|finding| Some(Arc::as_ptr(&finding.instance.endpoint.instance)) == picked);
    }
    let zones = zones(snapshot, &findings, found.is_some_and(|found| found.certainty.is_stale()));

    findings.retain(|finding| {
        give_way();
        narrowing.needle.find_in(&finding.instance.endpoint).is_some()
    });
    findings.sort_by_cached_key(|finding| (fitness(finding), !finding.served));
    ServiceDetail {
        condition: found.map(|found| Condition::of(snapshot, key, found)),
        instances: narrowing.offset.page(findings, |finding| row(snapshot, finding)),
        others,
        zones,
        tags: tags(snapshot, key, found),
        names: found.map_or_else(Vec::new, |found| other_names(snapshot, key, found)),
        path_with_failover: found.and_then(|found| with_failover(snapshot, key, found)),
        path_of_service: match &key.subject {
            Subject::Instances { group: Group::Service | Group::Instance, name, .. } => {
                Some(Key::service(key.scope.clone(), name).to_string())
            }
            _ => None,
        },
    }
}

fn fitness(finding: &InstanceFinding) -> Fitness {
    Fitness::of(&finding.instance.endpoint, &finding.verdict)
}

fn row(snapshot: &Snapshot, finding: InstanceFinding) -> InstanceRow {
    let endpoint = &finding.instance.endpoint;
    let datacenter = endpoint.datacenter().filter(|name| !snapshot.is_local(Some(name)));
    InstanceRow {
        served: finding.served,
        fitness: fitness(&finding),
        node_path: path_of_node(datacenter, &endpoint.instance.node.name),
        datacenter: datacenter.map(str::to_owned),
        instance: finding.instance.view(),
        reason: finding.reason,
    }
}

fn zones(snapshot: &Snapshot, findings: &[InstanceFinding], is_stale: bool) -> Vec<ZoneRow> {
    let mut zones = BTreeMap::<_, Counts>::new();
    for InstanceFinding { instance, verdict, .. } in findings {
        let zone = snapshot.rules.zones.of_instance(&instance.endpoint.instance).map(str::to_ascii_lowercase);
        // A zone is no worse for its clients being elsewhere.
        let verdict = if verdict.is_available() && !verdict.is_served() { &Verdict::Served } else { verdict };
        zones.entry(zone).or_default().add(&instance.endpoint, verdict);
    }
    if zones.keys().all(Option::is_none) {
        return Vec::new();
    }
    let row = |(zone, counts): (_, Counts)| ZoneRow { zone, condition: counts.condition(is_stale), counts };
    Offset::default().page(zones.into_iter().collect(), row).rows
}

/// Also those that only failing instances have.
fn tags(snapshot: &Snapshot, key: &Key<'static>, found: Option<&Found<'_>>) -> Paged<Link> {
    let is_alias = snapshot.rules.aliases.find(key).is_some();
    let takes_tags = matches!(key.subject, Subject::Instances { group: Group::Service, .. }) && !is_alias;
    let services = found.filter(|_| takes_tags).into_iter().flat_map(|found| &found.services);
    let known: BTreeSet<&str> = services.flat_map(|service| service.tags()).filter(|tag| !tag.is_empty()).collect();
    Offset::default().page(known.into_iter().collect(), |tag| {
        let mut tagged = key.clone();
        if let Subject::Instances { tags, index, .. } = &mut tagged.subject {
            (*tags, *index) = ([tag.to_owned().into()].into_iter().collect(), None);
        }
        Link { name: tag.to_owned(), path: tagged.to_string() }
    })
}

fn other_names(snapshot: &Snapshot, key: &Key<'static>, found: &Found<'_>) -> Vec<(&'static str, String)> {
    let of_route = found.service.service.route().and_then(|route| route.internal.as_deref());
    let names = [
        ("SRV name", srv_name(snapshot, key)),
        ("Cluster name", of_route.map(str::to_owned)),
        ("External name", ServiceHead::new(snapshot, key, found, Vec::new()).domain),
    ];
    names.into_iter().filter_map(|(kind, name)| Some((kind, name?))).collect()
}

/// In the form of RFC 2782. `None` unless a query for it would be read as this key.
fn srv_name(snapshot: &Snapshot, key: &Key<'static>) -> Option<String> {
    let Subject::Instances { group: Group::Service, name, tags, .. } = &key.subject else { return None };
    let folder = dns_name(snapshot, &Key { scope: key.scope.clone(), subject: Subject::Folder(Kind::SERVICE) })?;
    let srv = format!("_{name}._{}.{folder}", tags.first().map_or("tcp", AsRef::as_ref));
    (snapshot.rules.key_of(&srv).as_ref() == Some(key)).then_some(srv)
}

fn with_failover(snapshot: &Snapshot, key: &Key<'static>, found: &Found<'_>) -> Option<String> {
    let names_local = key.scope.datacenter().is_some_and(|name| snapshot.is_local(Some(name)));
    let short = Key { scope: Scope::new(None, key.scope.namespace()).into_owned(), subject: key.subject.clone() };
    (names_local && !found.policy().failover.is_empty()).then(|| short.to_string())
}

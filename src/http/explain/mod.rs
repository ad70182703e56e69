//! `/explain/`: why a name or key answers as it does.

mod near;
mod reasons;
mod report;

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::Uri;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use report::{Conclusion, ExplainedInstance, Explanation, PolicyKey};

use super::parameters::{Parameters, path_after};
use super::views::{Entry, dns_name};
use super::{ErrorBody, Failure, Server, SourceStatus, tree};
use crate::catalog::{Source, SourceSet};
use crate::key::{Key, Label, Qualifier, ROOT, Subject};
use crate::lookup::{Filter, Found, Miss, Outcome, Snapshot, View};

const PREFIX: &str = "/explain/";

pub fn router() -> OpenApiRouter<Arc<Server>> {
    OpenApiRouter::default().routes(routes!(explain))
}

/// Each instance with why it is served or not, the policy in force, and the age of the data.
#[utoipa::path(get, path = "/explain/{*name}", tag = "tree",
    params(
        ("name" = String, Path, description = "A DNS name, or a key such as `_consul/service/web`"),
        ("health" = Option<String>, Query, description = "As for a key"),
        ("tag" = Option<Vec<String>>, Query, description = "As for a key"),
    ),
    responses(
        (status = 200, description = "Whatever the outcome", body = Explanation),
        (status = 400, description = "A parameter is not valid", body = ErrorBody),
    ),
)]
async fn explain(State(server): State<Arc<Server>>, uri: Uri) -> Result<Json<Explanation>, Failure> {
    let parameters = Parameters::of(&uri)?;
    parameters.allow_only(&["health", "tag"])?;
    let selection = parameters.selection()?;

    let snapshot = server.directory.catalog.snapshot();
    let (text, path) = (path_after(&uri, PREFIX), uri.path().strip_prefix(PREFIX).unwrap_or_default());
    let key = match path.trim_start_matches('/').split('/').next() {
        Some(ROOT) => Key::from_path(path).map_err(Failure::not_found),
        _ => tree::parse_name(&text, &snapshot.rules.domains),
    };
    Ok(Json(match key {
        Ok(key) => of_key(server.directory.resolve(&key, selection.filter()).await.view(), &key, selection.filter()),
        Err(failure) => Explanation {
            summary: failure.message,
            near_misses: near::for_text(&snapshot, &text),
            ..Explanation::resting_on(snapshot.sources.iter())
        },
    }))
}

fn of_key(view: View<'_>, key: &Key<'static>, filter: Filter<'_>) -> Explanation {
    let snapshot = view.snapshot;
    let plain = |outcome, summary: &str| Explanation {
        outcome,
        summary: summary.to_owned(),
        ..Explanation::resting_on(snapshot.sources.iter())
    };
    let mut explanation = match view.lookup(key, filter) {
        Outcome::Found(found) | Outcome::Empty(found) => of_service(view, key, filter, &found),
        Outcome::Node(found) => {
            Explanation { stale: found.stale, ..plain(Conclusion::Found, "the node exists; its health plays no part") }
        }
        Outcome::Addr(_) => plain(Conclusion::Found, "the name spells its own address"),
        Outcome::Folder(_) => plain(Conclusion::Found, "it is a folder, with no instances of its own"),
        Outcome::Unknown(miss) => Explanation {
            near_misses: near::for_unknown(snapshot, key),
            ..plain(Conclusion::Unknown, &format!("no source has this {}", missing_part(miss)))
        },
        Outcome::CannotTell(doubt) => {
            let mut explanation = plain(Conclusion::CannotTell, &format!("cannot tell: {doubt}"));
            explanation.instances =
                local(view, key, filter).map_or_else(Vec::new, |local| judged(view, key, filter, &local));
            explanation
        }
        Outcome::NeedsFetch(_) | Outcome::NeedsRelay => plain(
            Conclusion::CannotTell,
            "only Consul's own DNS knows this name; keyway passes it on to dns.consul_dns",
        ),
    };
    explanation.key = Some(key.to_string());
    explanation.domain_internal = dns_name(snapshot, key);
    if explanation.domain_internal.is_none() {
        explanation
            .notes
            .insert(0, format!("it has no DNS name, and is reachable over HTTP only: {}", unspellable(key)));
    }
    explanation
}

fn of_service(view: View<'_>, key: &Key<'static>, filter: Filter<'_>, found: &Found<'_>) -> Explanation {
    let snapshot = view.snapshot;
    let explained = snapshot.rules.explain(&found.service.service);
    let mut notes = explained.ignored;
    let mut instances = Vec::new();
    let datacenter = found.service.service.id.datacenter.as_deref();
    if key.scope.datacenter().is_none() && !snapshot.is_local(datacenter) {
        notes.push(format!("nothing is healthy here, so it fails over to {}", datacenter.unwrap_or_default()));
        instances.extend(local(view, key, filter).iter().flat_map(|local| judged(view, key, filter, local)));
        instances.iter_mut().for_each(|local| local.served = false);
    }
    instances.extend(judged(view, key, filter, found));
    notes.extend(notes_on_served(snapshot, found));

    let (served, all) = (found.served().len(), instances.len());
    let (outcome, summary) = match key.subject {
        Subject::Instances { index: Some(index), .. } if index >= served => {
            (Conclusion::Unknown, format!("there is no index {index}: {served} of {all} instances are served"))
        }
        _ if all == 0 => (Conclusion::Empty, "the service is known, but it has no instances".to_owned()),
        _ if served == 0 => {
            (Conclusion::Empty, format!("0 of {all} instances are served: {}", shared_reason(&instances)))
        }
        _ => (Conclusion::Found, format!("{served} of {all} instances are served")),
    };
    let sources: SourceSet = found.services.iter().fold(snapshot.unavailable, |set, one| set | one.service.sources);
    let policy =
        explained.keys.into_iter().map(|(key, value, origin)| PolicyKey { key, value, set_by: origin.to_string() });
    Explanation {
        outcome,
        summary,
        stale: found.stale,
        instances,
        policy: policy.collect(),
        notes,
        near_misses: near::for_tags(snapshot, key, found),
        ..Explanation::resting_on(snapshot.sources_in(sources))
    }
}

/// What the key gives without failover, which naming the datacenter turns off.
fn local<'a>(view: View<'a>, key: &Key<'static>, filter: Filter<'_>) -> Option<Found<'a>> {
    let name = view.snapshot.local.name.as_deref().filter(|_| key.scope.datacenter().is_none())?;
    let key =
        Key { scope: key.scope.clone().with(Qualifier::Datacenter, name.to_owned()), subject: key.subject.clone() };
    match view.lookup(&key, filter) {
        Outcome::Found(found) | Outcome::Empty(found) => Some(found),
        _ => None,
    }
}

fn judged(view: View<'_>, key: &Key<'static>, filter: Filter<'_>, found: &Found<'_>) -> Vec<ExplainedInstance> {
    let tags: &[Label<'_>] = match &key.subject {
        Subject::Instances { tags, .. } => tags,
        _ => &[],
    };
    let line = filter.health.unwrap_or(found.policy().health);
    let explained = found.verdicts(tags, filter).into_iter().map(|(endpoint, verdict)| ExplainedInstance {
        served: verdict.is_served(),
        reason: reasons::reason(endpoint, &verdict, line),
        instance: Entry::new(view.snapshot, endpoint).view(),
    });
    explained.collect()
}

fn notes_on_served(snapshot: &Snapshot, found: &Found<'_>) -> impl Iterator<Item = String> {
    let served = found.served();
    let unchecked = served.iter().filter(|endpoint| endpoint.instance.unchecked).count();
    let best = served.iter().map(|endpoint| endpoint.location.priority).min();
    let standby = served.iter().filter(|endpoint| Some(endpoint.location.priority) != best).count();
    let missing = snapshot.sources_in(snapshot.unavailable).map(|source| &source.spec.name);
    [
        (unchecked > 0).then(|| format!("{unchecked} of those served are unchecked: their registry cannot run checks")),
        (standby > 0)
            .then(|| format!("{standby} of those served have a worse keyway-priority, and are in SRV answers only")),
    ]
    .into_iter()
    .flatten()
    .chain(missing.map(|name| format!("source {name} has no data, and may know more instances")))
}

fn shared_reason(instances: &[ExplainedInstance]) -> &str {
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
        Miss::Node => "node",
    }
}

fn unspellable(key: &Key<'static>) -> &'static str {
    match key.subject {
        Subject::Datacenters(_) | Subject::Instances { index: Some(_), .. } => "DNS has no such form",
        _ => "a label takes at most 63 letters, digits, hyphens and underscores, and a service's name no dot",
    }
}

impl Explanation {
    fn resting_on<'a>(sources: impl Iterator<Item = &'a Source>) -> Self {
        let sources: Vec<_> = sources.map(SourceStatus::from).collect();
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
        let report = of_key(View::new(&snapshot), &Key::from_path("/_consul/service/web").unwrap(), Filter::default());
        assert!(report.instances[0].served && report.instances[0].reason.starts_with("unchecked"));
        assert_eq!(report.instances[1].reason, "in maintenance (_service_maintenance:web)");
        assert_eq!(report.notes, ["1 of those served are unchecked: their registry cannot run checks"]);
    }
}

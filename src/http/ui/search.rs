//! `/ui/services`: the page's list of services. Searching and sorting here keeps it quick however many there are.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use axum::http::Uri;
use axum::response::Response;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

use super::condition::{Condition, Counts, Fitness, failover_datacenters};
use super::needle::{Closeness, Needle};
use super::node::{self, NodeRow};
use super::paged::{Offset, Paged};
use super::target::{Target, key_of_service};
use crate::catalog::{Demand, Standing, Text};
use crate::directory::OwnedView;
use crate::http::background::give_way;
use crate::http::context::Context;
use crate::http::explain::near;
use crate::http::failure::Failure;
use crate::http::parameters::{Parameters, invalid};
use crate::http::replies::{Document, Fragment, Resource};
use crate::http::streams::Streams;
use crate::http::unanswered::Unanswered;
use crate::key::{Key, Scope};
use crate::lookup::reasons::reason;
use crate::lookup::{Asker, Gap, Hit, Judged, Snapshot, View};

/// For how many services the failover datacenters are read on demand, and for how long. A datacenter
/// that is down must not hold up the list, nor an outage here send it thousands of reads.
const MOST_FAILOVERS: usize = 64;
const FAILOVER_WAIT: Duration = Duration::from_secs(2);

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Matches {
    total: usize,
    offset: usize,
    limit: usize,
    services: Vec<Row>,
    /// How many services that match the text are in each condition, whatever `?health=` is.
    conditions: BTreeMap<Condition, usize>,
    nodes: Paged<NodeRow>,
    /// Set if the text is a name or a key.
    path: Option<String>,
    /// Names that are like the text, if nothing matches it.
    near_misses: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Row {
    key: String,
    /// The key of the name that clients use.
    path: String,
    name: Text,
    /// The datacenter and namespace, where they are not the usual ones.
    place: String,
    served: usize,
    instances: usize,
    condition: Condition,
    counts: Counts,
    stale: bool,
    /// Why it is in that condition. Null if nothing is wrong with any instance.
    reason: Option<String>,
    /// What matches the text, if its name does not.
    found_by: Option<String>,
}

#[derive(Hash)]
struct Search {
    text: String,
    needle: Needle,
    filter: Filter,
    sort: Sort,
    offset: Offset,
    most_failovers: usize,
}

#[derive(Clone, Copy, Hash)]
enum Filter {
    All,
    Unhealthy,
    Only(Condition),
}

#[derive(Clone, Copy, Hash)]
enum Sort {
    Name,
    Health,
}

/// A service that matches the text.
struct Candidate<'a> {
    judged: &'a Judged,
    how: Match,
    condition: Condition,
    counts: Counts,
    is_stale: bool,
    /// What the failover datacenters give, or why keyway cannot tell.
    remark: Option<String>,
}

enum Match {
    Name(Closeness),
    Instance(String),
}

/// The names in other datacenters that the list still has to fetch.
struct Failovers {
    allowed: usize,
    demands: Vec<Demand>,
}

/// The mirrored services and nodes that match `?q=`.
pub async fn services(
    State(context): State<Arc<Context>>,
    Extension(streams): Extension<Streams>,
    uri: Uri,
) -> Result<Response, Failure> {
    let parameters = Parameters::of(&uri)?;
    let with_failovers = context.replies.reply(Search::new(&parameters, MOST_FAILOVERS)?, None, &streams);
    match tokio::time::timeout(FAILOVER_WAIT, with_failovers).await {
        Ok(reply) => reply,
        Err(_) => context.replies.reply(Search::new(&parameters, 0)?, None, &streams).await,
    }
}

impl Resource for Search {
    fn key(&self) -> Option<&Key<'static>> {
        None
    }

    fn document(&self, owned: &OwnedView) -> Result<Document, Unanswered> {
        Ok(Document::line(Fragment::json(&self.matches(owned.view())?)))
    }
}

impl Search {
    fn new(parameters: &Parameters, most_failovers: usize) -> Result<Self, Failure> {
        let filter = match parameters.get("health") {
            None => Filter::All,
            Some("unhealthy") => Filter::Unhealthy,
            Some(name) => Filter::Only(Condition::deserialize(name.into_deserializer()).map_err(
                |_: serde::de::value::Error| invalid("health", name, "unhealthy, or a condition such as down"),
            )?),
        };
        let sort = match parameters.get("sort") {
            None | Some("name") => Sort::Name,
            Some("health") => Sort::Health,
            Some(other) => return Err(invalid("sort", other, "name or health")),
        };
        let (text, needle) = (parameters.get("q").unwrap_or_default().to_owned(), Needle::new(parameters.all("q")));
        Ok(Self { text, needle, filter, sort, offset: Offset::of(parameters)?, most_failovers })
    }

    fn matches(&self, view: View<'_>) -> Result<Matches, Unanswered> {
        let snapshot = view.snapshot;
        let mut failovers = Failovers { allowed: self.most_failovers, demands: Vec::new() };
        let matching = snapshot.services().filter_map(|judged| Some((judged, self.how(judged)?)));
        let mut candidates: Vec<_> =
            matching.map(|(judged, how)| Candidate::new(view, judged, how, &mut failovers)).collect();
        if !failovers.demands.is_empty() {
            return Err(Unanswered::Needs(failovers.demands));
        }

        let nodes = node::search(snapshot, &self.needle);
        let path = Target::path_for_search(&self.text, &snapshot.rules);
        let mut near_misses = Vec::new();
        if candidates.is_empty() && nodes.total == 0 && path.is_none() {
            view.confirm_nothing().map_err(Failure::cannot_tell)?;
            near_misses = near::for_text(snapshot, self.text.trim());
        }

        let mut conditions = BTreeMap::new();
        candidates.iter().for_each(|candidate| *conditions.entry(candidate.condition).or_default() += 1);
        candidates.retain(|candidate| self.filter.admits(candidate.condition));
        candidates.sort_unstable_by_key(|candidate| candidate.rank(snapshot, self.sort));
        let Paged { total, offset, limit, rows } = self.offset.page(candidates, |candidate| candidate.row(snapshot));
        Ok(Matches { total, offset, limit, services: rows, conditions, nodes, path, near_misses })
    }

    fn how(&self, judged: &Judged) -> Option<Match> {
        give_way();
        self.needle.closeness(&judged.service.id.name).map(Match::Name).or_else(|| {
            let mut endpoints = judged.endpoints.iter().inspect(|_| give_way());
            endpoints.find_map(|endpoint| self.needle.find_in(endpoint)).map(Match::Instance)
        })
    }
}

impl Filter {
    fn admits(self, condition: Condition) -> bool {
        match self {
            Self::All => true,
            Self::Unhealthy => condition != Condition::Healthy,
            Self::Only(wanted) => condition == wanted,
        }
    }
}

impl<'a> Candidate<'a> {
    fn new(view: View<'a>, judged: &'a Judged, how: Match, failovers: &mut Failovers) -> Self {
        let mut parts = judged.service.accounts.iter().filter_map(|account| view.snapshot.part(account.part));
        let is_stale = !view.snapshot.is_all_live && parts.any(|(_, part)| part.standing == Standing::Stale);
        let counts = Counts::of(&judged.verdicts());
        let mut candidate = Self { judged, how, condition: counts.condition(is_stale), counts, is_stale, remark: None };
        // A lookup puts a service first in line for probes, so only those in trouble get one.
        if counts.working() < judged.policy.min_healthy.of(counts.registered()) {
            candidate.look_up(view, failovers);
        }
        candidate
    }

    /// Corrects the condition by what the name really gives, which failover or a missing source may change.
    fn look_up(&mut self, view: View<'a>, failovers: &mut Failovers) {
        let key = key_of_service(view.snapshot, &self.judged.service.id);
        let may_fetch = !self.judged.policy.failover.is_empty() && failovers.take_turn();
        let doubt = match view.lookup_unaliased(&key, Asker::default()) {
            Ok(Hit::Instances(found)) => {
                let elsewhere: Vec<_> = failover_datacenters(view.snapshot, &key, &found).collect();
                if !elsewhere.is_empty() {
                    self.condition = Condition::of(view.snapshot, &key, &found);
                    self.remark = Some(format!("it fails over to {}", elsewhere.join(", ")));
                }
                return;
            }
            Err(Gap::NeedsFetch(demands)) if may_fetch => return failovers.demands.extend(demands),
            Err(Gap::NeedsFetch(_)) => "the rest of its answer is fetched on demand, so open it to see".to_owned(),
            Err(Gap::CannotTell(doubt)) => doubt.to_string(),
            Ok(_) | Err(_) => return,
        };
        (self.condition, self.remark) = (Condition::CannotTell, Some(doubt));
    }

    /// A name that is the very text comes first in either order.
    fn rank(&self, snapshot: &Snapshot, sort: Sort) -> impl Ord + use<'a> {
        give_way();
        let id = &*self.judged.service.id;
        let (is_by_instance, closeness) = match self.how {
            Match::Name(closeness) => (false, Some(closeness)),
            Match::Instance(_) => (true, None),
        };
        let condition = matches!(sort, Sort::Health).then_some(self.condition);
        let is_remote = !snapshot.is_local(id.datacenter.as_deref());
        (closeness != Some(Closeness::Whole), condition, is_by_instance, closeness, &id.name, is_remote, id)
    }

    fn row(self, snapshot: &Snapshot) -> Row {
        give_way();
        let Self { judged, how, condition, counts, is_stale, remark } = self;
        let id = &judged.service.id;
        let remote = id.datacenter.as_deref().filter(|name| !snapshot.is_local(Some(name)));
        let reasons: Vec<_> = remark.into_iter().chain(worst_reason(judged)).collect();
        Row {
            key: Key::service(Scope::new(id.datacenter.as_deref(), &id.namespace), &id.name).to_string(),
            path: key_of_service(snapshot, id).to_string(),
            name: id.name.clone(),
            place: Scope::new(remote, &id.namespace).labels().collect::<Vec<_>>().join("/"),
            served: judged.verdicts().iter().filter(|(_, verdict)| verdict.is_served()).count(),
            instances: judged.endpoints.iter().filter(|endpoint| !endpoint.instance.by_tag_only).count(),
            condition,
            counts,
            stale: is_stale,
            reason: (!reasons.is_empty()).then(|| reasons.join("; ")),
            found_by: if let Match::Instance(what) = how { Some(what) } else { None },
        }
    }
}

impl Failovers {
    fn take_turn(&mut self) -> bool {
        let has_turn = self.allowed > 0;
        self.allowed = self.allowed.saturating_sub(1);
        has_turn
    }
}

fn worst_reason(judged: &Judged) -> Option<String> {
    let verdicts = judged.verdicts().into_iter().inspect(|_| give_way());
    let rated = verdicts.map(|(endpoint, verdict)| (Fitness::of(endpoint, &verdict), endpoint, verdict));
    let (fitness, endpoint, verdict) = rated.min_by_key(|(fitness, ..)| *fitness)?;
    let why = || format!("{}: {}", endpoint.instance.node.name, reason(endpoint, &verdict, judged.policy.health));
    (fitness < Fitness::Healthy).then(why)
}

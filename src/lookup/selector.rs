//! Which of a service's instances are wanted, and how that becomes a selection.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use foldhash::HashSet;
use smallvec::SmallVec;

use super::selection::Selected;
use super::verdict::{Verdicts, judge, prefer_healthy};
use super::{Endpoint, Health, Judged, Selection};
use crate::catalog::{ServiceKind, Text};

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Selector {
    /// Lower-cased and sorted, without repeats.
    pub tags: SmallVec<[Text; 2]>,
    /// Replaces the policy's `health`, and with it `grace`, `hold_down` and `fail_open`.
    pub health: Option<Health>,
    /// Boxed, since few queries have any of these, and every query moves its selector several times.
    pub only: Option<Box<Only>>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Only {
    /// Those with a port of this name, which takes the place of their usual one.
    pub port: Option<Text>,
    /// Those by which the mesh reaches the service with this name.
    pub mesh: Option<Text>,
    /// Those with this lower-cased ID.
    pub id: Option<Text>,
}

/// A selector with the services that it is applied to. It hashes alike for all their versions.
pub(super) struct Asked<'q>(pub &'q Selector, pub &'q [&'q Judged]);

impl Hash for Asked<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.1.iter().for_each(|judged| (&judged.service.id, judged.is_fetched()).hash(state));
        self.0.hash(state);
    }
}

impl Selector {
    pub fn of_tag(tag: &str) -> Self {
        Self { tags: [tag.into()].into_iter().collect(), ..Self::default() }
    }

    pub fn port(&self) -> Option<&Text> {
        self.only.as_ref()?.port.as_ref()
    }

    pub fn id(&self) -> Option<&Text> {
        self.only.as_ref()?.id.as_ref()
    }

    pub fn has_unknown_tag(&self, services: &[&Judged]) -> bool {
        self.tags.iter().any(|tag| services.iter().all(|service| service.tag_index().get(tag).is_none()))
    }

    /// Costs by the size of the answer only when that is not at hand already.
    pub fn apply<'a>(&self, services: &[&'a Judged]) -> Selected<'a> {
        let is_usual = self.health.is_none() && self.only.is_none();
        match (services, &self.tags[..]) {
            ([only], []) if is_usual => Selected::OfService(&only.plain),
            ([only], [tag]) if is_usual => {
                Selected::OfService(only.tagged(tag).unwrap_or_else(|| Selection::nothing()))
            }
            // Anyone can make up tags, so those must not push real selections out of the cache.
            _ if self.has_unknown_tag(services) => Selected::OfService(Selection::nothing()),
            _ => {
                let serials = services.iter().map(|judged| judged.serial());
                Selected::recent(Asked(self, services), serials, || self.select(services))
            }
        }
    }

    pub fn select(&self, services: &[&Judged]) -> Selection {
        let order = services.first().map(|first| first.plain.order).unwrap_or_default();
        let mut selection = Selection::new(self.judge_candidates(services), order);
        if let Some(name) = self.port() {
            let mut places = HashSet::default();
            let moved = selection.served.iter().filter_map(|endpoint| endpoint.at_port(name));
            selection.served = moved.filter(|one| places.insert((one.address(), one.port))).map(Arc::new).collect();
        }
        selection
    }

    /// The instances that have the tags, each with its verdict.
    pub fn judge_candidates<'a>(&self, services: &[&'a Judged]) -> Verdicts<'a> {
        self.judge_all(services, |service| service.tag_index().having(&self.tags, &service.endpoints))
    }

    /// Every instance with its verdict, those without the tags included.
    pub fn explain<'a>(&self, services: &[&'a Judged]) -> Verdicts<'a> {
        self.judge_all(services, |service| service.endpoints.iter().collect())
    }

    /// Judges each service's `candidates` by its own policy, and joins the results.
    fn judge_all<'a>(
        &self,
        services: &[&'a Judged],
        candidates: impl Fn(&'a Judged) -> Vec<&'a Arc<Endpoint>>,
    ) -> Verdicts<'a> {
        let place = |endpoint: &'a Endpoint| (endpoint.datacenter(), endpoint.address(), endpoint.port);
        let mut all = Verdicts::new();
        for service in services {
            let taken: HashSet<_> = all.iter().map(|(endpoint, _)| place(endpoint)).collect();
            let candidates = match self.id() {
                Some(id) => {
                    service.id_index().positions(id).iter().map(|at| &service.endpoints[*at as usize]).collect()
                }
                None => candidates(service),
            };
            // The registry has already picked the instances of a fetched mesh name.
            let wanted = candidates.into_iter().filter(|one| service.is_fetched() || self.is_in_mesh(one));
            let verdicts = judge(wanted, self, &service.policy);
            all.extend(verdicts.into_iter().filter(|(one, _)| taken.is_empty() || !taken.contains(&place(one))));
        }
        if services.len() > 1 {
            prefer_healthy(&mut all);
            all.sort_by_key(|&(endpoint, _)| (&endpoint.instance.node.name, &endpoint.instance.id));
        }
        all
    }

    fn is_in_mesh(&self, endpoint: &Endpoint) -> bool {
        let Some(name) = self.only.as_ref().and_then(|only| only.mesh.as_ref()) else { return true };
        match &endpoint.instance.details().kind {
            ServiceKind::ConnectProxy { destination } => destination.eq_ignore_ascii_case(name),
            ServiceKind::ConnectNative => endpoint.instance.service.eq_ignore_ascii_case(name),
            ServiceKind::Typical | ServiceKind::Gateway(_) => false,
        }
    }
}

//! Looks up the keys that stand for instances: across datacenters, then by tag.

use std::sync::Arc;

use foldhash::HashSet;
use smallvec::SmallVec;

use super::outcome::Held;
use super::prepared::Selection;
use super::{
    Datacenter, Doubt, Endpoint, Fetch, Filter, Found, Miss, Outcome, Prepared, Reach, Verdict, View, is_mirrorable,
};
use crate::catalog::{Coverage, Demand, Text, Wanted};
use crate::key::{Group, Label, Scope, UDP_TAG};

type WantedTags = SmallVec<[Text; 2]>;

#[derive(Clone, Copy)]
struct Question<'q> {
    scope: &'q Scope<'q>,
    wanted: Wanted,
    name: &'q str,
    tags: &'q [Label<'q>],
    filter: Filter<'q>,
}

impl<'a> View<'a> {
    pub(super) fn instances(
        self,
        reach: Reach<'a>,
        scope: &Scope<'_>,
        group: Group,
        name: &str,
        tags: &[Label<'_>],
        filter: Filter<'_>,
    ) -> Outcome<'a> {
        let wanted = match group {
            Group::Service => Wanted::Service,
            Group::Query => Wanted::Query,
            Group::Connect => Wanted::Connect,
            Group::Ingress => Wanted::Ingress,
        };
        let question = Question { scope, wanted, name, tags, filter };
        let here = self.within(reach, question);
        let failover = match &here {
            Outcome::Found(found) if !found.selection().failed_open => return here,
            _ if scope.datacenter().is_some() || wanted != Wanted::Service || !is_mirrorable(scope) => return here,
            Outcome::Found(found) | Outcome::Empty(found) => &found.service.policy.failover,
            Outcome::Unknown(_) => &self.snapshot.rules.operator_policy(name).failover,
            _ => return here,
        };
        self.fail_over(here, failover, question)
    }

    fn fail_over(self, here: Outcome<'a>, datacenters: &[Text], question: Question<'_>) -> Outcome<'a> {
        let mut fallback = here;
        for datacenter in datacenters.iter().filter_map(|name| self.snapshot.datacenter(Some(name))) {
            let there = self.within(Reach::One(datacenter), question);
            match (&there, &fallback) {
                (Outcome::NeedsFetch(_), _) => return there,
                (Outcome::Found(found), _) if !found.selection().failed_open => return there,
                // Failing instances beat a doubt, a doubt beats emptiness, and that beats a miss.
                (_, Outcome::Found(_)) => {}
                (Outcome::Found(_) | Outcome::CannotTell(_), _) | (Outcome::Empty(_), Outcome::Unknown(_)) => {
                    fallback = there;
                }
                _ => {}
            }
        }
        fallback
    }

    fn within(self, reach: Reach<'a>, question: Question<'_>) -> Outcome<'a> {
        let mut gathered = Gathered::default();
        for datacenter in reach.datacenters(self.snapshot) {
            self.gather(datacenter, question, &mut gathered);
        }
        let Gathered { services, stale, missing, failure } = gathered;
        if !missing.is_empty() {
            return Outcome::NeedsFetch(missing);
        }
        let Some(&service) = services.first() else {
            return failure.map_or_else(|| self.miss(Miss::Service), |cause| Outcome::CannotTell(Doubt::Fetch(cause)));
        };

        let tags = wanted_tags(&services, question.tags, question.filter);
        let selection = match (&services[..], &tags[..], question.filter.health) {
            ([only], [], None) => Held::Prepared(only.untagged()),
            ([only], [tag], None) => Held::Prepared(only.tagged(tag).unwrap_or(Selection::none())),
            _ => Held::Computed(Box::new(combine(&services, &tags, question.filter))),
        };
        let found = Found { service, services, stale: stale || failure.is_some(), selection };
        if !found.served().is_empty() {
            return Outcome::Found(found);
        }
        // A source that never spoke may hold the only instances with this tag.
        let is_tag_unheard_of = || tags.iter().any(|tag| !has_tag(&found.services, tag));
        match failure {
            Some(cause) => Outcome::CannotTell(Doubt::Fetch(cause)),
            None if !self.snapshot.unavailable.is_empty() && is_tag_unheard_of() => self.miss(Miss::Service),
            None => Outcome::Empty(found),
        }
    }

    fn gather(self, datacenter: &'a Datacenter, question: Question<'_>, into: &mut Gathered<'a>) {
        let Question { scope, wanted, name, .. } = question;
        if wanted == Wanted::Service
            && is_mirrorable(scope)
            && let Some(service) = datacenter.service(scope.namespace(), name)
        {
            into.stale |=
                service.service.sources.intersects(self.snapshot.stale) || datacenter.coverage == Coverage::Stale;
            into.services.push(service);
        }
        let Some(demand) = self.demand(datacenter, scope, wanted, name) else { return };
        match self.fetched.get(&demand) {
            None => into.missing.push(demand),
            Some(Fetch::Instances { service, stale }) => {
                into.stale |= stale;
                into.services.push(service);
            }
            Some(Fetch::Failed(cause)) => into.failure = Some(cause),
            Some(Fetch::Absent | Fetch::Node { .. }) => {}
        }
    }
}

#[derive(Default)]
struct Gathered<'a> {
    services: SmallVec<[&'a Prepared; 1]>,
    stale: bool,
    missing: Vec<Demand>,
    failure: Option<&'a str>,
}

impl<'a> Found<'a> {
    /// Every instance, and why it is served or not, for the tags and filter that found this.
    pub fn verdicts(&self, tags: &[Label<'_>], filter: Filter<'_>) -> Vec<(&'a Arc<Endpoint>, Verdict)> {
        verdicts(&self.services, &wanted_tags(&self.services, tags, filter), filter)
    }
}

fn has_tag(services: &[&Prepared], tag: &str) -> bool {
    services.iter().any(|service| service.tagged(tag).is_some())
}

/// Turns labels into tags. The longest run of labels that spells a real dotted tag wins.
fn wanted_tags(services: &[&Prepared], labels: &[Label<'_>], filter: Filter<'_>) -> WantedTags {
    let mut tags = WantedTags::new();
    let mut rest = labels;
    while let [first, ..] = rest {
        let dotted =
            (2..=rest.len()).rev().map(|count| (join(&rest[..count]), count)).find(|(tag, _)| has_tag(services, tag));
        let (tag, count) = dotted.unwrap_or_else(|| (Text::from(&**first), 1));
        if tag != UDP_TAG || has_tag(services, UDP_TAG) {
            tags.push(tag);
        } else if has_tag(services, "udp") {
            tags.push("udp".into());
        }
        rest = &rest[count..];
    }
    tags.extend(filter.tags.iter().map(|tag| crate::catalog::fold(tag)));
    tags
}

/// From key order to the order in which DNS spells them.
pub(super) fn join(labels: &[Label<'_>]) -> Text {
    let mut joined = Text::default();
    for label in labels.iter().rev() {
        if !joined.is_empty() {
            joined.push('.');
        }
        joined.push_str(label);
    }
    joined
}

fn verdicts<'a>(services: &[&'a Prepared], tags: &[Text], filter: Filter<'_>) -> Vec<(&'a Arc<Endpoint>, Verdict)> {
    let mut all: Vec<(&Arc<Endpoint>, Verdict)> = Vec::new();
    for service in services {
        let place = |endpoint: &Endpoint| (endpoint.datacenter.clone(), endpoint.address(), endpoint.location.port);
        let taken: HashSet<_> = all.iter().map(|(endpoint, _)| place(endpoint)).collect();
        let judged = service.judge(tags, filter.health);
        all.extend(judged.into_iter().filter(|(endpoint, _)| taken.is_empty() || !taken.contains(&place(endpoint))));
    }
    if services.len() > 1 {
        if all.iter().any(|(_, verdict)| verdict.is_healthy()) {
            let failing = all.iter_mut().filter(|(_, verdict)| *verdict == Verdict::FailedOpen);
            failing.for_each(|(_, verdict)| *verdict = Verdict::Unhealthy);
        }
        all.sort_by_key(|&(endpoint, _)| (&endpoint.instance.node.name, &endpoint.instance.id));
    }
    all
}

fn combine(services: &[&Prepared], tags: &[Text], filter: Filter<'_>) -> Selection {
    let order = services.first().map(|service| service.order()).unwrap_or_default();
    Selection::new(verdicts(services, tags, filter), order)
}

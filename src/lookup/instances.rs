//! Looks up the keys that stand for instances: across datacenters, then by tag.

use std::sync::Arc;

use smallvec::SmallVec;

use super::combined::{select, verdicts};
use super::outcome::Held;
use super::prepared::Selection;
use super::tags::{has_tag, wanted_tags};
use super::{
    Datacenter, Doubt, Endpoint, Fetch, Filter, Found, Miss, Outcome, Prepared, Reach, Verdict, View, is_mirrorable,
};
use crate::catalog::{Coverage, Demand, Text, Wanted};
use crate::key::{Group, Label, Scope};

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
        for name in datacenters {
            let there = match self.snapshot.datacenter(Some(name)) {
                Some(datacenter) => self.within(Reach::One(datacenter), question),
                None => self.miss(Miss::Datacenter),
            };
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
        let is_tag_unheard_of = || tags.iter().any(|tag| !has_tag(&services, tag));
        let selection = match (&services[..], &tags[..], question.filter.health) {
            ([only], [], None) => Held::Prepared(only.untagged()),
            ([only], [tag], None) => Held::Prepared(only.tagged(tag).unwrap_or(Selection::none())),
            _ if is_tag_unheard_of() => Held::Prepared(Selection::none()),
            _ => select(&services, &tags, question.filter.health),
        };
        // A source without data may have the healthy instances. Only an optional one, which may
        // stay away for good, needs some sign of that.
        let is_in_doubt = !self.snapshot.unavailable.is_empty()
            && (self.snapshot.lacks_required()
                || is_tag_unheard_of()
                || services.iter().any(|one| self.snapshot.is_withheld(&one.service.id)));
        let found = Found { service, services, stale: stale || failure.is_some(), selection };
        match failure {
            _ if !found.served().is_empty() => Outcome::Found(found),
            Some(cause) => Outcome::CannotTell(Doubt::Fetch(cause)),
            None if is_in_doubt => self.miss(Miss::Service),
            None => Outcome::Empty(found),
        }
    }

    fn gather(self, datacenter: &'a Datacenter, question: Question<'_>, into: &mut Gathered<'a>) {
        let Question { scope, wanted, name, .. } = question;
        if wanted == Wanted::Service
            && is_mirrorable(scope)
            && let Some(service) = datacenter.service(scope.namespace(), name)
        {
            // As a rule nothing is stale, and then that part of the service need not be read.
            let stale = self.snapshot.stale;
            into.stale |= (!stale.is_empty() && service.service.sources.intersects(stale))
                || datacenter.coverage == Coverage::Stale;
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
        verdicts(&self.services, &wanted_tags(&self.services, tags, filter), filter.health)
    }
}

//! Looks up the keys that stand for instances: across datacenters, then by tag.

use smallvec::SmallVec;

use super::certainty::{Area, Claim, certainty};
use super::selection::Selector;
use super::tags::wanted_tags;
use super::{
    Asker, Certainty, Datacenter, Doubt, Fetch, Found, Gap, Judged, Miss, Outcome, Reach, View, is_mirrorable, tenancy,
};
use crate::catalog::{Demand, Text, Wanted};
use crate::key::{DEFAULT_NAMESPACE, Label, Qualifier, Scope};

#[derive(Clone, Copy)]
pub(super) struct Question<'q> {
    pub scope: &'q Scope<'q>,
    pub wanted: Wanted,
    pub name: &'q str,
    pub tags: &'q [Label<'q>],
    pub asker: Asker<'q>,
}

/// What the datacenters that a question reaches hold for it.
#[derive(Default)]
struct Gathered<'a> {
    services: SmallVec<[&'a Judged; 1]>,
    of_fetches: Certainty,
    unfetched: Vec<Demand>,
    failed_fetch: Option<&'a str>,
}

/// How good an outcome is as the result of a failover, from worst to best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Worth {
    Unknown,
    Empty,
    CannotTell,
    /// Only failing instances, which `fail_open` serves.
    Failing,
    /// Healthy instances, or a fetch that must come before any later datacenter is tried.
    Final,
}

impl Worth {
    fn of(outcome: &Outcome<'_, Found<'_>>) -> Self {
        match outcome {
            Ok(found) if found.is_empty() => Self::Empty,
            Ok(found) if found.selection().failed_open => Self::Failing,
            Ok(_) | Err(Gap::NeedsFetch(_) | Gap::NeedsRelay | Gap::NotListable) => Self::Final,
            Err(Gap::CannotTell(_)) => Self::CannotTell,
            Err(Gap::Unknown(..)) => Self::Unknown,
        }
    }
}

impl<'a> View<'a> {
    pub(super) fn instances(self, reach: Reach<'a>, question: Question<'_>) -> Outcome<'a, Found<'a>> {
        let Question { scope, wanted, name, .. } = question;
        let here = self.within(reach, question);
        if matches!(Worth::of(&here), Worth::Final | Worth::CannotTell)
            || scope.datacenter().is_some()
            || wanted != Wanted::Service
            || !is_mirrorable(scope)
        {
            return here;
        }
        let policy = here.as_ref().map_or(self.snapshot.rules.operator_policy(name), |found| &found.service.policy);
        self.fail_over(here, &policy.failover, question)
    }

    fn fail_over(
        self,
        here: Outcome<'a, Found<'a>>,
        datacenters: &[Text],
        question: Question<'_>,
    ) -> Outcome<'a, Found<'a>> {
        let certainty_of = |outcome: &Outcome<'_, Found<'_>>| match outcome {
            Ok(Found { certainty, .. }) | Err(Gap::Unknown(_, certainty)) => *certainty,
            Err(_) => Certainty::STALE_FETCH,
        };
        // The result also rests on what each datacenter that was passed over seemed to lack.
        let mut of_all = certainty_of(&here);
        let mut best = here;
        for name in datacenters {
            let there = match self.snapshot.datacenter(Some(name)) {
                Some(datacenter) => self.within(Reach::One(datacenter), question),
                None => Err(self.miss(Miss::Datacenter, Area::Everywhere, Claim::Nothing)),
            };
            of_all = of_all.and(certainty_of(&there));
            if Worth::of(&there) > Worth::of(&best) {
                best = there;
            }
            if Worth::of(&best) == Worth::Final {
                break;
            }
        }
        if let Ok(Found { certainty, .. }) | Err(Gap::Unknown(_, certainty)) = &mut best {
            *certainty = of_all;
        }
        best
    }

    fn within(self, reach: Reach<'a>, question: Question<'_>) -> Outcome<'a, Found<'a>> {
        let Question { scope, wanted, name, asker, .. } = question;
        let mut gathered = Gathered::default();
        for datacenter in reach.datacenters(self.snapshot) {
            self.gather_mirrored(datacenter, question, &mut gathered.services);
            self.gather_fetched(datacenter, question, &mut gathered);
        }
        let Gathered { services, of_fetches, unfetched, failed_fetch } = gathered;
        if !unfetched.is_empty() {
            return Err(Gap::NeedsFetch(unfetched));
        }
        let port = scope.get(Qualifier::Port);
        if port.is_some() && !services.iter().any(|service| service.has_named_ports) {
            return Err(Gap::NeedsRelay);
        }
        let no_service = Claim::NoService { namespace: scope.namespace(), name };
        let Some(&service) = services.first() else {
            return Err(match failed_fetch {
                Some(cause) => Doubt::Fetch(cause).into(),
                None => self.miss(Miss::Service, Area::In(reach), no_service),
            });
        };

        let selector = Selector {
            tags: wanted_tags(&services, question.tags, asker.tags),
            health: asker.health,
            port: port.map(Text::from),
            mesh: (wanted == Wanted::Connect).then(|| name.into()),
        };
        let selected = selector.apply(&services);
        let claim = match failed_fetch {
            _ if !selected.served.is_empty() => Claim::Served(&services),
            Some(cause) => return Err(Doubt::Fetch(cause).into()),
            None if selector.has_unknown_tag(&services) => no_service,
            None => Claim::Empty(&services),
        };
        let certainty = certainty(self.snapshot, Area::In(reach), claim)?.and(of_fetches);
        Ok(Found { service, services, certainty, selector, selected })
    }

    fn gather_mirrored(self, datacenter: &'a Datacenter, question: Question<'_>, into: &mut SmallVec<[&'a Judged; 1]>) {
        let Question { scope, wanted, name, .. } = question;
        let namesake = datacenter.service(scope.namespace(), name).map(|service| &**service);
        match wanted {
            _ if !is_mirrorable(scope) => {}
            // The mirror holds the source's own namespace, and this key spells out the real default.
            Wanted::Service if scope.namespace() == DEFAULT_NAMESPACE && tenancy(datacenter, scope) != (None, None) => {
                into.extend(namesake.filter(|service| !self.is_from_authority(service)));
            }
            Wanted::Service => into.extend(namesake),
            Wanted::Connect => {
                let native = namesake.filter(|service| service.has_connect_native);
                let proxies = datacenter.proxies_of(scope.namespace(), name).map(|service| &**service);
                let proxies = proxies.filter(|proxy| native.is_none_or(|native| native.serial != proxy.serial));
                // Consul knows more ways into the mesh than its catalog shows, so its own are fetched.
                into.extend(native.into_iter().chain(proxies).filter(|service| !self.is_from_authority(service)));
            }
            Wanted::Query | Wanted::Ingress | Wanted::Node => {}
        }
    }

    fn is_from_authority(self, judged: &Judged) -> bool {
        let mut parts = judged.service.accounts.iter().filter_map(|account| self.snapshot.part(account.part));
        parts.all(|(_, part)| part.contents.topology.is_authority())
    }

    fn gather_fetched(self, datacenter: &'a Datacenter, question: Question<'_>, into: &mut Gathered<'a>) {
        let Some(demand) = self.demand(datacenter, question.scope, question.wanted, question.name) else { return };
        match self.fetched.get(&demand) {
            None => into.unfetched.push(demand),
            Some(Fetch::Instances { service, certainty }) => {
                into.of_fetches = into.of_fetches.and(*certainty);
                into.services.push(service);
            }
            Some(Fetch::Failed(cause)) => {
                into.of_fetches = into.of_fetches.and(Certainty::STALE_FETCH);
                into.failed_fetch = Some(cause);
            }
            Some(Fetch::Absent | Fetch::Node { .. }) => {}
        }
    }
}

//! Looks up the keys that stand for instances: across datacenters, then by tag, then by zone.

use smallvec::SmallVec;

use super::certainty::{Area, Claim, certainty};
use super::found::Makeup;
use super::joining::{Manner, Side};
use super::outcome::Worth;
use super::selector::{Only, Selector};
use super::tags::wanted_tags;
use super::{
    Asker, Certainty, Datacenter, Doubt, Fetch, Found, Gap, Health, Judged, Miss, Outcome, Reach, View, Zoning,
    is_mirrorable, tenancy,
};
use crate::catalog::{Demand, Text, Wanted};
use crate::key::{DEFAULT_NAMESPACE, Label, Qualifier, Scope};

#[derive(Clone, Copy)]
pub(super) struct Question<'q> {
    pub scope: &'q Scope<'q>,
    pub wanted: Wanted,
    pub name: &'q str,
    pub tags: &'q [Label<'q>],
    /// Only for an instance's own name.
    pub id: Option<&'q str>,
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

impl<'a> View<'a> {
    pub(super) fn instances(self, reach: Reach<'a>, question: Question<'_>) -> Outcome<'a, Found<'a>> {
        let Question { scope, wanted, name, asker, .. } = question;
        let mut here = self.within(reach, question);
        let policy = match &mut here {
            Ok(found) => {
                self.narrow(found, asker.client);
                found.depends_on_zone = found.zoning != Zoning::Off;
                found.policy()
            }
            Err(Gap::Unknown(..)) => self.snapshot.rules.operator_policy(name),
            Err(_) => return here,
        };
        if policy.failover.is_empty()
            || scope.datacenter().is_some()
            || wanted != Wanted::Service
            || !is_mirrorable(scope)
        {
            return here;
        }
        let tally = here.as_ref().map(Found::tally).unwrap_or_default();
        match policy.min_healthy.of(tally.registered) {
            needed if tally.healthy >= needed => here,
            needed => self.fail_over(here, &policy.failover, needed, question),
        }
    }

    /// Adds these datacenters in order, until `needed` healthy instances are found.
    fn fail_over(
        self,
        here: Outcome<'a, Found<'a>>,
        datacenters: &[Text],
        needed: u32,
        question: Question<'_>,
    ) -> Outcome<'a, Found<'a>> {
        let zoning = here.as_ref().map_or(Zoning::Off, |found| found.zoning);
        // The local datacenter may be in the list, as where a whole fleet shares its settings.
        let others = datacenters.iter().filter(|name| !self.snapshot.is_local(Some(name)));
        let elsewhere = others.map(|name| match self.snapshot.datacenter(Some(name)) {
            Some(datacenter) => self.within(Reach::One(datacenter), question),
            None => Err(self.miss(Miss::Datacenter, Area::Everywhere, Claim::Nothing)),
        });

        let (mut with_healthy, mut healthy) = (Vec::new(), 0);
        let mut best_of_rest: Option<Outcome<'a, Found<'a>>> = None;
        // The result also rests on what each datacenter that was passed over seemed to lack.
        let mut of_all = Certainty::Sure;
        let mut tried = SmallVec::<[&Judged; 4]>::new();
        for outcome in std::iter::once(here).chain(elsewhere) {
            tried.extend(outcome.iter().flat_map(Found::consulted));
            of_all = of_all.and(match &outcome {
                Ok(Found { certainty, .. }) | Err(Gap::Unknown(_, certainty)) => *certainty,
                Err(_) => Certainty::STALE_FETCH,
            });
            match (Worth::of(&outcome), outcome) {
                (Worth::Final, Ok(found)) => {
                    healthy += found.tally().healthy;
                    with_healthy.push(Side { found, weight: 1 });
                }
                (Worth::Final, Err(Gap::NeedsRelay)) if healthy > 0 => {}
                (Worth::Final, gap) => return gap,
                (worth, outcome) if best_of_rest.as_ref().is_none_or(|best| worth > Worth::of(best)) => {
                    best_of_rest = Some(outcome);
                }
                _ => {}
            }
            if healthy >= needed {
                break;
            }
        }
        let joined = Found::joined(with_healthy, Manner::Spill).map(Ok);
        match joined.or(best_of_rest).unwrap_or(Err(Gap::Unknown(Miss::Service, of_all))) {
            Ok(mut found) => {
                found.note_tried(tried);
                Ok(Found { certainty: of_all, zoning, depends_on_zone: zoning != Zoning::Off, ..found })
            }
            Err(Gap::Unknown(miss, _)) => Err(Gap::Unknown(miss, of_all)),
            Err(gap) => Err(gap),
        }
    }

    pub(super) fn within(self, reach: Reach<'a>, question: Question<'_>) -> Outcome<'a, Found<'a>> {
        let Question { scope, wanted, name, id, asker, .. } = question;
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
        let miss = |miss| match failed_fetch {
            Some(cause) => Err(Doubt::Fetch(cause).into()),
            None => Err(self.miss(miss, Area::In(reach), no_service)),
        };
        let Some(&service) = services.first() else { return miss(Miss::Service) };
        if id.is_some_and(|id| services.iter().all(|service| service.id_index().positions(id).is_empty())) {
            return miss(Miss::Instance);
        }

        let mesh = (wanted == Wanted::Connect).then_some(name);
        let selector = Selector {
            tags: wanted_tags(&services, question.tags, asker.tags),
            // Peers must find a member before it is healthy.
            health: asker.health.or(id.map(|_| Health::Any)),
            only: port.or(mesh).or(id).map(|_| {
                Box::new(Only { port: port.map(Text::from), mesh: mesh.map(Text::from), id: id.map(Text::from) })
            }),
        };
        let selected = selector.apply(&services);
        let claim = match failed_fetch {
            _ if !selected.served.is_empty() => Claim::Served(&services),
            Some(cause) => return Err(Doubt::Fetch(cause).into()),
            None if selector.has_unknown_tag(&services) => no_service,
            None => Claim::Empty(&services),
        };
        let certainty = certainty(self.snapshot, Area::In(reach), claim)?.and(of_fetches);
        let makeup = Makeup::Selected { selector, selected };
        let passed_over = Vec::new();
        Ok(Found { service, services, passed_over, certainty, zoning: Zoning::Off, depends_on_zone: false, makeup })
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
                let proxies = proxies.filter(|proxy| native.is_none_or(|native| native.serial() != proxy.serial()));
                // Consul knows more ways into the mesh than its catalog shows, so its own are fetched.
                into.extend(native.into_iter().chain(proxies).filter(|service| !self.is_from_authority(service)));
            }
            Wanted::Query | Wanted::Ingress | Wanted::Node | Wanted::Listing | Wanted::NodeChecks => {}
        }
    }

    fn is_from_authority(self, judged: &Judged) -> bool {
        let mut parts = judged.service.accounts.iter().filter_map(|account| self.snapshot.part(account.part));
        parts.all(|(_, part)| part.contents.topology.is_authority())
    }

    fn gather_fetched(self, datacenter: &'a Datacenter, question: Question<'_>, into: &mut Gathered<'a>) {
        let Some(demand) = self.demand(datacenter, question.scope, question.wanted, question.name) else { return };
        match self.fetch_of(&demand) {
            None => into.unfetched.push(demand),
            Some(Fetch::Instances { service, certainty }) => {
                into.of_fetches = into.of_fetches.and(*certainty);
                into.services.push(service);
            }
            Some(Fetch::Failed(cause)) => {
                into.of_fetches = into.of_fetches.and(Certainty::STALE_FETCH);
                into.failed_fetch = Some(cause);
            }
            Some(Fetch::Absent | Fetch::Node { .. } | Fetch::Listing { .. }) => {}
        }
    }
}

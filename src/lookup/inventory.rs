//! Every node and instance of a datacenter, with no policy applied, for the routes of Consul's API
//! that go across services.

use std::sync::Arc;

use super::certainty::{Area, Claim, certainty};
use super::{Certainty, Datacenter, Doubt, Fetch, Found, Gap, Judged, Miss, Outcome, Reach, View};
use crate::catalog::{Coverage, Demand, Extent, Instance, Listing, Node, Supplies, Text, Wanted};
use crate::key::{DEFAULT_NAMESPACE, Qualifier, Scope};

pub struct Inventory<'a> {
    view: View<'a>,
    reach: Reach<'a>,
    namespace: Text,
    /// Of the datacenters that are not mirrored.
    listings: Vec<Placed<'a, &'a Listing>>,
    pub certainty: Certainty,
}

#[derive(Clone, Copy)]
pub struct Placed<'a, T> {
    pub datacenter: &'a Datacenter,
    pub item: T,
}

/// An instance in an inventory.
#[derive(Clone, Copy)]
pub struct Stocked<'a> {
    pub datacenter: &'a Datacenter,
    pub instance: &'a Arc<Instance>,
    /// Whether no registry but Consul knows its service.
    pub is_consuls: bool,
}

impl<'a> View<'a> {
    /// What must be fetched for a listing, or for the checks of nodes.
    pub fn demands_for(self, scope: &Scope<'_>, wanted: Wanted) -> Vec<Demand> {
        let datacenters = self.reach(scope).into_iter().flat_map(|reach| reach.datacenters(self.snapshot));
        datacenters.filter_map(|datacenter| demand(datacenter, wanted)).collect()
    }

    pub fn inventory(self, scope: &Scope<'_>) -> Outcome<'a, Inventory<'a>> {
        let reach = self.reach(scope).ok_or_else(|| self.miss(Miss::Datacenter, Area::Everywhere, Claim::Nothing))?;
        if !self.can_list(reach, scope) {
            return Err(Gap::NotListable);
        }
        let mut certainty = certainty(self.snapshot, Area::In(reach), Claim::Listed)?;
        let mut listings = Vec::new();
        for datacenter in reach.datacenters(self.snapshot) {
            if let Some(demand) = demand(datacenter, Wanted::Listing) {
                let (listing, of_fetch) = self.fetched_listing(demand)?;
                listings.push(Placed { datacenter, item: listing });
                certainty = certainty.and(of_fetch);
            }
        }
        Ok(Inventory { view: self, reach, namespace: scope.namespace().into(), listings, certainty })
    }

    /// For a reader that has narrowed what was `found` down to nothing by tests of its own.
    pub fn confirm_none_of(self, scope: &Scope<'_>, found: &Found<'_>) -> Result<Certainty, Doubt<'a>> {
        let area = self.reach(scope).map_or(Area::Everywhere, Area::In);
        Ok(certainty(self.snapshot, area, Claim::Empty(&found.services))?.and(found.certainty))
    }

    /// Consul's other namespaces, its partitions and its peers are fetched by name only.
    fn can_list(self, reach: Reach<'a>, scope: &Scope<'_>) -> bool {
        let qualifiers = [Qualifier::Peer, Qualifier::SamenessGroup, Qualifier::Partition];
        let lacks_namespace = |datacenter: &Datacenter| {
            datacenter.supplies() == Supplies::Namespaces && !datacenter.has_namespace(scope.namespace())
        };
        qualifiers.into_iter().all(|qualifier| scope.get(qualifier).is_none())
            && !reach.datacenters(self.snapshot).any(lacks_namespace)
    }

    fn fetched_listing(self, demand: Demand) -> Outcome<'a, (&'a Listing, Certainty)> {
        match self.fetched.get(&demand) {
            None => Err(Gap::NeedsFetch(vec![demand])),
            Some(Fetch::Listing { listing, certainty }) => Ok((listing, *certainty)),
            Some(Fetch::Failed(cause)) => Err(Doubt::Fetch(cause).into()),
            Some(_) => Err(Doubt::Fetch("the source cannot list this datacenter").into()),
        }
    }

    fn is_consuls(self, judged: &Judged) -> bool {
        let mut parts = judged.service.accounts.iter().filter_map(|account| self.snapshot.part(account.part));
        parts.all(|(source, part)| match part.name.extent {
            Extent::Service(_) => source.main().contents.topology.is_authority(),
            _ => part.contents.topology.is_authority(),
        })
    }
}

impl<'a> Inventory<'a> {
    /// In no order.
    pub fn instances(&self) -> impl Iterator<Item = Stocked<'a>> {
        let mirrored = self.reach.datacenters(self.view.snapshot).flat_map(move |datacenter| {
            datacenter.services(&self.namespace).flat_map(move |judged| {
                let is_consuls = self.view.is_consuls(judged);
                judged.unyielding().map(move |endpoint| Stocked {
                    datacenter,
                    instance: &endpoint.instance,
                    is_consuls,
                })
            })
        });
        let listings = self.listings.iter().filter(|_| self.namespace == DEFAULT_NAMESPACE);
        mirrored.chain(listings.flat_map(|&Placed { datacenter, item }| {
            item.instances.iter().map(move |instance| Stocked { datacenter, instance, is_consuls: true })
        }))
    }

    /// The nodes that a source lists, in no order. An instance may run on one that none does.
    pub fn listed_nodes(&self) -> impl Iterator<Item = Placed<'a, &'a Arc<Node>>> {
        let snapshot = self.view.snapshot;
        let mirrored = snapshot.node_ids().filter_map(move |id| {
            let datacenter = self.reach.datacenters(snapshot).find(|datacenter| datacenter.name == id.datacenter)?;
            Some(Placed { datacenter, item: snapshot.listed_node(&id)?.2 })
        });
        let of_listing = |&Placed { datacenter, item }: &Placed<'a, &'a Listing>| {
            item.nodes.iter().map(move |item| Placed { datacenter, item })
        };
        self.listings.iter().flat_map(of_listing).chain(mirrored)
    }

    /// Consul's nodes with their checks. A mirror learns of those through instances only, so this
    /// is where the checks of a node that runs no service come from.
    pub fn checked_nodes(&self) -> Outcome<'a, Vec<Placed<'a, &'a Arc<Node>>>> {
        let mut nodes = Vec::new();
        for datacenter in self.reach.datacenters(self.view.snapshot) {
            if let Some(demand) = demand(datacenter, Wanted::NodeChecks) {
                let (listing, _) = self.view.fetched_listing(demand)?;
                nodes.extend(listing.nodes.iter().map(|item| Placed { datacenter, item }));
            }
        }
        Ok(nodes)
    }

    /// That of a reply which also shows [`Self::checked_nodes`], or would if they could be read.
    pub fn certainty_of_checks(&self) -> Certainty {
        let demands = self.reach.datacenters(self.view.snapshot).filter_map(|one| demand(one, Wanted::NodeChecks));
        let of_fetch =
            |demand| self.view.fetched_listing(demand).map_or(Certainty::STALE_FETCH, |(_, of_fetch)| of_fetch);
        demands.map(of_fetch).fold(self.certainty, Certainty::and)
    }

    /// Fails unless a search of it that found nothing can be believed.
    pub fn confirm_nothing(&self) -> Result<Certainty, Doubt<'a>> {
        certainty(self.view.snapshot, Area::In(self.reach), Claim::Nothing)
    }
}

/// `None` if the mirror holds all of it.
fn demand(datacenter: &Datacenter, wanted: Wanted) -> Option<Demand> {
    let is_fetched =
        datacenter.coverage == Coverage::OnDemand || (wanted == Wanted::NodeChecks && datacenter.has_authority);
    is_fetched.then(|| Demand {
        wanted,
        name: Text::default(),
        datacenter: datacenter.name.clone().filter(|_| !datacenter.is_local),
        namespace: None,
        partition: None,
        peer: None,
    })
}

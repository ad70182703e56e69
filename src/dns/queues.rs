//! The bounds on queries that wait. Upstreams and registries have a queue each, and within it every
//! forward route and every datacenter has a share, so that a dead one cannot crowd out the others.

use super::answer::{Destination, Pending};
use crate::catalog::Text;
use crate::net::shares::{Permit, Shares};

/// One route or datacenter can hold half of these.
const PLACES: usize = 8192;

pub struct Queues {
    upstreams: Shares<Awaited>,
    registries: Shares<Awaited>,
}

/// Who a query waits for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Awaited {
    Upstream(Destination),
    /// `None` is the source's own.
    Datacenter(Option<Text>),
    /// All of them together, since a client can make up their names.
    Peers,
}

impl Default for Queues {
    fn default() -> Self {
        Self { upstreams: Shares::new(PLACES), registries: Shares::new(PLACES) }
    }
}

impl Queues {
    /// `None` if too many queries wait for the same route or datacenter.
    pub fn admit(&self, pending: &Pending) -> Option<Permit<Awaited>> {
        match pending {
            Pending::Upstream(question) => self.upstreams.take(Awaited::Upstream(question.destination)),
            Pending::Fetch(demands) => self.registries.take(match demands.first() {
                Some(demand) if demand.peer.is_some() => Awaited::Peers,
                first => Awaited::Datacenter(first.and_then(|demand| demand.datacenter.clone())),
            }),
        }
    }
}

#[test]
fn a_dead_datacenter_leaves_room_for_the_others() {
    use crate::catalog::{Demand, Wanted};

    let fetch = |datacenter: &str| {
        let (wanted, name, datacenter) = (Wanted::Service, "web".into(), Some(datacenter.into()));
        Pending::Fetch(vec![Demand { wanted, name, datacenter, namespace: None, partition: None, peer: None }])
    };
    let queues = Queues::default();
    let stuck = Vec::from_iter(std::iter::from_fn(|| queues.admit(&fetch("dead"))));
    assert_eq!(stuck.len(), 4096);
    assert!(queues.admit(&fetch("dc2")).is_some());
}

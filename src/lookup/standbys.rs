//! What a client that keeps its own table of instances needs beyond one answer.

use super::certainty::{Area, Claim, certainty};
use super::{Asker, Found, Gap, Hit, Outcome, Reach, View};
use crate::catalog::Coverage;
use crate::key::{DEFAULT_NAMESPACE, Key, Qualifier, Scope};

impl<'a> View<'a> {
    /// What `key` gives in each of its failover datacenters, in order. Those that are fetched on
    /// demand are left out, so that a slow datacenter cannot hold up a change in the local one.
    pub fn standbys(self, key: &Key<'_>, found: &Found<'_>, asker: Asker<'_>) -> Vec<Found<'a>> {
        if key.scope.datacenter().is_some() || self.snapshot.rules.aliases.find(key).is_some() {
            return Vec::new();
        }
        let in_datacenter = |name: &str| {
            let scope = key.scope.clone().with(Qualifier::Datacenter, name.to_ascii_lowercase());
            match View::new(self.snapshot).lookup_unaliased(&Key { scope, ..key.clone() }, asker) {
                Ok(Hit::Instances(found)) if found.tally().healthy > 0 => Some(found),
                _ => None,
            }
        };
        found.policy().failover.iter().filter_map(|name| in_datacenter(name)).collect()
    }

    /// The DNS name of each local service, and whether one that is not among them is surely absent.
    pub fn local_service_names(self) -> Outcome<'a, (Vec<String>, bool)> {
        let local = &self.snapshot.local;
        let can_claim = |claim| certainty(self.snapshot, Area::In(Reach::One(local)), claim);
        can_claim(Claim::Listed)?;
        let domain = self.snapshot.rules.domains.first().filter(|_| local.coverage != Coverage::OnDemand);
        let domain = domain.ok_or(Gap::NotListable)?;
        let services = local.services(DEFAULT_NAMESPACE).map(|judged| &judged.service.id.name);
        let names = services.filter_map(|name| Key::service(Scope::default(), name).name(domain));
        Ok((names.collect(), can_claim(Claim::Nothing).is_ok()))
    }
}

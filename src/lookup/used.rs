//! Which services a question counts as use of.

use smallvec::SmallVec;

use super::{Gap, Hit, Judged, Outcome, View};
use crate::key::Key;

pub type Used<'a> = SmallVec<[&'a Judged; 1]>;

impl<'a> View<'a> {
    /// `outcome` is that of looking up `key`. A client that cannot be answered depends on its service all the same.
    pub fn used_by(self, key: &Key<'_>, outcome: &Outcome<'a>) -> Used<'a> {
        match outcome {
            Ok(Hit::Instances(found)) => found.consulted().collect(),
            Err(Gap::CannotTell(_)) => match self.snapshot.rules.aliases.find(key) {
                Some(alias) => alias.keys().flat_map(|(_, key)| self.named_by(&key)).collect(),
                None => self.named_by(key),
            },
            _ => Used::new(),
        }
    }

    fn named_by(self, key: &Key<'_>) -> Used<'a> {
        let Some((reach, name)) = self.reach(&key.scope).zip(key.service_name()) else { return Used::new() };
        let services = reach.datacenters(self.snapshot).filter_map(|one| one.service(key.scope.namespace(), name));
        services.map(|service| &**service).collect()
    }
}

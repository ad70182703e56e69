//! Moves each service that cannot be read into a part of its own, so that it alone is stale. The
//! source goes on describing everything as if it were in the main part.

use std::sync::Arc;

use foldhash::HashMap;

use super::Fault;
use crate::catalog::{Contents, Extent, PartName, Registration, Saved, ServiceId, Update};

/// Why each service that is set aside cannot be read.
pub type Unreadable = HashMap<ServiceId, Fault>;

#[derive(Default)]
pub struct ServiceParts(HashMap<ServiceId, Filling>);

/// Where a part's data comes from.
#[derive(Clone, Copy, PartialEq)]
enum Filling {
    /// It has what it had before a restart, which may be nothing.
    Held,
    Source,
}

impl ServiceParts {
    pub fn new(held: &[Saved]) -> Self {
        let services = held.iter().filter_map(|saved| match &saved.part.extent {
            Extent::Service(id) => Some((id.clone(), Filling::Held)),
            _ => None,
        });
        Self(services.collect())
    }

    /// `updates` must mention each service that has entered or left `unreadable`, or hold a reset.
    pub fn route(&mut self, updates: Vec<Update>, unreadable: &Unreadable) -> Vec<Update> {
        let mut routed = Vec::with_capacity(updates.len());
        for update in updates {
            match update {
                Update::Reset(contents) => {
                    routed.push(Update::Reset(contents.clone()));
                    let recovered = self.0.keys().filter(|id| !unreadable.contains_key(id));
                    for id in recovered.chain(unreadable.keys()).cloned().collect::<Vec<_>>() {
                        let registration = contents.services.get(&id).cloned();
                        self.place(id, registration, unreadable, &mut routed);
                    }
                }
                Update::Upsert(id, registration) => self.place(id, Some(registration), unreadable, &mut routed),
                Update::Remove(id) => self.place(id, None, unreadable, &mut routed),
                other => routed.push(other),
            }
        }
        routed
    }

    fn place(
        &mut self,
        id: ServiceId,
        registration: Option<Arc<Registration>>,
        unreadable: &Unreadable,
        routed: &mut Vec<Update>,
    ) {
        let part = |id: &ServiceId| PartName::own(Extent::Service(id.clone()));
        let Some(fault) = unreadable.get(&id) else {
            routed.extend(self.0.remove(&id).map(|_| Update::DropPart(part(&id))));
            routed.push(match registration {
                Some(registration) => Update::Upsert(id, registration),
                None => Update::Remove(id),
            });
            return;
        };
        let filling = self.0.entry(id.clone()).or_insert(Filling::Held);
        let data = match (registration, *filling) {
            // Another reset would make the part seem younger than it is.
            (Some(registration), Filling::Source) => Some(Update::Upsert(id.clone(), registration)),
            (Some(registration), Filling::Held) => {
                *filling = Filling::Source;
                let services = [(id.clone(), registration)].into_iter().collect();
                Some(Update::Reset(Contents { services, ..Contents::default() }))
            }
            (None, Filling::Source) => Some(Update::Remove(id.clone())),
            (None, Filling::Held) => None,
        };
        routed.push(Update::InPart(part(&id), data.into_iter().chain([Update::Fault(fault.to_string())]).collect()));
        routed.push(Update::Remove(id));
    }
}

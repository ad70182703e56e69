//! The health of services that have no watch that can be trusted, from the lists of failing checks.
//!
//! A check that enters a list is applied as it stands. One that leaves may have recovered, or may
//! have been deregistered along with its instance, so its service is read again. A check that
//! matches no instance stays in its list, and is applied as soon as a read brings the instance.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tokio::time::Instant;

use super::services::Services;
use super::{Checks, Instances};
use crate::catalog::{Check, Instance, Status, Text, fold};
use crate::source::consul::wire::{self, WireCheck};

/// The checks with one status, by lower-cased node name.
#[derive(Default)]
pub struct FailingList(HashMap<Text, Vec<FailingCheck>>);

#[derive(PartialEq)]
struct FailingCheck {
    check: Check,
    /// As the check spells it.
    node: Text,
    /// Both are empty for a check on the node itself.
    service_id: Text,
    service: Text,
    modify_index: u64,
}

#[derive(Default)]
pub struct Failing {
    /// With the time that each arrived.
    lists: BTreeMap<Checks, (FailingList, Instant)>,
    /// Services whose checks disagree with the lists. A check can come and go between two lists, so
    /// their difference would not show it.
    unexplained: HashSet<Text>,
}

pub struct Applied {
    /// A list that is later than the service's last read disagrees with it.
    pub needs_read: bool,
}

impl<'a> FromIterator<WireCheck<'a>> for FailingList {
    fn from_iter<I: IntoIterator<Item = WireCheck<'a>>>(checks: I) -> Self {
        let mut list = Self::default();
        for given in checks {
            list.0.entry(wire::key(&given.node)).or_default().push(FailingCheck {
                check: given.to_check(),
                service: fold(&given.service_name),
                node: given.node,
                service_id: given.service_id,
                modify_index: given.modify_index,
            });
        }
        list
    }
}

impl FailingList {
    /// The checks that count for this instance. `node` is its node's lower-cased name.
    fn of<'a>(&'a self, node: &str, instance: &'a Instance) -> impl Iterator<Item = &'a FailingCheck> {
        let counts = |failing: &&FailingCheck| {
            failing.service_id.is_empty() || wire::is_same_id(&failing.service_id, &instance.id)
        };
        self.0.get(node).into_iter().flatten().filter(counts)
    }

    /// Adds the services that are affected by the checks which `other` lacks.
    fn affected(&self, other: &Self, services: &Services, affected: &mut HashSet<Text>) {
        for (node, checks) in &self.0 {
            let others = other.0.get(node).map_or(&[][..], Vec::as_slice);
            for failing in checks.iter().filter(|failing| !others.contains(failing)) {
                // A check keeps the name that its instance had when the check was registered.
                if services.has_instance(&failing.service, &failing.node, &failing.service_id) {
                    affected.insert(failing.service.clone());
                } else {
                    affected.extend(services.on_node(node).cloned());
                }
            }
        }
    }
}

impl Failing {
    /// Gives the services to call [`Self::apply`] for.
    pub fn replace(&mut self, checks: Checks, list: FailingList, services: &Services, now: Instant) -> HashSet<Text> {
        let mut affected = std::mem::take(&mut self.unexplained);
        let old = self.lists.remove(&checks).map(|(old, _)| old).unwrap_or_else(|| {
            // With no earlier list to compare, any failing instance may have recovered since it was read.
            let is_failing = |instance: &Arc<Instance>| instance.status() != Status::Passing;
            let failing = services.iter().filter(|(_, held)| held.instances.iter().any(is_failing));
            affected.extend(failing.map(|(name, _)| name.clone()));
            FailingList::default()
        });
        list.affected(&old, services, &mut affected);
        old.affected(&list, services, &mut affected);
        self.lists.insert(checks, (list, now));
        affected
    }

    pub fn is_in_use(&self) -> bool {
        !self.lists.is_empty()
    }

    pub fn retain(&mut self, is_watched: impl Fn(Checks) -> bool) {
        self.lists.retain(|checks, _| is_watched(*checks));
    }

    /// Applies the listed checks that are newer than the service's last read.
    pub fn apply(&mut self, name: &Text, services: &mut Services) -> Applied {
        let mut needs_read = false;
        let Some(stamp) = services.stamp(name).filter(|_| self.is_in_use()) else { return Applied { needs_read } };
        let held = services.instances(name);
        let mut patched: Option<Instances> = None;
        for (position, instance) in held.iter().enumerate() {
            let node = wire::key(&instance.node.name);
            // When each list arrived that disagrees with the instance, in a way that only a read can settle.
            let mut disagreements: Vec<Option<Instant>> = Vec::new();
            for check in instance.all_checks().filter(|check| check.status != Status::Passing) {
                let lists =
                    || self.lists.iter().filter(|(checks, _)| checks.status == check.status).map(|(_, list)| list);
                if !lists().any(|(list, _)| list.of(&node, instance).any(|failing| failing.check.id == check.id)) {
                    disagreements.push(lists().map(|(_, arrived)| *arrived).max());
                }
            }
            let mut newer: Vec<&FailingCheck> = Vec::new();
            for (list, arrived) in self.lists.values() {
                for failing in list.of(&node, instance) {
                    if failing.modify_index > stamp.index {
                        newer.push(failing);
                    } else if !failing.is_shown_by(instance) {
                        // Either the list is old or the index misleads, as it does after a restore.
                        disagreements.push(Some(*arrived));
                    }
                }
            }
            if !disagreements.is_empty() {
                self.unexplained.insert(name.clone());
                needs_read |= disagreements.iter().flatten().any(|arrived| *arrived > stamp.asked);
            }
            if newer.iter().any(|failing| !failing.is_shown_by(instance))
                && let Some(copy) = patched.get_or_insert_with(|| held.to_vec()).get_mut(position)
            {
                // A check can be in both lists for a moment, and its latest status must win.
                newer.sort_by_key(|failing| failing.modify_index);
                newer.iter().for_each(|failing| failing.apply_to(Arc::make_mut(copy)));
            }
        }
        if let Some(patched) = patched {
            services.set(name, patched);
        }
        Applied { needs_read }
    }
}

impl FailingCheck {
    fn is_shown_by(&self, instance: &Instance) -> bool {
        instance.all_checks().any(|check| *check == self.check)
    }

    fn apply_to(&self, instance: &mut Instance) {
        let checks = if self.service_id.is_empty() {
            &mut Arc::make_mut(&mut instance.node).checks
        } else {
            &mut instance.checks
        };
        let mut all = Vec::from_iter(checks.iter().filter(|check| check.id != self.check.id).chain([&self.check]));
        all.sort_by_key(|check| &check.id);
        *checks = all.into_iter().cloned().collect();
    }
}

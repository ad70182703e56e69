//! The health of services that have no watch of their own, from the lists of failing checks.
//!
//! A check that enters a list is applied as it stands. One that leaves may have recovered, or may
//! have been deregistered along with its instance, so its service is read again.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tokio::time::Instant;

use super::Instances;
use super::services::Services;
use crate::catalog::{Check, Instance, Status, Text, fold};
use crate::source::consul::wire::WireCheck;

/// Consul indexes checks by status, whereas a filter would have it scan them all on every change.
pub const STATUSES: [Status; 2] = [Status::Warning, Status::Critical];

/// The checks with one status, by lower-cased node name.
#[derive(Default)]
pub struct FailingList(HashMap<Text, Vec<FailingCheck>>);

#[derive(PartialEq)]
struct FailingCheck {
    check: Check,
    /// Both are empty for a check on the node itself.
    service_id: Text,
    service: Text,
    modify_index: u64,
}

#[derive(Default)]
pub struct Failing {
    /// With the time that each arrived.
    lists: BTreeMap<Status, (FailingList, Instant)>,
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
            list.0.entry(fold(&given.node)).or_default().push(FailingCheck {
                check: given.to_check(),
                service: fold(&given.service_name),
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
            failing.service_id.is_empty() || failing.service_id.eq_ignore_ascii_case(&instance.id)
        };
        self.0.get(node).into_iter().flatten().filter(counts)
    }

    /// Adds the services that are affected by the checks which `other` lacks.
    fn affected(&self, other: &Self, services: &Services, affected: &mut HashSet<Text>) {
        for (node, checks) in &self.0 {
            let others = other.0.get(node).map_or(&[][..], Vec::as_slice);
            for failing in checks.iter().filter(|failing| !others.contains(failing)) {
                if failing.service.is_empty() {
                    affected.extend(services.on_node(node).iter().cloned());
                } else {
                    affected.insert(failing.service.clone());
                }
            }
        }
    }
}

impl Failing {
    /// Gives the services to call [`Self::apply`] for.
    pub fn replace(&mut self, status: Status, list: FailingList, services: &Services, now: Instant) -> HashSet<Text> {
        let old = self.lists.remove(&status).map(|(old, _)| old).unwrap_or_default();
        let mut affected = std::mem::take(&mut self.unexplained);
        list.affected(&old, services, &mut affected);
        old.affected(&list, services, &mut affected);
        self.lists.insert(status, (list, now));
        affected
    }

    pub fn retain(&mut self, is_watched: impl Fn(Status) -> bool) {
        self.lists.retain(|status, _| is_watched(*status));
    }

    /// Applies the listed checks that are newer than the service's last read.
    pub fn apply(&mut self, name: &Text, services: &mut Services) -> Applied {
        let mut needs_read = false;
        let Some(stamp) = services.stamp(name) else { return Applied { needs_read } };
        let held = services.instances(name);
        let mut patched: Option<Instances> = None;
        for (position, instance) in held.iter().enumerate() {
            let node = fold(&instance.node.name);
            for check in instance.all_checks().filter(|check| check.status != Status::Passing) {
                let list = self.lists.get(&check.status);
                let is_listed =
                    list.is_some_and(|(list, _)| list.of(&node, instance).any(|failing| failing.check.id == check.id));
                if !is_listed {
                    self.unexplained.insert(name.clone());
                    needs_read |= list.is_some_and(|(_, arrived)| *arrived > stamp.asked);
                }
            }

            let listed = self.lists.values().flat_map(|(list, _)| list.of(&node, instance));
            let mut newer: Vec<&FailingCheck> = listed.filter(|failing| failing.modify_index > stamp.index).collect();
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
        *checks = checks.iter().filter(|check| check.id != self.check.id).chain([&self.check]).cloned().collect();
        checks.sort_by(|a, b| a.id.cmp(&b.id));
    }
}

//! The health of services that have no watch of their own, from the lists of failing checks.
//!
//! A check that enters a list is applied as it stands. One that leaves may have recovered, or may
//! have been deregistered along with its instance, so its service is read again.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tokio::time::Instant;

use super::model::{Instances, Model};
use crate::catalog::{Check, Instance, Status, Text, fold};
use crate::source::Context;
use crate::source::consul::wire::{self, WireCheck};

/// Consul indexes checks by status, whereas a filter would have it scan them all on every change.
pub const STATUSES: [Status; 2] = [Status::Warning, Status::Critical];

/// The checks with one status, by lower-cased node name.
#[derive(Default)]
pub struct List(HashMap<Text, Vec<Listed>>);

#[derive(PartialEq)]
struct Listed {
    check: Check,
    /// Both are empty for a check on the node itself.
    service_id: Text,
    service: Text,
    modify_index: u64,
}

#[derive(Default)]
pub struct Failing {
    /// With the time that each arrived.
    lists: BTreeMap<Status, (List, Instant)>,
    /// Services with a failing check that no list has. It can come and go between two lists, so
    /// their difference would not show it.
    unexplained: HashSet<Text>,
}

impl<'a> FromIterator<WireCheck<'a>> for List {
    fn from_iter<I: IntoIterator<Item = WireCheck<'a>>>(checks: I) -> Self {
        let mut list = Self::default();
        for given in checks {
            list.0.entry(fold(&given.node)).or_default().push(Listed {
                check: given.to_check(),
                service: fold(&given.service_name),
                service_id: given.service_id,
                modify_index: given.modify_index,
            });
        }
        list
    }
}

impl List {
    pub fn parse(body: &[u8], context: &Context) -> serde_json::Result<Self> {
        Ok(wire::list::<WireCheck>(body, context)?.collect())
    }

    fn on(&self, node: &str) -> &[Listed] {
        self.0.get(node).map_or(&[], Vec::as_slice)
    }

    /// Adds the services that are affected by the checks which `other` lacks.
    fn affected(&self, other: &Self, model: &Model, services: &mut HashSet<Text>) {
        for (node, checks) in &self.0 {
            for listed in checks.iter().filter(|listed| !other.on(node).contains(listed)) {
                if listed.service.is_empty() {
                    services.extend(model.services_on(node).iter().cloned());
                } else {
                    services.insert(listed.service.clone());
                }
            }
        }
    }
}

impl Failing {
    /// Returns the services to reconcile.
    pub fn replace(&mut self, status: Status, list: List, model: &Model) -> HashSet<Text> {
        let old = self.lists.remove(&status).map(|(old, _)| old).unwrap_or_default();
        let mut services = std::mem::take(&mut self.unexplained);
        list.affected(&old, model, &mut services);
        old.affected(&list, model, &mut services);
        self.lists.insert(status, (list, Instant::now()));
        services
    }

    pub fn clear(&mut self, status: Status) {
        self.lists.remove(&status);
    }

    /// Applies the listed checks that are newer than the service's last read. Returns whether the
    /// service must be read again.
    pub fn reconcile(&mut self, name: &Text, model: &mut Model) -> bool {
        let Some(stamp) = model.stamp(name) else { return false };
        let mut is_outdated = false;
        let mut patched: Option<Instances> = None;
        let held = model.instances(name);
        for (position, instance) in held.iter().enumerate() {
            let node = fold(&instance.node.name);
            let applies =
                |listed: &&Listed| listed.service_id.is_empty() || listed.service_id.eq_ignore_ascii_case(&instance.id);
            for check in instance.all_checks().filter(|check| check.status != Status::Passing) {
                let list = self.lists.get(&check.status);
                if !list.is_some_and(|(list, _)| {
                    list.on(&node).iter().filter(applies).any(|listed| listed.check.id == check.id)
                }) {
                    self.unexplained.insert(name.clone());
                    is_outdated |= list.is_some_and(|(_, arrived)| *arrived > stamp.asked);
                }
            }

            let listed = self.lists.values().flat_map(|(list, _)| list.on(&node)).filter(applies);
            let mut newer: Vec<&Listed> = listed.filter(|listed| listed.modify_index > stamp.index).collect();
            newer.sort_by_key(|listed| listed.modify_index);
            if newer.iter().any(|listed| instance.all_checks().all(|check| *check != listed.check))
                && let Some(slot) = patched.get_or_insert_with(|| held.to_vec()).get_mut(position)
            {
                newer.iter().for_each(|listed| listed.apply(Arc::make_mut(slot)));
            }
        }
        if let Some(patched) = patched {
            model.set(name, patched);
        }
        is_outdated
    }
}

impl Listed {
    fn apply(&self, instance: &mut Instance) {
        let checks = if self.service_id.is_empty() {
            &mut Arc::make_mut(&mut instance.node).checks
        } else {
            &mut instance.checks
        };
        *checks = checks.iter().filter(|check| check.id != self.check.id).chain([&self.check]).cloned().collect();
        checks.sort_by(|a, b| a.id.cmp(&b.id));
    }
}

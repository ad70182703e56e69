//! What the catalog holds of this source, and the updates that bring it up to date.
//!
//! The main part has the definitions of the sound files. Each broken file has a stale part with
//! its last good ones, whose checks go on. An instance moves between the two in one step.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;

use super::check::{Results, Trial};
use super::faults::Faults;
use super::plan::{Changes, Plan};
use crate::catalog::{Contents, Extent, Instance, NodeId, PartName, Registration, Saved, ServiceId, Topology, Update};

const MAX_UNKNOWN_SERVICES: usize = 50;

pub struct Published {
    phase: Phase,
    /// The main part, and those of files.
    parts: BTreeMap<PartName, Part>,
    /// The parts with no data, which turn misses into failures while results are awaited.
    gaps: BTreeMap<PartName, Option<String>>,
    /// What the next step must look at. All the rest is as it should be.
    due_services: HashSet<ServiceId>,
    due_nodes: HashSet<NodeId>,
    /// The services with an instance that still lacks a result.
    awaited: BTreeSet<ServiceId>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// The catalog has nothing of this source.
    Empty,
    /// The catalog has data from an earlier run, which does not count as current until every check has a result.
    Inherited,
    /// Some checks have had no result since the start.
    Starting,
    Current,
}

#[derive(Default)]
struct Part {
    contents: Contents,
    fault: Option<String>,
}

/// The updates of one step, by part.
type Steps = BTreeMap<PartName, Vec<Update>>;

impl Published {
    /// Takes over what the catalog holds from an earlier run.
    pub fn adopt(held: Vec<Saved>) -> (Self, Vec<Update>) {
        let (parts, gaps, due_services, due_nodes, awaited) = Default::default();
        let mut published = Self { phase: Phase::Empty, parts, gaps, due_services, due_nodes, awaited };
        let mut updates = Vec::new();
        for Saved { part: name, mut contents, age, has_synced } in held {
            if !has_synced {
                published.gaps.extend((name != PartName::MAIN).then_some((name, None)));
                continue;
            }
            if name == PartName::MAIN {
                published.phase = Phase::Inherited;
            } else {
                // Nodes are in the main part, which will keep only those of the files that can be read.
                for (id, registration) in &contents.services.clone() {
                    for instance in &registration.instances {
                        contents.add_node(id.datacenter.as_deref(), Arc::clone(&instance.node));
                    }
                }
                updates.push(Update::InPart(name.clone(), vec![Update::Restore(contents.clone(), age)]));
            }
            published.parts.insert(name, Part { contents, fault: None });
        }
        published.note_everything(&Plan::default());
        (published, updates)
    }

    pub fn note_plan(&mut self, changes: &Changes) {
        self.due_services.extend(changes.services.iter().cloned());
        self.due_nodes.extend(changes.nodes.iter().cloned());
    }

    pub fn note_result(&mut self, plan: &Plan, trial: &Trial) {
        self.due_services.extend(plan.services_that_need(trial));
    }

    /// A file's instances move to another part when it breaks or is mended.
    pub fn note_faults(&mut self, plan: &Plan, before: &Faults, now: &Faults) {
        if before.saved == now.saved {
            self.due_services.extend(plan.services_in(|file| before.part_of(file) != now.part_of(file)));
        } else {
            self.note_everything(plan);
        }
    }

    pub fn note_everything(&mut self, plan: &Plan) {
        let held = || self.parts.values().map(|part| &part.contents);
        self.due_services.extend(held().flat_map(|held| held.services.keys()).chain(plan.services.keys()).cloned());
        self.due_nodes.extend(held().flat_map(|held| held.nodes.keys()).chain(plan.nodes.keys()).cloned());
    }

    /// `shortage` says why some checks cannot run at all.
    pub fn advance(&mut self, plan: &Plan, faults: &Faults, results: &Results, shortage: Option<&str>) -> Vec<Update> {
        let mut steps = Steps::new();
        if faults.has_lost_everything {
            self.set_faults(faults, &mut steps);
            return flatten(steps);
        }
        if self.phase == Phase::Empty {
            if !plan.services.is_empty() && !plan.services.values().flatten().any(|one| one.with(results).is_some()) {
                return Vec::new();
            }
            self.phase = Phase::Starting;
            self.parts.insert(PartName::MAIN, Part::default());
            steps.insert(PartName::MAIN, vec![Update::Reset(Contents::default())]);
        }
        for name in faults.parts.keys() {
            if !self.parts.contains_key(name) {
                self.parts.insert(name.clone(), Part::default());
                steps.insert(name.clone(), vec![Update::Restore(Contents::default(), Duration::ZERO)]);
            }
        }

        for id in std::mem::take(&mut self.due_services) {
            match self.advance_service(&id, plan, faults, results, &mut steps) {
                true => self.awaited.remove(&id),
                false => self.awaited.insert(id),
            };
        }
        self.advance_main(plan, faults, &mut steps);
        if self.awaited.is_empty() {
            if self.phase == Phase::Inherited && faults.of_source.is_none() {
                steps.entry(PartName::MAIN).or_default().push(Update::Live);
            }
            self.phase = Phase::Current;
        }
        self.set_faults(faults, &mut steps);

        let mut updates = flatten(steps);
        let is_mended = |name: &PartName| *name != PartName::MAIN && !faults.parts.contains_key(name);
        let emptied = self.parts.extract_if(.., |name, part| is_mended(name) && part.contents.services.is_empty());
        updates.extend(emptied.map(|(name, _)| Update::DropPart(name)));
        updates.extend(self.set_gaps(shortage));
        updates
    }

    /// Returns whether every instance has its results. Until then the service keeps the instances
    /// that it had, beside those that are ready, so that an edit never empties it.
    fn advance_service(
        &mut self,
        id: &ServiceId,
        plan: &Plan,
        faults: &Faults,
        results: &Results,
        steps: &mut Steps,
    ) -> bool {
        let planned = plan.services.get(id).map_or(&[][..], Vec::as_slice);
        let ready = planned.iter().filter_map(|one| Some((faults.part_of(plan.file_of(one)), one.with(results)?)));
        let ready: Vec<(&PartName, Arc<Instance>)> = ready.collect();
        let is_complete = ready.len() == planned.len();
        let replaced: HashSet<_> =
            ready.iter().filter(|_| !is_complete).map(|(_, one)| (&one.node.name, &one.id)).collect();

        for (name, part) in self.parts.iter_mut().filter(|(name, _)| !faults.saved.contains(*name)) {
            let held = part.contents.services.get(id).map_or(&[][..], |held| &held.instances);
            let kept = held.iter().filter(|one| !is_complete && !replaced.contains(&(&one.node.name, &one.id)));
            let own = ready.iter().filter(|(part, _)| *part == name).map(|(_, instance)| instance);
            let instances: Vec<_> = own.chain(kept).cloned().collect();
            if instances != held || (held.is_empty() && part.contents.services.contains_key(id)) {
                steps.entry(name.clone()).or_default().push(part.set_service(id, instances));
            }
        }
        is_complete
    }

    /// The local datacenter and the nodes.
    fn advance_main(&mut self, plan: &Plan, faults: &Faults, steps: &mut Steps) {
        let contents = &mut self.parts.entry(PartName::MAIN).or_default().contents;
        let updates = steps.entry(PartName::MAIN).or_default();
        // The file that named the datacenter may be one that cannot be read.
        let named_before = contents.topology.datacenter.clone().filter(|_| !faults.saved.is_empty());
        let topology = Topology { datacenter: plan.datacenter.clone().or(named_before), ..Topology::default() };
        if *contents.topology != topology {
            contents.topology = Arc::new(topology.clone());
            updates.push(Update::Topology(topology));
        }
        let before = std::mem::replace(&mut contents.nodes, plan.nodes.clone());
        for id in std::mem::take(&mut self.due_nodes) {
            let node = plan.nodes.get(&id);
            updates.extend((before.get(&id) != node).then(|| Update::Node(id, node.cloned())));
        }
    }

    /// A file's part never becomes live again: its instances move to the main part, and it is dropped.
    fn set_faults(&mut self, faults: &Faults, steps: &mut Steps) {
        for (name, part) in &mut self.parts {
            let is_main = *name == PartName::MAIN;
            let fault = if is_main { faults.of_source.as_ref() } else { faults.parts.get(name) };
            let update = match fault {
                _ if fault == part.fault.as_ref() => continue,
                Some(fault) => Update::Fault(fault.clone()),
                None if is_main && self.phase != Phase::Inherited => Update::Live,
                None => continue,
            };
            part.fault = fault.cloned();
            steps.entry(name.clone()).or_default().push(update);
        }
    }

    /// A service that is absent only because it has no results yet must not be NXDOMAIN.
    fn set_gaps(&mut self, shortage: Option<&str>) -> Vec<Update> {
        let missing = PartName::own(Extent::Missing);
        let was_starting = self.phase == Phase::Inherited && self.gaps.contains_key(&missing);
        let mut gaps = BTreeMap::new();
        if self.phase == Phase::Starting || was_starting {
            gaps.insert(missing, None);
        } else if let Some(shortage) = shortage {
            let is_absent = |id: &ServiceId| self.parts.values().all(|part| !part.contents.services.contains_key(id));
            let absent = self.awaited.iter().filter(|id| is_absent(id)).take(MAX_UNKNOWN_SERVICES);
            gaps.extend(absent.map(|id| (PartName::own(Extent::Service(id.clone())), Some(shortage.to_owned()))));
        }

        let before = std::mem::replace(&mut self.gaps, gaps);
        let closed = before.keys().filter(|name| !self.gaps.contains_key(*name)).cloned().map(Update::DropPart);
        let opened = self.gaps.iter().filter(|(name, cause)| before.get(*name) != Some(*cause));
        let open = |(name, cause): (&PartName, &Option<String>)| {
            Update::InPart(name.clone(), cause.iter().cloned().map(Update::Fault).collect())
        };
        closed.chain(opened.map(open)).collect()
    }
}

impl Part {
    fn set_service(&mut self, id: &ServiceId, instances: Vec<Arc<Instance>>) -> Update {
        if instances.is_empty() {
            self.contents.services.remove(id);
            return Update::Remove(id.clone());
        }
        let registration = Arc::new(Registration::from(instances));
        self.contents.services.insert(id.clone(), Arc::clone(&registration));
        Update::Upsert(id.clone(), registration)
    }
}

fn flatten(steps: Steps) -> Vec<Update> {
    let steps = steps.into_iter().filter(|(_, updates)| !updates.is_empty());
    steps.map(|(name, updates)| Update::InPart(name, updates)).collect()
}

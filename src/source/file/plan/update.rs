//! Brings the plan up to date with the documents. The first plan is an update of the empty one.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashSet;

use super::checks::{Gathering, Outside};
use super::index::{FileNumber, Found, Group, Spot};
use super::placement::Placement;
use super::setting::{Setting, node_of};
use super::{Changes, Folder, MAX_WARNINGS, Plan, Planned, Remark, datacenter};
use crate::catalog::{Instance, Node, NodeId, ServiceId, Text};
use crate::source::Host;
use crate::source::file::Surroundings;
use crate::source::file::check::Definition;
use crate::source::file::document::Document;
use crate::source::file::mesh::SIDECAR_SUFFIX;

/// One update in progress.
struct Work<'a> {
    plan: &'a mut Plan,
    changes: Changes,
    /// The definitions that must be planned, each with the rest of its group.
    spots: Vec<Spot>,
    /// The nodes that have gained or lost a definition.
    nodes: HashSet<NodeId>,
    /// The instances that have been taken out of the plan.
    withdrawn: HashSet<Arc<Instance>>,
}

impl Plan {
    pub fn update(&mut self, folders: &[Folder<'_>], host: &Host, surroundings: &Surroundings) -> Changes {
        let mut warnings = Vec::new();
        self.datacenter = datacenter::local(folders, surroundings, &mut warnings);
        let local = self.datacenter.clone().or_else(|| surroundings.datacenter.clone());
        let setting = Setting::new(folders, host, local.clone());
        let outside = Outside::new(folders, &setting.agents, surroundings);

        let (mut gone, changed) = self.compare(folders);
        let checks = || changed.iter().flat_map(|document| &document.checks);
        let (changes, spots, nodes, withdrawn) = Default::default();
        let mut work = Work { plan: self, changes, spots, nodes, withdrawn };
        if setting != work.plan.index.setting || checks().any(may_bear_on_any) {
            gone = work.plan.index.documents().map(|(file, _)| file).collect();
            work.nodes.extend(work.plan.index.setting.described_nodes().chain(setting.described_nodes()));
        }
        work.remove_files(&gone);
        (work.plan.index.setting, work.plan.index.reach) = (Setting::new(folders, host, local), outside.reach);
        work.add_files(folders);
        work.add_subjects(checks().map(|check| &check.service_id).collect());
        work.settle_nodes();
        let changes = work.plan_groups(&outside);

        warnings.extend(self.warnings_of_definitions(&outside));
        warnings.truncate(MAX_WARNINGS);
        self.warnings = warnings;
        changes
    }

    /// The files that are gone, and the documents that are gone or new. An edited file is both.
    fn compare(&self, folders: &[Folder<'_>]) -> (Vec<FileNumber>, Vec<Arc<Document>>) {
        let present = || folders.iter().flatten().copied();
        let mut new: HashSet<_> = present().map(Arc::as_ptr).collect();
        let gone = self.index.documents().filter(|(_, document)| !new.remove(&Arc::as_ptr(document)));
        let (files, mut documents): (Vec<_>, Vec<_>) =
            gone.map(|(file, document)| (file, Arc::clone(document))).unzip();
        documents.extend(present().filter(|document| new.contains(&Arc::as_ptr(document))).cloned());
        (files, documents)
    }
}

/// For a check outside any service: whether its `service_id` is not enough to find all that it bears on.
fn may_bear_on_any(check: &Definition) -> bool {
    check.service_id.is_empty() || check.service_id.ends_with(SIDECAR_SUFFIX) || check.alias().is_some()
}

impl Work<'_> {
    /// Their groups are found first, since a group may fall apart without them.
    fn remove_files(&mut self, files: &[FileNumber]) {
        let index = &self.plan.index;
        let removed = || files.iter().flat_map(|file| index.in_file(*file));
        self.nodes.extend(removed().map(|found| index.node_id(found)));
        let groups = removed().map(|found| index.group_of(found)).collect();
        let spots = self.withdraw(&groups);
        files.iter().for_each(|file| self.plan.index.remove(*file));
        self.spots.extend(spots.into_iter().filter(|spot| self.plan.index.find(*spot).is_some()));
    }

    fn add_files(&mut self, folders: &[Folder<'_>]) {
        for file in self.plan.index.fill(folders) {
            for found in self.plan.index.in_file(file) {
                self.spots.push(found.spot);
                self.nodes.insert(self.plan.index.node_id(found));
            }
        }
    }

    /// Adds the definitions with these IDs, for which a check has come or gone.
    fn add_subjects(&mut self, ids: HashSet<&Text>) {
        self.spots.extend(ids.into_iter().flat_map(|id| self.plan.index.with_id(id)).map(|found| found.spot));
    }

    /// Every instance holds its node, so all on a node that has changed are planned again.
    fn settle_nodes(&mut self) {
        for id in std::mem::take(&mut self.nodes) {
            let node = self.node(&id);
            if self.plan.nodes.get(&id) == node.as_ref() {
                continue;
            }
            self.spots.extend(self.plan.index.on_node(&id.name).map(|found| found.spot));
            match node {
                Some(node) => self.plan.nodes.insert(id.clone(), node),
                None => self.plan.nodes.remove(&id),
            };
            self.changes.nodes.insert(id);
        }
    }

    fn node(&self, id: &NodeId) -> Option<Arc<Node>> {
        let index = &self.plan.index;
        let mut on_it = index.on_node(&id.name).filter(|found| index.node_id(*found) == *id);
        if let Some(host) = index.setting.host(id) {
            let exists = index.setting.described_nodes().any(|described| described == *id) || on_it.next().is_some();
            return exists.then(|| Arc::new(host.clone()));
        }
        let mut on_it: Vec<_> = on_it.collect();
        on_it.sort_by_key(|found| index.order(found.spot));
        node_of(on_it.into_iter().map(|found| (found.service, found.agent)))
    }

    fn plan_groups(mut self, outside: &Outside<'_>) -> Changes {
        let index = &self.plan.index;
        let found = std::mem::take(&mut self.spots).into_iter().filter_map(|spot| index.find(spot));
        let groups = found.map(|found| index.group_of(found)).collect();
        self.withdraw(&groups);
        for group in groups {
            self.plan_group(group, outside);
        }
        let Plan { services, index, .. } = self.plan;
        for id in &self.changes.services {
            if let Some(instances) = services.get_mut(id) {
                instances.sort_by_key(|planned| index.order(planned.spot));
                instances.shrink_to_fit();
            }
        }
        self.changes
    }

    /// Takes the instances of these groups out of the plan. Returns the spots of their definitions.
    fn withdraw(&mut self, groups: &BTreeSet<Group>) -> HashSet<Spot> {
        let Plan { services, index, trials, remarks, .. } = self.plan;
        let (mut spots, mut ids) = (HashSet::default(), HashSet::<ServiceId>::default());
        for found in groups.iter().flat_map(|group| index.members(*group)) {
            spots.insert(found.spot);
            ids.extend(index.service_ids(found));
            remarks.remove(&found.spot);
        }
        for id in &ids {
            let Some(instances) = services.get_mut(id) else { continue };
            for planned in instances.extract_if(.., |planned| spots.contains(&planned.spot)) {
                for trial in planned.trials() {
                    trials.get_mut(trial).map(|users| users.remove(&planned.spot));
                    if trials.get(trial).is_some_and(BTreeSet::is_empty) {
                        trials.remove(trial);
                    }
                    self.changes.trials.insert(Arc::clone(trial));
                }
                self.withdrawn.insert(planned.instance);
            }
            if instances.is_empty() {
                services.remove(id);
            }
        }
        self.changes.services.extend(ids);
        spots
    }

    fn plan_group(&mut self, group: Group, outside: &Outside<'_>) {
        let Plan { services, nodes, index, trials, remarks, .. } = self.plan;
        let written = |found: Found<'_>| found.service.written();
        let members = index.members(group);
        let written: Vec<_> = members.iter().copied().map(written).collect();

        let mut placement = Placement::new(&index.setting, nodes);
        for (found, service) in members.iter().zip(&written) {
            if let Err(warning) = placement.add(*found, service) {
                remarks.entry(found.spot).or_default().push(Remark::SidecarLeftOut(warning));
            }
        }
        let gathered = Gathering::new(&placement, outside).finish();

        for (placed, gathered) in placement.instances.into_iter().zip(gathered) {
            let spot = placed.origin.spot;
            let matched = gathered.has_check_by_id.then_some(Remark::Matches(placed.written_id));
            for remark in gathered.warnings.into_iter().map(Remark::DeadEnd).chain(matched) {
                remarks.entry(spot).or_default().push(remark);
            }
            let instance = Instance { unchecked: gathered.is_incomplete, ..placed.instance };
            let planned = Planned::new(spot, instance, gathered.checks, &self.withdrawn);
            if !placed.is_sidecar {
                placed.origin.service.share(&planned.instance);
            }
            for trial in planned.trials() {
                trials.entry(Arc::clone(trial)).or_default().insert(spot);
                self.changes.trials.insert(Arc::clone(trial));
            }
            services.entry(placed.service).or_default().push(planned);
        }
    }
}

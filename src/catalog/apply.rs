//! The writer's first step: applies a source's updates to its parts, and notes what they touched.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tokio::time::Instant;

use super::remembered::remember;
use super::{Cause, Contents, NodeId, Part, PartId, PartName, Registration, ServiceId, Source, Text, Update, ago};

const MAX_WARNINGS: usize = 16;
const MAX_WARNING_LENGTH: usize = 500;

/// What the next snapshot must work out again. IDs are spelled as the sources spell them.
#[derive(Default)]
pub(super) struct Dirty {
    pub services: HashMap<ServiceId, Cause>,
    pub nodes: HashSet<NodeId>,
    /// The list of parts, or a part's fault or topology.
    pub parts: bool,
    /// Something that only the operator sees.
    pub notes: bool,
}

/// Applies the updates of one source.
pub(super) struct Applying<'a> {
    pub source: &'a mut Source,
    pub dirty: &'a mut Dirty,
    pub next_part_id: &'a mut u32,
}

impl Dirty {
    pub fn everything_in(&mut self, contents: &Contents, cause: &Cause) {
        for id in contents.services.keys() {
            self.services.entry(id.clone()).or_insert_with(|| cause.clone());
        }
        self.nodes.extend(contents.nodes.keys().cloned());
        self.parts = true;
    }
}

impl Applying<'_> {
    pub fn apply(&mut self, name: &PartName, update: Update) {
        match update {
            Update::InPart(name, updates) => {
                self.position(&name);
                updates.into_iter().for_each(|update| self.apply(&name, update));
            }
            Update::DropPart(name) => self.drop_part(&name),
            Update::Warning { about, text } => self.warn(about, text),
            Update::Address(address) => {
                self.dirty.notes |= self.source.address.as_deref() != Some(&address);
                self.source.address = Some(address.into());
            }
            update => {
                let Some(position) = self.position(name) else { return };
                let source_interrupted_at = self.source.main().interrupted_at;
                let cause = Cause::Report(self.source.name().clone());
                let mut part = PartUpdate { part: &mut self.source.parts[position], dirty: self.dirty, cause };
                part.apply(update, source_interrupted_at);
            }
        }
    }

    /// Adds the part if it is new. `None` if the source has too many.
    fn position(&mut self, name: &PartName) -> Option<usize> {
        let parts = &mut self.source.parts;
        if let Some(position) = parts.iter().position(|part| part.name == *name) {
            return Some(position);
        }
        self.dirty.parts = true;
        if parts.len() >= Source::MAX_PARTS {
            // The part's data is lost, so the source must not pass for current.
            let fault = format!("it has over {} files, services or datacenters in trouble", Source::MAX_PARTS);
            self.apply(&PartName::MAIN, Update::Fault(fault));
            return None;
        }
        *self.next_part_id += 1;
        parts.push(Part::new(PartId(*self.next_part_id), name.clone()));
        Some(parts.len() - 1)
    }

    fn drop_part(&mut self, name: &PartName) {
        if let Some(position @ 1..) = self.source.parts.iter().position(|part| part.name == *name) {
            let dropped = self.source.parts.remove(position);
            self.dirty.everything_in(&dropped.contents, &Cause::Report(self.source.name().clone()));
        }
    }

    fn warn(&mut self, about: Text, text: Option<String>) {
        let text = text.as_deref().map(|text| &text[..text.floor_char_boundary(MAX_WARNING_LENGTH)]);
        let known = self.source.warnings.iter().find(|(subject, _)| *subject == about);
        if known.map(|(_, known)| &**known) == text {
            return;
        }
        let warnings = Arc::make_mut(&mut self.source.warnings);
        warnings.retain(|(subject, _)| *subject != about);
        warnings.extend(text.map(|text| (about, text.into())));
        if warnings.len() > MAX_WARNINGS {
            warnings.remove(0);
        }
        self.dirty.notes = true;
    }
}

struct PartUpdate<'a> {
    part: &'a mut Part,
    dirty: &'a mut Dirty,
    cause: Cause,
}

impl PartUpdate<'_> {
    fn apply(&mut self, update: Update, source_interrupted_at: Option<Instant>) {
        match update {
            Update::Reset(contents) => {
                self.replace(contents);
                self.resume();
            }
            Update::Restore(contents, age) => {
                self.replace(contents);
                self.part.interrupted_at = Some(ago(age));
                self.dirty.parts = true;
            }
            Update::Fault(cause) => {
                self.dirty.parts |= self.part.fault.as_deref() != Some(&cause);
                self.part.fault = Some(cause.into());
                if self.part.has_synced {
                    self.part.interrupted_at.get_or_insert(source_interrupted_at.unwrap_or_else(Instant::now));
                }
            }
            Update::Topology(topology) => self.set_topology(Arc::new(topology)),
            // Some of a catalog must never pass for the whole of it.
            _ if !self.part.has_synced => {}
            Update::Live => self.resume(),
            Update::Upsert(id, registration) => self.set_service(id, Some(registration)),
            Update::Remove(id) => self.set_service(id, None),
            Update::Node(id, node) => {
                if self.part.contents.nodes.get(&id) != node.as_ref() {
                    match node {
                        Some(node) => self.part.contents.nodes.insert(id.clone(), node),
                        None => self.part.contents.nodes.remove(&id),
                    };
                    self.dirty.nodes.insert(id);
                }
            }
            Update::InPart(..) | Update::DropPart(_) | Update::Address(_) | Update::Warning { .. } => {}
        }
    }

    fn resume(&mut self) {
        self.dirty.parts |= self.part.fault.is_some();
        (self.part.interrupted_at, self.part.fault) = (None, None);
    }

    fn set_topology(&mut self, topology: Arc<super::Topology>) {
        if self.part.contents.topology.upstream != topology.upstream {
            // Its rank in every merge may have changed.
            self.dirty.everything_in(&self.part.contents, &self.cause);
        }
        self.dirty.parts |= self.part.contents.topology != topology;
        self.part.contents.topology = topology;
    }

    fn set_service(&mut self, id: ServiceId, new: Option<Arc<Registration>>) {
        let services = &mut self.part.contents.services;
        // A gateway does the remembering for the parts that it passes on.
        let (new, forgotten) = match self.part.name.upstream.is_empty() {
            true => remember(services, &id, new),
            false => (new, None),
        };
        if let Some(forgotten) = forgotten {
            services.remove(&forgotten);
            self.dirty.services.insert(forgotten, self.cause.clone());
        }
        // Snapshots point into the old copy of an equal registration, so keeping the new one would hold both.
        if services.get(&id) == new.as_ref() {
            return;
        }
        let size =
            |registration: &Option<Arc<Registration>>| registration.as_ref().map_or(0, |one| one.instances.len());
        self.part.instance_count += size(&new);
        self.part.instance_count -= size(&match new {
            Some(new) => services.insert(id.clone(), new),
            None => services.remove(&id),
        });
        self.dirty.services.insert(id, self.cause.clone());
    }

    fn replace(&mut self, new: Contents) {
        self.part.has_synced = true;
        self.set_topology(new.topology);

        let held = &self.part.contents.services;
        let gone: Vec<ServiceId> = held.keys().filter(|id| !new.services.contains_key(*id)).cloned().collect();
        gone.into_iter().for_each(|id| self.set_service(id, None));
        for (id, registration) in &new.services {
            self.set_service(id.clone(), Some(Arc::clone(registration)));
        }
        // The source keeps its own map, so sharing that saves a copy.
        let held = &mut self.part.contents.services;
        let is_held = |(id, new)| held.get(id).is_some_and(|held| Arc::ptr_eq(held, new));
        if held.len() == new.services.len() && new.services.iter().all(is_held) {
            *held = new.services;
        }

        let old = std::mem::replace(&mut self.part.contents.nodes, new.nodes.clone());
        let ids = old.keys().chain(new.nodes.keys());
        self.dirty.nodes.extend(ids.filter(|id| old.get(*id) != new.nodes.get(*id)).cloned());
    }
}

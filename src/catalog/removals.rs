//! Notices when a source loses most of its instances at once, as a registry does that comes back
//! empty. With `hold_removals`, what was lost goes into a stale part of its own until it registers
//! again or the time runs out.

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use tokio::time::Instant;

use super::apply::Applying;
use super::{
    Contents, Extent, Instance, NodeId, Part, PartId, PartName, Registration, ServiceId, Source, Text, Update,
};

pub const REMOVED: PartName = PartName::own(Extent::Removed);
/// What the warning is about.
pub const MASS_REMOVAL: &str = "mass removal";

/// Removals within this time count as one loss, since a feed brings them line by line.
const AT_ONCE: Duration = Duration::from_secs(1);
/// Fewer than this are an ordinary change, however small the catalog.
const FEWEST_LOST: usize = 3;
const WARNING_LASTS: Duration = Duration::from_mins(10);

/// What is known of each source, by its main part.
#[derive(Default)]
pub(super) struct Removals(HashMap<PartId, History>);

#[derive(Default)]
struct History {
    /// The parts as they were last published.
    published: Vec<Part>,
    decline: Option<Decline>,
    warning_ends: Option<Instant>,
}

/// The source has had fewer instances since a moment ago.
struct Decline {
    ends: Instant,
    before: Vec<Part>,
    is_reported: bool,
}

/// A remote datacenter is a catalog of its own. `None` is the rest of the source.
type Registry<'a> = Option<&'a Text>;

impl Removals {
    /// Looks at one source before a snapshot is made. Returns when to look again.
    pub fn review(&mut self, mut applying: Applying<'_>, now: Instant) -> Option<Instant> {
        let history = self.0.entry(applying.source.main().id).or_default();
        history.decline.take_if(|decline| decline.ends <= now);
        let parts = applying.source.parts();
        if history.decline.is_none() && size(parts.iter()) < size(history.published.iter()) {
            let before = std::mem::take(&mut history.published);
            history.decline = Some(Decline { ends: now + AT_ONCE, before, is_reported: false });
        }
        history.published = parts.to_vec();

        if let Some(decline) = &mut history.decline
            && decline.handle_mass_removal(&mut applying)
        {
            let hold = applying.source.spec.hold_removals;
            history.warning_ends = now.checked_add(hold.max(WARNING_LASTS));
        }
        if history.warning_ends.take_if(|ends| *ends <= now).is_some() {
            applying.apply(&PartName::MAIN, Update::Warning { about: MASS_REMOVAL.into(), text: None });
        }
        let hold_ends = release(&mut applying, now);
        [hold_ends, history.warning_ends, history.decline.as_ref().map(|decline| decline.ends)]
            .into_iter()
            .flatten()
            .min()
    }

    pub fn keep_only(&mut self, sources: &[Source]) {
        self.0.retain(|id, _| sources.iter().any(|source| source.main().id == *id));
    }
}

impl Decline {
    /// Returns whether more than half is gone. If so, it warns and holds what was lost.
    fn handle_mass_removal(&mut self, applying: &mut Applying<'_>) -> bool {
        let parts = applying.source.parts();
        let registries: HashSet<Registry<'_>> = parts.iter().map(registry_of).collect();
        let (mut had, mut has, mut emptied) = (0, 0, Vec::new());
        for registry in registries {
            let is_its_own = |part: &&Part| registry_of(part) == registry && part.name != REMOVED;
            let (before, after) = (self.before.iter().filter(is_its_own), parts.iter().filter(is_its_own));
            // A part that has stopped having data is an outage, and has removed nothing.
            let is_outage = after.clone().any(|part| !part.has_synced && self.had_data(&part.name));
            let (size_before, size_after) = (size(before.clone()), size(after));
            if !is_outage && size_after * 2 < size_before && size_before - size_after >= FEWEST_LOST {
                (had, has) = (had + size_before, has + size_after);
                emptied.extend(before);
            }
        }
        if had == 0 {
            return false;
        }

        let hold = applying.source.spec.hold_removals;
        let loss = format!("it lost {} of its {had} instances at once", had - has);
        let text = if hold.is_zero() {
            format!("{loss}; if its registry was emptied by mistake, hold_removals would keep serving them")
        } else {
            let mut held = applying.source.part(&REMOVED).map(|part| part.contents.clone()).unwrap_or_default();
            emptied.iter().for_each(|part| add_lost(&mut held, &part.contents, applying.source));
            let hold = humantime::format_duration(hold);
            let fault = Update::Fault(format!("{loss}, and hold_removals keeps serving them for {hold}"));
            applying
                .apply(&PartName::MAIN, Update::InPart(REMOVED, vec![Update::Restore(held, Duration::ZERO), fault]));
            format!("{loss}; they are served as stale for up to {hold}, while they register again")
        };
        applying.apply(&PartName::MAIN, Update::Warning { about: MASS_REMOVAL.into(), text: Some(text) });
        if !std::mem::replace(&mut self.is_reported, true) {
            applying.source.mass_removals += 1;
        }
        true
    }

    fn had_data(&self, name: &PartName) -> bool {
        self.before.iter().any(|part| part.name == *name && part.has_synced)
    }
}

fn registry_of(part: &Part) -> Registry<'_> {
    if let Extent::Datacenter(name) = &part.name.extent { Some(name) } else { None }
}

/// In instances.
fn size<'a>(parts: impl Iterator<Item = &'a Part>) -> usize {
    parts.filter(|part| part.name != REMOVED).map(|part| part.instance_count).sum()
}

/// Adds to `held` whatever `before` has and the source no longer does.
fn add_lost(held: &mut Contents, before: &Contents, source: &Source) {
    for (id, registration) in &before.services {
        let earlier = held.services.get(id).into_iter().flat_map(|earlier| &earlier.instances);
        let instances = absent_from(source, id, registration.instances.iter().chain(earlier));
        if !instances.is_empty() {
            held.services.insert(id.clone(), Arc::new(Registration { instances, ..Registration::clone(registration) }));
        }
    }
    let is_gone =
        |id: &NodeId| source.parts().iter().all(|part| part.name == REMOVED || !part.contents.nodes.contains_key(id));
    held.nodes
        .extend(before.nodes.iter().filter(|(id, _)| is_gone(id)).map(|(id, node)| (id.clone(), Arc::clone(node))));
}

/// Those of a service's instances that the source does not register now, each once.
fn absent_from<'a>(
    source: &'a Source,
    id: &ServiceId,
    instances: impl Iterator<Item = &'a Arc<Instance>>,
) -> Vec<Arc<Instance>> {
    let identity = |instance: &'a Instance| (&instance.node.name, &instance.id);
    let registered = source.parts().iter().filter(|part| part.name != REMOVED);
    let present = registered.filter_map(|part| part.contents.services.get(id)).flat_map(|one| &one.instances);
    let mut seen: HashSet<_> = present.map(|instance| identity(instance)).collect();
    instances.filter(|instance| seen.insert(identity(instance))).cloned().collect()
}

/// Lets go of the instances that have registered again, and of all when the time is up. Returns
/// when that is.
fn release(applying: &mut Applying<'_>, now: Instant) -> Option<Instant> {
    let part = applying.source.part(&REMOVED)?;
    let ends = part.interrupted_at?.checked_add(applying.source.spec.hold_removals);
    let mut updates = Vec::new();
    for id in applying.dirty.services.keys() {
        let Some(held) = part.contents.services.get(id) else { continue };
        let instances = absent_from(applying.source, id, held.instances.iter());
        if instances.is_empty() {
            updates.push(Update::Remove(id.clone()));
        } else if instances.len() < held.instances.len() {
            updates.push(Update::Upsert(id.clone(), Arc::new(Registration { instances, ..Registration::clone(held) })));
        }
    }
    applying.apply(&PartName::MAIN, Update::InPart(REMOVED, updates));

    if ends.is_some_and(|ends| ends <= now) || applying.source.part(&REMOVED)?.instance_count == 0 {
        applying.apply(&PartName::MAIN, Update::DropPart(REMOVED));
        return None;
    }
    ends
}

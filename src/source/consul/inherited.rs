//! What the catalog holds for the source when it starts: from the state file, or from before a reload.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::time::Instant;

use super::mirror::Mirror;
use crate::catalog::{Contents, Coverage, Extent, PartName, Saved, ServiceId, Text, Topology, Update};

#[derive(Default)]
pub struct Inherited {
    pub local: Contents,
    pub remote: BTreeMap<Text, Contents>,
    /// By datacenter: the services that were set aside. They count among its contents above.
    pub set_aside: BTreeMap<Text, Vec<ServiceId>>,
    /// Fit the catalog's parts to the settings.
    pub updates: Vec<Update>,
}

impl Inherited {
    pub fn new(mut held: Vec<Saved>, mirrored: &BTreeSet<Text>) -> Self {
        let mut inherited = Self::default();
        // Services come last, when it is known which datacenters there are.
        held.sort_by_key(|saved| matches!(saved.part.extent, Extent::Service(_)));
        for saved in held {
            match &saved.part.extent {
                Extent::Main if saved.part == PartName::MAIN => inherited.take_main(saved, mirrored),
                Extent::Datacenter(name) if mirrored.contains(name) => {
                    inherited.remote.insert(name.clone(), saved.contents);
                }
                Extent::Service(id) => inherited.take_service(id.clone(), saved),
                _ => inherited.updates.push(Update::DropPart(saved.part)),
            }
        }
        inherited
    }

    fn take_service(&mut self, id: ServiceId, saved: Saved) {
        let datacenter = id.datacenter.clone().unwrap_or_default();
        let is_local = id.datacenter == self.local.topology.datacenter;
        let Some(contents) = (if is_local { Some(&mut self.local) } else { self.remote.get_mut(&datacenter) }) else {
            return self.updates.push(Update::DropPart(saved.part));
        };
        contents.services.extend(saved.contents.services);
        self.set_aside.entry(datacenter).or_default().push(id);
    }

    /// An older keyway kept every datacenter in the main part. Each of the others moves to its own.
    fn take_main(&mut self, Saved { contents, age, .. }: Saved, mirrored: &BTreeSet<Text>) {
        let own = &contents.topology.datacenter;
        let is_remote = |name: &&Text| own.is_some() && own.as_ref() != Some(*name);
        let others: BTreeSet<&Text> =
            contents.services.keys().filter_map(|id| id.datacenter.as_ref()).filter(is_remote).collect();
        if others.is_empty() {
            self.local = contents;
            return;
        }
        let mut topology = Topology::clone(&contents.topology);
        for name in others {
            topology.datacenters.insert(name.clone(), Coverage::OnDemand);
            if mirrored.contains(name) {
                let moved = within(&contents, Some(name), remote_topology(&topology, name));
                let part = PartName::own(Extent::Datacenter(name.clone()));
                self.updates.push(Update::InPart(part, vec![Update::Restore(moved.clone(), age)]));
                self.remote.insert(name.clone(), moved);
            }
        }
        self.local = within(&contents, own.as_ref(), topology);
        self.updates.push(Update::Restore(self.local.clone(), age));
    }
}

/// What a part that mirrors this other datacenter speaks for.
pub fn remote_topology(main: &Topology, name: &Text) -> Topology {
    Topology { datacenter: None, datacenters: [(name.clone(), Coverage::Mirrored)].into(), ..main.clone() }
}

pub fn mirror_of(held: Contents) -> Mirror {
    // The catalog remembers some services that have no instances, which Consul does not list.
    let services = held.services.iter().filter(|(_, held)| !held.instances.is_empty());
    let services = services.map(|(id, held)| (id.name.clone(), Arc::clone(held))).collect();
    Mirror::new(services, held.nodes.values().cloned(), Instant::now())
}

fn within(all: &Contents, datacenter: Option<&Text>, topology: Topology) -> Contents {
    let mut contents = Contents { topology: Arc::new(topology), ..all.clone() };
    contents.services.retain(|id, _| id.datacenter.as_ref() == datacenter);
    contents.nodes.retain(|id, _| id.datacenter.as_ref() == datacenter);
    contents
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::catalog::Instance;

    #[test]
    fn other_datacenters_of_an_older_state_file_move_to_their_own_parts() {
        let topology = Topology { datacenter: Some("dc1".into()), ..Topology::default() };
        let mut contents = Contents { topology: Arc::new(topology), ..Contents::default() };
        let id = |datacenter| ServiceId::new(Some(datacenter), "default", "web");
        for datacenter in ["dc1", "dc2", "dc3"] {
            contents.services.insert(id(datacenter), Arc::new(vec![Arc::new(Instance::default())].into()));
        }
        let age = Duration::from_secs(40);
        let saved = Saved { part: PartName::MAIN, contents, age, has_synced: true };
        let Inherited { updates, .. } = Inherited::new(vec![saved], &["dc2".into()].into());

        let [Update::InPart(part, moved), Update::Restore(main, main_age)] = &updates[..] else {
            panic!("{updates:?}")
        };
        let [Update::Restore(dc2, dc2_age)] = &moved[..] else { panic!("{moved:?}") };
        assert_eq!((&part.extent, *main_age, *dc2_age), (&Extent::Datacenter("dc2".into()), age, age));
        assert!(main.services.keys().eq([&id("dc1")]) && dc2.services.keys().eq([&id("dc2")]));
        assert_eq!(dc2.topology.coverage("dc2"), Some(Coverage::Mirrored));
        assert_eq!(main.topology.coverage("dc3"), Some(Coverage::OnDemand));
    }
}

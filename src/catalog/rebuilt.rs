//! For tests: the catalog made again from nothing, to compare with the one that was kept up to date.

use std::sync::Arc;

use super::writer::Writer;
use super::{Compiled, Layout, Observation, ProbeResults, Snapshot, Topology, Update};

pub fn rebuild<S: Compiled>(snapshot: &Snapshot<S>, layout: Layout<S>) -> Arc<Snapshot<S>> {
    let mut writer = Writer::new(layout);
    for (source, part) in snapshot.parts() {
        let contents = part.contents.clone();
        let data = match part.interrupted_at {
            _ if !part.has_synced => Update::Topology(Topology::clone(&contents.topology)),
            Some(since) => Update::Restore(contents, since.elapsed()),
            None => Update::Reset(contents),
        };
        let fault = part.fault.as_deref().map(|fault| Update::Fault(fault.to_owned()));
        writer.apply(source.name(), Update::InPart(part.name.clone(), [data].into_iter().chain(fault).collect()));
    }
    writer.observe(Observation::Drains(snapshot.observations.drains.to_vec()));
    for (id, results) in &snapshot.observations.probes {
        writer.observe(Observation::Probes(id.clone(), ProbeResults::clone(results)));
    }
    writer.publish().unwrap().snapshot
}

/// All that the writer derives, as sorted lines.
pub fn outline<S: Compiled>(snapshot: &Snapshot<S>) -> Vec<String> {
    let mut lines = vec![format!("{} {}", snapshot.is_all_live, snapshot.has_cluster)];
    lines.extend(snapshot.parts().map(|(source, part)| format!("{} {} {:?}", source.name(), part.name, part.standing)));
    for datacenter in snapshot.datacenters() {
        let super::Datacenter { name, is_local, coverage, has_authority, suppliers, nodes, .. } = datacenter;
        lines.push(format!("{name:?} {is_local} {coverage:?} {has_authority} {suppliers:?}"));
        lines.extend(
            nodes.names().map(|node| format!("{name:?} {node} {:?}", nodes.get(node).map(|node| &node.address))),
        );
    }
    for service in snapshot.services().map(|compiled| compiled.service()) {
        let members = service.members.iter().map(|one| {
            (&one.instance.id, one.instance.status(), one.instance.tags.list_id(), one.source, one.precedence)
        });
        let parts = service
            .accounts
            .iter()
            .map(|account| snapshot.part(account.part).map(|(source, part)| (source.name(), &part.name)));
        lines.push(format!("{:?} {:?} {:?}", service.id, Vec::from_iter(members), Vec::from_iter(parts)));
    }
    lines.push(format!("{:?}", snapshot.by_address));
    lines.extend(snapshot.exposed.iter().map(|exposed| format!("{exposed:?}")));
    lines.sort_unstable();
    lines
}

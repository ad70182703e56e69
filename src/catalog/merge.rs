//! Joins what several sources say of one service.

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashSet;

use super::{Instance, Member, Registration, Service, ServiceId, Source, SourceId, State, Status};

/// `None` if no source that is being served knows the service.
pub(super) fn merge(sources: &[Source], id: &ServiceId, is_local: bool, previous: Option<&Service>) -> Option<Service> {
    let unplaced = (is_local && id.datacenter.is_some()).then(|| ServiceId { datacenter: None, ..id.clone() });
    let mut accounts: Vec<(SourceId, &Source, &Registration)> = Vec::new();
    for (source_id, source) in SourceId::all().zip(sources) {
        let ids = [Some(id), unplaced.as_ref()].into_iter().flatten();
        let registrations = ids.filter_map(|id| source.served()?.services.get(id));
        accounts.extend(registrations.map(|registration| (source_id, source, &**registration)));
    }
    if accounts.is_empty() {
        return None;
    }

    accounts.sort_by_key(|(_, source, _)| source.state != State::Live);
    let cluster = accounts.iter().find_map(|(.., registration)| registration.cluster.clone());
    let route = accounts.iter().find_map(|(.., registration)| registration.route.clone());
    // Only what every policy serves may displace stale instances, or the name could end up empty.
    let is_sure = |one: &Arc<Instance>| one.status() == Status::Passing && !one.by_tag_only;
    let has_live_instance = accounts
        .iter()
        .any(|(_, source, registration)| source.state == State::Live && registration.instances.iter().any(is_sure));
    accounts.retain(|(_, source, _)| !(source.yields && has_live_instance));

    let mut members: Vec<Member> = Vec::new();
    for (source, _, registration) in &accounts {
        // Duplicates within one source stay, since its instances are distinct to its own users.
        let taken: HashSet<_> = members.iter().map(|member| &member.instance).map(place).collect();
        let fresh: Vec<Member> = registration
            .instances
            .iter()
            .filter(|instance| taken.is_empty() || !taken.contains(&place(instance)))
            .map(|instance| Member { instance: Arc::clone(instance), source: *source, agent_lost: None })
            .collect();
        drop(taken);
        members.extend(fresh);
    }
    members.sort_by(|a, b| a.sort_key().cmp(&b.sort_key()));
    if let Some(previous) = previous {
        carry_agent_losses(&mut members, &previous.members);
    }

    Some(Service {
        id: previous.map_or_else(|| Arc::new(id.clone()), |previous| Arc::clone(&previous.id)),
        members: members.into(),
        sources: accounts.iter().map(|(source, ..)| *source).collect(),
        cluster,
        route,
    })
}

fn place(instance: &Arc<Instance>) -> (Option<&super::Address>, u16) {
    (instance.plain_address(), instance.port)
}

/// Notes when each failing agent was first seen to fail. `previous` is in index order.
pub fn carry_agent_losses(members: &mut [Member], previous: &[Member]) {
    for member in members.iter_mut().filter(|member| member.instance.node.has_lost_agent()) {
        let position = previous.binary_search_by(|before| before.sort_key().cmp(&member.sort_key()));
        member.agent_lost = match position.ok().and_then(|position| previous.get(position)) {
            Some(before) if before.instance.node.has_lost_agent() => before.agent_lost,
            Some(_) => Some(Instant::now()),
            None => None,
        };
    }
}

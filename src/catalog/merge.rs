//! Joins what several parts say of one service.

use std::sync::Arc;

use foldhash::HashMap;
use tokio::time::Instant;

use super::observations::{Observed, settle_probe_statuses};
use super::{
    Account, Address, AgentLoss, Compiled, DRAIN_CHECK, Few, Instance, Member, Part, Precedence, Registration, Service,
    ServiceId, Snapshot, Source, SourceId, Standing, copy_check,
};

/// A part that knows the service.
struct Witness<'a> {
    /// Its place in the order of the settings.
    rank: usize,
    source: SourceId,
    part: &'a Part,
    registration: Arc<Registration>,
}

/// `None` if no part that is being served knows the service.
pub(super) fn merge<S: Compiled>(
    snapshot: &Snapshot<S>,
    id: &ServiceId,
    previous: Option<&Service>,
) -> Option<Service> {
    let is_local = snapshot.is_local(id.datacenter.as_deref());
    let mut witnesses = witnesses(&snapshot.sources, id, is_local, &snapshot.observations.of(id, is_local));
    if witnesses.is_empty() {
        return None;
    }
    witnesses.sort_by_key(|witness| witness.part.standing != Standing::Live);

    let mut members = members(&witnesses);
    members.sort_by(|a, b| a.sort_key().cmp(&b.sort_key()));
    settle_probe_statuses(&mut members);
    let account =
        |witness: &Witness<'_>| Account { part: witness.part.id, registration: Arc::clone(&witness.registration) };
    Some(Service {
        id: previous.map_or_else(|| Arc::new(id.clone()), |previous| Arc::clone(&previous.id)),
        agent_losses: agent_losses(&members, previous),
        members: members.into(),
        accounts: witnesses.iter().map(account).collect(),
    })
}

fn witnesses<'a>(sources: &'a [Source], id: &ServiceId, is_local: bool, observed: &Observed<'_>) -> Vec<Witness<'a>> {
    let unplaced = (is_local && id.datacenter.is_some()).then(|| id.in_datacenter(None));
    let mut witnesses = Vec::new();
    for (source, held) in SourceId::all().zip(sources) {
        for part in held.parts() {
            for spelling in [id].into_iter().chain(&unplaced) {
                if let Some(registration) = part.served().and_then(|contents| contents.services.get(spelling)) {
                    witnesses.push(Witness {
                        rank: witnesses.len(),
                        source,
                        part,
                        registration: observed.apply(registration),
                    });
                }
            }
        }
    }
    witnesses
}

/// Of the instances that share an address and port, only the first witness's are kept. Duplicates
/// within one witness stay, since they are distinct to its registry's own users.
fn members(witnesses: &[Witness<'_>]) -> Vec<Member> {
    let has_live = witnesses.iter().any(|witness| witness.part.standing == Standing::Live);
    let is_mixed = has_live && witnesses.iter().any(|witness| witness.part.is_long_stale);

    let mut members: Vec<Member> = Vec::new();
    // For each address and port: the rank of the witness that has it, and the member's position.
    let mut taken: HashMap<(Option<&Address>, u16), (usize, usize)> = HashMap::default();
    for witness in witnesses {
        let precedence = match witness.part.standing {
            Standing::Live if is_mixed => Precedence::Live,
            _ if is_mixed && witness.part.is_long_stale => Precedence::LongStale,
            _ => Precedence::Equal,
        };
        for instance in &witness.registration.instances {
            if witnesses.len() > 1 {
                let place = (instance.plain_address(), instance.port);
                let (winner, position) = *taken.entry(place).or_insert((witness.rank, members.len()));
                if witness.rank < winner {
                    inherit_tags(&mut members[position].instance, instance);
                }
                if witness.rank != winner {
                    copy_check(DRAIN_CHECK, instance, &mut members[position].instance);
                    continue;
                }
            }
            members.push(Member { precedence, ..Member::new(Arc::clone(instance), witness.source) });
        }
    }
    members
}

/// `stale` was the one served until its source went down. Without its tags, the outage would empty
/// the names that they give.
fn inherit_tags(live: &mut Arc<Instance>, stale: &Instance) {
    let lacking: Vec<_> = stale.tags.iter().filter(|tag| !live.has_tag(tag)).collect();
    if !lacking.is_empty() {
        let tags = live.tags.iter().chain(lacking).cloned().collect();
        Arc::make_mut(live).tags = tags;
    }
}

/// When each failing agent was first seen to fail. The members of `previous` are in index order.
pub fn agent_losses(members: &[Member], previous: Option<&Service>) -> Few<AgentLoss> {
    let Some(previous) = previous else { return Few::default() };
    let loss = |(position, member): (usize, &Member)| {
        let before = previous.position_of(member)?;
        let was_lost = previous.members[before].instance.node.has_lost_agent();
        let at = if was_lost { previous.agent_lost(before)? } else { Instant::now() };
        Some(AgentLoss { position, at })
    };
    members.iter().enumerate().filter(|(_, member)| member.instance.node.has_lost_agent()).filter_map(loss).collect()
}

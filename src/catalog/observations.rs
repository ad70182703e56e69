//! The writer's second input: what keyway or its operator knows of instances beyond their registry.
//! An observation becomes a check on the instance, so every face and every follower gets it.

use std::net::SocketAddr;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{Address, Check, CheckType, Instance, Map, Member, Precedence, Registration, ServiceId, Status, Text};

const PREFIX: &str = "keyway:";
pub const DRAIN_CHECK: &str = "keyway:drain";
/// An instance has this check only while it fails probes, whatever status the check shows.
pub const PROBE_CHECK: &str = "keyway:probe";

pub enum Observation {
    /// Every drain that is in force.
    Drains(Vec<Drained>),
    /// All that probes have found of one service.
    Probes(ServiceId, ProbeResults),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Drained {
    pub service: ServiceId,
    pub instances: InstanceFilter,
    /// For the check.
    pub output: String,
}

/// An instance's ID, its node's name, or its address with or without the port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InstanceFilter {
    text: Text,
    address: Option<Address>,
    port: Option<u16>,
}

/// An instance's address and port, as its registry gives them.
pub type Place = (Option<Address>, u16);

pub type ProbeResults = HashMap<Place, ProbeResult>;

#[derive(Clone, Debug, PartialEq)]
pub enum ProbeResult {
    /// With the cause.
    Failing(Text),
    /// This keyway reaches it, although its gateway did not.
    Reached,
}

/// Cheap to clone.
#[derive(Clone, Default)]
pub struct Observations {
    pub(super) drains: Arc<Vec<Drained>>,
    pub(super) probes: Map<ServiceId, Arc<ProbeResults>>,
}

/// The observations that bear on one service.
pub(super) struct Observed<'a> {
    drains: Vec<&'a Drained>,
    probes: Option<&'a ProbeResults>,
}

impl InstanceFilter {
    pub fn new(text: &str) -> Self {
        let host_and_port = || {
            let (host, port) = text.rsplit_once(':').filter(|(host, _)| !host.contains(':'))?;
            Some((Address::parse(host), Some(port.parse().ok()?)))
        };
        let (address, port) = match text.parse::<SocketAddr>() {
            Ok(socket) => (Some(Address::Ip(socket.ip().to_canonical())), Some(socket.port())),
            Err(_) => host_and_port().unwrap_or_else(|| (Address::parse(text), None)),
        };
        Self { text: text.into(), address, port }
    }

    pub fn matches(&self, instance: &Instance) -> bool {
        let has_address = |wanted: &Address| match (wanted, instance.plain_address()) {
            (Address::Host(wanted), Some(Address::Host(own))) => wanted.eq_ignore_ascii_case(own),
            (wanted, own) => own == Some(wanted),
        };
        instance.id.eq_ignore_ascii_case(&self.text)
            || instance.node.name.eq_ignore_ascii_case(&self.text)
            || (self.address.as_ref().is_some_and(has_address) && self.port.is_none_or(|port| port == instance.port))
    }
}

impl Observations {
    pub(super) fn of(&self, id: &ServiceId, is_local: bool) -> Observed<'_> {
        let is_its_own = |drained: &&Drained| {
            let ServiceId { datacenter, namespace, name } = &drained.service;
            let is_there = *datacenter == id.datacenter || (datacenter.is_none() && is_local);
            *name == id.name && *namespace == id.namespace && is_there
        };
        Observed {
            drains: self.drains.iter().filter(is_its_own).collect(),
            probes: self.probes.get(id).map(Arc::as_ref),
        }
    }
}

impl Observed<'_> {
    /// The registration, with a check on each instance that something was observed of.
    pub fn apply(&self, registration: &Arc<Registration>) -> Arc<Registration> {
        let mut observed = Arc::clone(registration);
        if !self.drains.is_empty() || self.probes.is_some() {
            Arc::make_mut(&mut observed).instances.iter_mut().for_each(|instance| self.apply_to(instance));
        }
        observed
    }

    fn apply_to(&self, instance: &mut Arc<Instance>) {
        if let Some(drained) = self.drains.iter().find(|drained| drained.instances.matches(instance)) {
            let check = Check::new(DRAIN_CHECK, "Drain", Status::Critical, &drained.output);
            set_check(instance, DRAIN_CHECK, Some(check.of_type(CheckType::Maintenance)));
        }
        match self.probes.and_then(|results| results.get(&instance.place())) {
            Some(ProbeResult::Failing(cause)) => {
                let check = Check::new(PROBE_CHECK, "Probe", Status::Critical, cause);
                set_check(instance, PROBE_CHECK, Some(check.of_type(CheckType::Tcp)));
            }
            Some(ProbeResult::Reached) => set_check(instance, PROBE_CHECK, None),
            None => {}
        }
    }
}

impl Instance {
    pub fn place(&self) -> Place {
        (self.plain_address().cloned(), self.port)
    }

    pub fn check(&self, id: &str) -> Option<&Check> {
        self.checks.iter().find(|check| check.id == id)
    }

    /// The worst state of any check but keyway's own.
    pub fn registry_status(&self) -> Status {
        self.all_checks().filter(|check| !check.is_observation()).map(|check| check.status).max().unwrap_or_default()
    }
}

impl Check {
    pub fn is_observation(&self) -> bool {
        self.id.starts_with(PREFIX)
    }
}

/// Gives `instance` the check with this ID that `other`, which is the same backend, has.
pub fn copy_check(id: &str, other: &Instance, instance: &mut Arc<Instance>) {
    if let Some(check) = other.check(id) {
        set_check(instance, id, Some(check.clone()));
    }
}

fn set_check(instance: &mut Arc<Instance>, id: &str, new: Option<Check>) {
    if instance.check(id) != new.as_ref() {
        let checks = instance.checks.iter().filter(|check| check.id != id).cloned().chain(new).collect();
        Arc::make_mut(instance).checks = checks;
    }
}

/// A probe must never empty a name. Lookup sees to that, but older followers and Consul's clients
/// go by a check's status alone. So the check is critical only while another instance can take this
/// one's place under every name that it has, and passing otherwise.
pub(super) fn settle_probe_statuses(members: &mut [Member]) {
    let fails_probes = |member: &Member| member.instance.check(PROBE_CHECK).is_some();
    if !members.iter().any(fails_probes) {
        return;
    }
    let mut kinds = HashSet::default();
    let is_new_kind = |one: &&Member| {
        kinds.insert((one.instance.tags.list_id(), one.instance.status(), one.instance.by_tag_only, one.precedence))
    };
    let reachable = members.iter().filter(|one| !fails_probes(one) && one.instance.plain_address().is_some());
    let stand_ins: Vec<Member> = reachable.filter(is_new_kind).cloned().collect();

    for member in members {
        let Some(check) = member.instance.check(PROBE_CHECK) else { continue };
        let is_replaceable = stand_ins.iter().any(|other| can_replace(other, member));
        let status = if is_replaceable { Status::Critical } else { Status::Passing };
        let check = check.with_status(status);
        set_check(&mut member.instance, PROBE_CHECK, Some(check));
    }
}

fn can_replace(other: &Member, failing: &Member) -> bool {
    let may_yield_first = other.precedence == Precedence::LongStale && failing.precedence != Precedence::LongStale;
    let (other, failing) = (&other.instance, &failing.instance);
    !may_yield_first
        && other.status() <= failing.registry_status().min(Status::Warning)
        && (failing.by_tag_only || !other.by_tag_only)
        && failing.tags.iter().all(|tag| other.has_tag(tag))
}

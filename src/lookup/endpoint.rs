//! Where one instance is reached: Consul's rules for addresses, ports, weights and SRV targets.

use std::sync::Arc;

use super::policy::{Prefer, priority};
use super::{Health, Location, Policy, Rules, Target};
use crate::catalog::{
    Address, DRAIN_CHECK, Instance, Member, Node, PROBE_CHECK, Precedence, ServiceId, SourceId, Status, TaggedAddress,
    Text,
};
use crate::key::{Addresses, Key, Scope};

#[derive(Clone)]
pub struct Endpoint {
    pub instance: Arc<Instance>,
    service: Arc<ServiceId>,
    pub port: u16,
    pub priority: u16,
    /// With `weight_scale` applied, so it may be more than an SRV record holds.
    pub weight: u32,
    pub source: SourceId,
    /// The worst state of any check, keyway's own included.
    pub status: Status,
    pub registry_status: Status,
    pub is_drained: bool,
    pub fails_probes: bool,
    /// It has recovered from a failure, less than `hold_down` ago.
    pub is_held_down: bool,
    /// Its state without the agent's check, while `grace` lasts.
    pub(super) status_in_grace: Option<Status>,
    pub(super) precedence: Precedence,
    /// On this host, under `prefer = "node"`.
    pub(super) is_preferred: bool,
    side: Side,
    reached_at: ReachedAt,
    names_node: bool,
}

/// What all endpoints of a service share.
pub(super) struct Surroundings<'a> {
    pub rules: &'a Rules,
    pub policy: Arc<Policy>,
    pub is_local: bool,
    /// Whether `<node>.node.<dc>` would lead to these instances' nodes.
    pub names_nodes: bool,
    pub keeps_order: bool,
}

/// Whose address an endpoint has.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ReachedAt {
    Instance,
    /// Its node's, and exactly what the node's name gives.
    NodeName,
    /// Its node's, but mixed with its own or translated.
    Node,
}

/// Which of the tagged addresses apply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Lan,
    Wan,
}

impl Endpoint {
    pub(super) fn new(
        member: &Member,
        id: &Arc<ServiceId>,
        surroundings: &Surroundings<'_>,
        is_in_grace: bool,
    ) -> Self {
        let Surroundings { rules, policy, is_local, .. } = surroundings;
        let instance = &member.instance;
        let side = rules.side(*is_local);
        let (own, own_host) = place(instance.address.as_ref(), &instance.tagged_addresses, side);
        let has_own_host = own_host.is_some_and(|host| !surroundings.is_name_of(id, host));
        let uses_node = !has_own_host && (instance.address.is_none() || own.is_empty());
        let plain_node_ip = instance.node.address.as_ref().and_then(Address::ip);
        let is_at_plain_node_ip = || node_place(&instance.node, side).0.iter().any(|ip| Some(ip) == plain_node_ip);
        let reached_at = if !uses_node {
            ReachedAt::Instance
        } else if instance.address.is_none() && own.is_empty() && is_at_plain_node_ip() {
            ReachedAt::NodeName
        } else {
            ReachedAt::Node
        };

        let registry_status = instance.registry_status();
        let others = || instance.all_checks().filter(|check| !check.is_agent() && !check.is_observation());
        let apart_from_agent = || others().map(|check| check.status).max();
        let status_in_grace = is_in_grace.then(|| apart_from_agent().unwrap_or_default());
        let weight = match status_in_grace.unwrap_or(registry_status) {
            Status::Passing => instance.weights.passing,
            Status::Warning | Status::Critical => instance.weights.warning,
        };
        let wan_port = tagged(&instance.tagged_addresses, "wan")
            .map(|wan| wan.port)
            .filter(|port| side == Side::Wan && *port != 0);

        Self {
            instance: Arc::clone(instance),
            service: Arc::clone(id),
            port: wan_port.unwrap_or(instance.port),
            priority: priority(instance),
            weight: u32::from(weight) * u32::from(policy.weight_scale.get()),
            source: member.source,
            status: instance.status(),
            registry_status,
            is_drained: instance.check(DRAIN_CHECK).is_some(),
            fails_probes: instance.check(PROBE_CHECK).is_some(),
            is_held_down: false,
            status_in_grace,
            precedence: member.precedence,
            is_preferred: policy.prefer == Prefer::Node
                && *is_local
                && instance.node.name.eq_ignore_ascii_case(&rules.node),
            side,
            reached_at,
            names_node: surroundings.names_nodes,
        }
    }

    /// Whether its registry's checks let it be served, with `grace` allowed for.
    pub fn passes_checks(&self, health: Health) -> bool {
        health.admits(self.status_in_grace.unwrap_or(self.registry_status))
    }

    /// An operator has taken it out, which is no failure.
    pub fn is_resting(&self) -> bool {
        self.is_drained || self.instance.all_checks().any(|check| check.is_maintenance())
    }

    /// Worked out each time, since every face keeps what it has made of them.
    pub fn addresses(&self) -> Addresses {
        let Instance { address, tagged_addresses, node, .. } = &*self.instance;
        let (own, _) = place(address.as_ref(), tagged_addresses, self.side);
        match self.reached_at {
            ReachedAt::Instance => own,
            ReachedAt::Node | ReachedAt::NodeName => own.or(node_place(node, self.side).0),
        }
    }

    /// The one address to show. Of two families, the one that it was registered with.
    pub fn address(&self) -> Option<Address> {
        let registered = self.instance.plain_address().and_then(Address::ip);
        let ip = self.addresses().iter().min_by_key(|ip| Some(*ip) != registered);
        ip.map(Address::Ip).or_else(|| Some(Address::Host(self.host()?.into())))
    }

    /// Its host name, if it has no IP address.
    fn host(&self) -> Option<&str> {
        let Instance { address, tagged_addresses, node, .. } = &*self.instance;
        match self.reached_at {
            _ if !self.addresses().is_empty() => None,
            ReachedAt::Instance => place(address.as_ref(), tagged_addresses, self.side).1,
            ReachedAt::Node | ReachedAt::NodeName => node_place(node, self.side).1,
        }
    }

    /// `None` for a peer's instance, and until the local datacenter has a name.
    pub fn datacenter(&self) -> Option<&str> {
        self.service.datacenter.as_deref()
    }

    pub fn namespace(&self) -> &str {
        &self.service.namespace
    }

    pub fn location(&self) -> Location {
        let target = match self.host() {
            Some(host) => Target::Host(host.into()),
            None if self.reached_at == ReachedAt::NodeName => Target::Node,
            None => Target::Addr,
        };
        let Self { port, priority, weight, .. } = *self;
        let (datacenter, node) =
            (self.service.datacenter.clone(), self.names_node.then(|| Arc::clone(&self.instance.node)));
        Location { target, addresses: self.addresses(), port, priority, weight, datacenter, node }
    }

    pub(super) fn named_port(&self, name: &Text) -> Option<u16> {
        self.instance.details().ports.iter().find(|port| port.name.eq_ignore_ascii_case(name)).map(|port| port.port)
    }

    pub(super) fn at_port(&self, name: &Text) -> Option<Self> {
        Some(Self { port: self.named_port(name)?, ..self.clone() })
    }
}

impl Surroundings<'_> {
    /// A service whose address is its own name would be a CNAME to itself.
    fn is_name_of(&self, id: &ServiceId, host: &str) -> bool {
        let in_datacenter = |datacenter| Key::service(Scope::new(datacenter, &id.namespace), &id.name).into_owned();
        Key::from_name(host, &self.rules.domains).is_some_and(|key| {
            key == in_datacenter(id.datacenter.as_deref()) || (self.is_local && key == in_datacenter(None))
        })
    }
}

pub(super) fn node_place(node: &Node, side: Side) -> (Addresses, Option<&str>) {
    place(node.address.as_ref(), &node.tagged_addresses, side)
}

pub(super) fn tagged<'a>(all: &'a [TaggedAddress], tag: &str) -> Option<&'a TaggedAddress> {
    all.iter().find(|tagged| *tagged.tag == tag)
}

/// A tagged address of each family beats the plain one. A host name counts only without any IP.
fn place<'a>(plain: Option<&'a Address>, all: &'a [TaggedAddress], side: Side) -> (Addresses, Option<&'a str>) {
    let lan = |tag| tagged(all, tag).map(|tagged| &tagged.address);
    let wan = |tag| lan(tag).filter(|_| side == Side::Wan);
    let plain = wan("wan").or(plain);
    let v4 = wan("wan_ipv4").or_else(|| lan("lan_ipv4"));
    let v6 = wan("wan_ipv6").or_else(|| lan("lan_ipv6"));
    let addresses: Addresses = [v4, v6, plain].into_iter().flatten().filter_map(Address::ip).collect();
    match plain {
        Some(Address::Host(host)) if addresses.is_empty() => (addresses, Some(host)),
        _ => (addresses, None),
    }
}

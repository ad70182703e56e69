//! Where one instance is reached: Consul's rules for addresses, ports, weights and SRV targets.

use std::sync::Arc;

use super::policy::{Prefer, priority};
use super::{Located, Location, Policy, Rules, Target};
use crate::catalog::{Address, Instance, Member, Meta, Node, ServiceId, SourceId, Status, TaggedAddress};
use crate::key::{Addresses, Key, Kind, Scope};

/// In this order, so that an SRV answer reads only the start.
#[repr(C)]
pub struct Endpoint {
    pub location: Location,
    /// Its node's name, if the node has meta to give as TXT records.
    meta_owner: Option<Box<Target>>,
    pub instance: Arc<Instance>,
    service: Arc<ServiceId>,
    pub source: SourceId,
    pub status: Status,
    /// Its state without the agent's check, while `grace` lasts.
    pub(super) status_in_grace: Option<Status>,
    /// On this host, under `prefer = "node"`.
    pub(super) is_preferred: bool,
    side: Side,
    uses_node: bool,
}

/// What all endpoints of a service share.
pub(super) struct Setting<'a> {
    pub rules: &'a Rules,
    pub policy: &'a Policy,
    pub id: &'a Arc<ServiceId>,
    pub is_local: bool,
    /// Whether `<node>.node.<dc>` would lead to these instances' nodes.
    pub names_nodes: bool,
}

/// Which of the tagged addresses apply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Lan,
    Wan,
}

impl Endpoint {
    pub(super) fn new(member: &Member, setting: &Setting<'_>, is_in_grace: bool) -> Self {
        let instance = &member.instance;
        let side = setting.rules.side(setting.is_local);
        let (own, own_host) = place(instance.address.as_ref(), &instance.tagged_addresses, side);
        let own_host = own_host.filter(|host| !setting.is_own_name(host));
        let uses_node = own_host.is_none() && (instance.address.is_none() || own.is_empty());
        let (addresses, host) = match node_place(&instance.node, side) {
            (of_node, host) if uses_node => (own.or(of_node), host.filter(|_| own.is_empty())),
            _ => (own, own_host),
        };

        let plain_node_ip = instance.node.address.as_ref().and_then(Address::ip);
        let is_at_node =
            instance.address.is_none() && own.is_empty() && addresses.iter().any(|ip| Some(ip) == plain_node_ip);
        let datacenter = setting.id.datacenter.as_deref();
        let node_name = || Target::in_zone(&instance.node.name, Kind::Node, datacenter).filter(|_| setting.names_nodes);
        let target = match host {
            Some(host) => Target::host(host),
            None => is_at_node.then(node_name).flatten().unwrap_or_else(|| Target::addr(addresses, datacenter)),
        };

        let status = instance.status();
        let apart_from_agent =
            || instance.all_checks().filter(|check| !check.is_agent()).map(|check| check.status).max();
        let status_in_grace = is_in_grace.then(|| apart_from_agent().unwrap_or_default());
        let weight = match status_in_grace.unwrap_or(status) {
            Status::Passing => instance.weights.passing,
            Status::Warning | Status::Critical => instance.weights.warning,
        };
        let wan_port = tagged(&instance.tagged_addresses, "wan")
            .map(|wan| wan.port)
            .filter(|port| side == Side::Wan && *port != 0);
        let weight = weight.saturating_mul(setting.policy.weight_scale.get());

        Self {
            location: Location::new(target, addresses, wan_port.unwrap_or(instance.port), priority(instance), weight),
            instance: Arc::clone(instance),
            source: member.source,
            service: Arc::clone(setting.id),
            status,
            status_in_grace,
            is_preferred: setting.policy.prefer == Prefer::Node
                && setting.is_local
                && instance.node.name.eq_ignore_ascii_case(&setting.rules.node),
            meta_owner: (!instance.node.meta.is_empty()).then(node_name).flatten().map(Box::new),
            side,
            uses_node,
        }
    }

    /// The one address to show. Of two families, the one that it was registered with.
    pub fn address(&self) -> Option<Address> {
        let registered = self.instance.plain_address().and_then(Address::ip);
        let ip = self.location.addresses.iter().min_by_key(|ip| Some(*ip) != registered);
        let Instance { address, tagged_addresses, node, .. } = &*self.instance;
        let host = || {
            if self.uses_node {
                node_place(node, self.side).1
            } else {
                place(address.as_ref(), tagged_addresses, self.side).1
            }
        };
        ip.map(Address::Ip).or_else(|| Some(Address::Host(host()?.into())))
    }

    /// `None` for a peer's instance, and until the local datacenter has a name.
    pub fn datacenter(&self) -> Option<&str> {
        self.service.datacenter.as_deref()
    }
}

impl Located for Arc<Endpoint> {
    fn location(&self) -> &Location {
        &self.location
    }

    fn node_meta(&self) -> Option<(&Target, &Meta)> {
        Some((self.meta_owner.as_deref()?, &self.instance.node.meta))
    }
}

impl Setting<'_> {
    /// A service whose address is its own name would be a CNAME to itself.
    fn is_own_name(&self, host: &str) -> bool {
        let in_datacenter =
            |datacenter| Key::service(Scope::new(datacenter, &self.id.namespace), &self.id.name).into_owned();
        Key::from_name(host, &self.rules.domains).is_some_and(|key| {
            key == in_datacenter(self.id.datacenter.as_deref()) || (self.is_local && key == in_datacenter(None))
        })
    }
}

pub(super) fn node_place(node: &Node, side: Side) -> (Addresses, Option<&str>) {
    place(node.address.as_ref(), &node.tagged_addresses, side)
}

pub(super) fn tagged<'a>(all: &'a [TaggedAddress], tag: &str) -> Option<&'a TaggedAddress> {
    all.iter().find(|tagged| tagged.tag == tag)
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

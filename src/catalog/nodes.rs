//! The nodes of one datacenter, by name, ID and address. A change costs by the one node.

use std::net::IpAddr;
use std::sync::Arc;

use foldhash::HashMap;
use imbl::OrdSet;
use smallvec::SmallVec;

use super::{Map, Node, Service, Text, fold};

/// Lower-cased.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId {
    /// `None` is the local datacenter.
    pub datacenter: Option<Text>,
    pub name: Text,
}

/// The versions of one node that instances refer to, the newest last, with how many refer to each.
type Versions = SmallVec<[(Arc<Node>, usize); 1]>;

#[derive(Clone, Default)]
pub struct Nodes {
    listed: Map<Text, Arc<Node>>,
    /// These two lead to names in `listed`.
    by_address: OrdSet<(IpAddr, Text)>,
    by_id: OrdSet<(Text, Text)>,
    /// `example.com` and `com`, if there is a node `a.example.com`, with the number of such nodes.
    parents: Map<Text, usize>,
    /// Nodes whose address an instance uses. They are taken from the instances themselves, so an
    /// SRV target resolves even before the list catches up.
    hosting: Map<Text, Versions>,
}

impl NodeId {
    pub fn new(datacenter: Option<&str>, name: &str) -> Self {
        Self { datacenter: datacenter.map(fold), name: fold(name) }
    }

    pub fn in_datacenter(&self, datacenter: Option<&Text>) -> Self {
        Self { datacenter: datacenter.cloned(), name: self.name.clone() }
    }
}

impl Nodes {
    /// By lower-cased name, else by an unambiguous prefix of the ID, as Consul does.
    pub fn get(&self, name: &str) -> Option<&Arc<Node>> {
        let hosting = self.hosting.get(name).and_then(|versions| versions.last()).map(|(node, _)| node);
        hosting.or_else(|| self.listed.get(name)).or_else(|| self.with_id(name))
    }

    /// The first by name.
    pub fn at_address(&self, ip: IpAddr) -> Option<&Arc<Node>> {
        let (_, name) = self.by_address.get_next(&(ip, Text::default())).filter(|(found, _)| *found == ip)?;
        self.listed.get(name)
    }

    pub fn is_parent(&self, name: &str) -> bool {
        self.parents.contains_key(name)
    }

    /// Lower-cased, in no order.
    pub fn names(&self) -> impl Iterator<Item = &Text> {
        self.listed.keys().chain(self.hosting.keys().filter(|name| !self.listed.contains_key(*name)))
    }

    pub(super) fn listed(&self) -> impl Iterator<Item = &Text> {
        self.listed.keys()
    }

    fn with_id(&self, prefix: &str) -> Option<&Arc<Node>> {
        let digits = prefix.bytes().filter(u8::is_ascii_hexdigit).count();
        if digits < 2 || digits % 2 != 0 {
            return None;
        }
        let from = (Text::from(prefix), Text::default());
        let mut matches = self.by_id.range(from..).take_while(|(id, _)| id.starts_with(prefix));
        let (_, name) = matches.next().filter(|_| matches.next().is_none())?;
        self.listed.get(name)
    }

    /// Lists the node under its lower-cased `name`, or with `None` takes it off the list.
    pub(super) fn set_listed(&mut self, name: &Text, new: Option<&Arc<Node>>) {
        if self.listed.get(name) == new {
            return;
        }
        let ip_of = |node: &Node| node.address.as_ref()?.ip();
        let parents = || name.match_indices('.').map(|(dot, _)| Text::from(&name[dot + 1..]));
        if let Some(old) = self.listed.remove(name) {
            ip_of(&old).and_then(|ip| self.by_address.remove(&(ip, name.clone())));
            self.by_id.remove(&(old.id.clone(), name.clone()));
            for parent in parents() {
                if let Some(count @ 2..) = self.parents.remove(&parent) {
                    self.parents.insert(parent, count - 1);
                }
            }
        }
        if let Some(new) = new {
            self.by_address.extend(ip_of(new).map(|ip| (ip, name.clone())));
            self.by_id.extend((!new.id.is_empty()).then(|| (new.id.clone(), name.clone())));
            parents().for_each(|parent| *self.parents.entry(parent).or_default() += 1);
            self.listed.insert(name.clone(), Arc::clone(new));
        }
    }

    /// Follows one service from `old` to `new`, touching only the nodes that differ.
    pub(super) fn rehost(&mut self, old: Option<&Service>, new: Option<&Service>) {
        let mut differences: HashMap<*const Node, (&Arc<Node>, isize)> = HashMap::default();
        for (service, step) in [(old, -1), (new, 1)] {
            let instances = service.iter().flat_map(|service| &service.members).map(|member| &member.instance);
            for instance in instances.filter(|instance| instance.address.is_none()) {
                differences.entry(Arc::as_ptr(&instance.node)).or_insert((&instance.node, 0)).1 += step;
            }
        }
        for (node, step) in differences.into_values().filter(|(_, step)| *step != 0) {
            let name = fold(&node.name);
            let mut versions = self.hosting.remove(&name).unwrap_or_default();
            match versions.iter_mut().find(|(known, _)| known == node) {
                Some((_, count)) => *count = count.saturating_add_signed(step),
                None => versions.push((Arc::clone(node), step.try_into().unwrap_or(0))),
            }
            versions.retain(|(_, count)| *count > 0);
            if !versions.is_empty() {
                self.hosting.insert(name, versions);
            }
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.listed.is_empty()
    }
}

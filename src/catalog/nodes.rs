//! The nodes of one datacenter, by name, ID and address.

use std::net::IpAddr;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{Map, Node, Service, Text, fold};

#[derive(Clone, Default)]
pub struct Nodes {
    listed: Arc<Listed>,
    /// Nodes whose address an instance uses, with the number of such instances. They are taken
    /// from the instances themselves, so an SRV target resolves even before the list catches up.
    hosting: Map<Text, (Arc<Node>, usize)>,
}

#[derive(Default)]
struct Listed {
    by_name: HashMap<Text, Arc<Node>>,
    by_address: HashMap<IpAddr, Arc<Node>>,
    sorted_by_id: Vec<Arc<Node>>,
    /// `example.com` and `com`, if there is a node `a.example.com`.
    parents: HashSet<Text>,
}

impl Nodes {
    /// By lower-cased name, else by an unambiguous prefix of the ID, as Consul does.
    pub fn get(&self, name: &str) -> Option<&Arc<Node>> {
        let hosting = self.hosting.get(name).map(|(node, _)| node);
        hosting.or_else(|| self.listed.by_name.get(name)).or_else(|| self.by_id(name))
    }

    pub fn by_address(&self, ip: IpAddr) -> Option<&Arc<Node>> {
        self.listed.by_address.get(&ip)
    }

    pub fn is_parent(&self, name: &str) -> bool {
        self.listed.parents.contains(name)
    }

    /// Lower-cased, in no order.
    pub fn names(&self) -> impl Iterator<Item = &Text> {
        let unlisted = self.hosting.keys().filter(|name| !self.listed.by_name.contains_key(*name));
        self.listed.by_name.keys().chain(unlisted)
    }

    fn by_id(&self, prefix: &str) -> Option<&Arc<Node>> {
        let digits = prefix.bytes().filter(u8::is_ascii_hexdigit).count();
        if digits < 2 || digits % 2 != 0 {
            return None;
        }
        let nodes = &self.listed.sorted_by_id;
        let first = nodes.partition_point(|node| node.id.as_str() < prefix);
        let mut matches = nodes[first..].iter().take_while(|node| node.id.starts_with(prefix));
        matches.next().filter(|_| matches.next().is_none())
    }

    /// The first node of each name wins.
    pub(super) fn set_listed<'a>(&mut self, nodes: impl Iterator<Item = &'a Arc<Node>>) {
        let mut listed = Listed::default();
        for node in nodes {
            listed.by_name.entry(fold(&node.name)).or_insert_with(|| Arc::clone(node));
        }
        for (name, node) in &listed.by_name {
            let suffixes = name.match_indices('.').map(|(dot, _)| Text::from(&name[dot + 1..]));
            listed.parents.extend(suffixes);
            if let Some(ip) = node.address.as_ref().and_then(|address| address.ip()) {
                let holder = listed.by_address.entry(ip).or_insert_with(|| Arc::clone(node));
                if node.name < holder.name {
                    *holder = Arc::clone(node);
                }
            }
        }
        listed.sorted_by_id = listed.by_name.values().filter(|node| !node.id.is_empty()).cloned().collect();
        listed.sorted_by_id.sort_by(|a, b| a.id.cmp(&b.id));
        self.listed = Arc::new(listed);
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
        let mut differences: Vec<_> = differences.into_values().filter(|(_, step)| *step != 0).collect();
        differences.sort_by_key(|(_, step)| *step);
        for (node, step) in differences {
            let name = fold(&node.name);
            let (held, count) = self.hosting.remove(&name).unwrap_or_else(|| (Arc::clone(node), 0));
            if let count @ 1.. = count.saturating_add_signed(step) {
                self.hosting.insert(name, (if step > 0 { Arc::clone(node) } else { held }, count));
            }
        }
    }
}

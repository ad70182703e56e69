//! The node dump: every instance of a datacenter in one reply.

use std::fmt;
use std::sync::Arc;

use serde::Deserializer;
use serde::de::{SeqAccess, Visitor};
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::DatacenterReader;
use crate::catalog::{Locality, Node, fold};
use crate::source::consul::api::{Mode, Read, Stamp, is_addressable, translates};
use crate::source::consul::mirror::{Dump, Held, Nodes, find, sort};
use crate::source::consul::wire::{self, WireNode, WireService};
use crate::source::{Context, Fault, FaultKind};

/// Not a stable API, but the only one that gives every instance in one reply.
const DUMP_PATH: &str = "/v1/internal/ui/nodes";
const DUMP_LIMIT: u64 = 2 << 30;
const VERSION_KEY: &str = "consul-version";

impl DatacenterReader {
    /// `None` if this server has no dump that can be used.
    pub(super) async fn dump(&self, held: Held, nodes: Arc<Nodes>, mode: Mode) -> Result<Option<Read<Dump>>, Fault> {
        // The dump of another namespace lacks the checks on nodes, so a dead node would pass for healthy.
        if self.api.has_namespace() {
            return Ok(None);
        }
        let _permit = self.reads.acquire().await;
        let asked = Instant::now();
        let reply = self.api.remote.send(&self.api.request(DUMP_PATH, self.scope(), mode).limit(DUMP_LIMIT)).await?;
        // Such an agent rewrites another datacenter's addresses in every reply but this one.
        let is_translating = self.datacenter.is_some() && translates(&reply);
        match reply.status() {
            200 if !is_translating => {}
            429 | 503 => return Err(reply.fault().await),
            _ => return Ok(None),
        }
        let stamp = Stamp::of(&reply, asked, mode)?;
        let parser = DumpParser { held, nodes, context: self.api.context.clone(), dump: Dump::default() };
        let parsed =
            reply.parse(|body| Ok(serde_json::Deserializer::from_reader(body).deserialize_seq(parser).ok())).await;
        match parsed {
            Err(fault) if fault.kind() == FaultKind::TooLarge => Ok(None),
            parsed => Ok(parsed?.filter(|dump| !dump.services.is_empty()).map(|value| Read { value, stamp })),
        }
    }
}

/// Takes the dump a node at a time, and keeps of it only what differs from what is held.
struct DumpParser {
    held: Held,
    nodes: Arc<Nodes>,
    context: Context,
    dump: Dump,
}

impl DumpParser {
    fn add(&mut self, dumped: &WireNode<'_>) {
        let mut node = self.node(dumped);
        let mut last_modified = dumped.checks.iter().map(|check| check.modify_index).max().unwrap_or_default();
        for service in dumped.services.iter().filter_map(|raw| wire::entry::<WireService>(raw, &self.context)) {
            let name = fold(&service.service);
            if !is_addressable(&name) {
                continue;
            }
            last_modified = last_modified.max(service.modify_index);
            let checks = wire::checks(&dumped.checks, |check| wire::is_same_id(&check.service_id, service.id()));
            let mut instance = service.into_instance(Arc::clone(&node), checks);
            let siblings = self.dump.services.entry(name.clone()).or_default();
            // The instances of a service mostly have the same meta.
            if let Some(sibling) = siblings.last().filter(|sibling| sibling.meta == instance.meta) {
                instance.meta = sibling.meta.clone();
            }
            let held = self.held.get(&name).and_then(|held| find(&held.instances, &instance));
            let instance = held.filter(|held| ***held == instance).cloned().unwrap_or_else(|| Arc::new(instance));
            node = Arc::clone(&instance.node);
            siblings.push(instance);
        }
        self.dump.last_modified = self.dump.last_modified.max(last_modified);
    }

    /// The node as every other endpoint gives it. The dump adds a key to its meta, and has no locality.
    fn node(&self, dumped: &WireNode<'_>) -> Arc<Node> {
        let mut node = dumped.to_node(&dumped.checks);
        let listed = self.nodes.get(&fold(&node.name));
        let has_version = |node: &Node| node.meta.iter().any(|(key, _)| key == VERSION_KEY);
        if has_version(&node) && !listed.is_some_and(|listed| has_version(listed)) {
            node.meta = node.meta.iter().filter(|(key, _)| *key != VERSION_KEY).collect();
        }
        if let Some(listed) = listed.filter(|_| node.locality == Locality::default()) {
            node.locality = listed.locality.clone();
        }
        listed.filter(|listed| ***listed == node).cloned().unwrap_or_else(|| Arc::new(node))
    }
}

impl<'de> Visitor<'de> for DumpParser {
    type Value = Dump;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of nodes")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut nodes: A) -> Result<Dump, A::Error> {
        while let Some(raw) = nodes.next_element::<Box<RawValue>>()? {
            // Nodes that were imported from peers are in the same list.
            if let Some(node) = wire::entry::<WireNode>(&raw, &self.context).filter(|node| node.peer_name.is_empty()) {
                self.add(&node);
            }
        }
        self.dump.services.values_mut().for_each(|instances| *instances = sort(std::mem::take(instances)));
        Ok(self.dump)
    }
}

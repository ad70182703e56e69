//! The node dump: every instance of a datacenter in one reply.

use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use serde::Deserializer;
use serde::de::{SeqAccess, Visitor};
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::DatacenterReader;
use crate::catalog::{Text, fold};
use crate::source::consul::api::{Mode, Read, Stamp, is_addressable, translates};
use crate::source::consul::mirror::{Held, Instances, find, sort};
use crate::source::consul::wire::{self, WireNode, WireService};
use crate::source::{Context, Fault};

/// Not a stable API, but the only one that gives every instance in one reply.
const DUMP_PATH: &str = "/v1/internal/ui/nodes";
const DUMP_LIMIT: u64 = 2 << 30;

impl DatacenterReader {
    /// `None` if this server has no dump that can be used.
    pub(super) async fn dump(&self, held: Held, mode: Mode) -> Result<Option<Read<HashMap<Text, Instances>>>, Fault> {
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
        let dump = Dump { held, context: self.api.context.clone(), services: HashMap::default() };
        let parsed =
            reply.parse(|body| Ok(serde_json::Deserializer::from_reader(body).deserialize_seq(dump).ok())).await?;
        Ok(parsed.filter(|services| !services.is_empty()).map(|value| Read { value, stamp }))
    }
}

/// Takes the dump a node at a time, and keeps of it only what differs from what is held.
struct Dump {
    held: Held,
    context: Context,
    services: HashMap<Text, Instances>,
}

impl Dump {
    fn add(&mut self, listed: &WireNode<'_>) {
        let mut node = Arc::new(listed.to_node(&listed.checks));
        for service in listed.services.iter().filter_map(|raw| wire::entry::<WireService>(raw, &self.context)) {
            let name = fold(&service.service);
            if !is_addressable(&name) {
                continue;
            }
            let instance = service.into_instance(Arc::clone(&node), &listed.checks);
            let held = self.held.get(&name).and_then(|held| find(&held.instances, &instance));
            let instance = held.filter(|held| ***held == instance).cloned().unwrap_or_else(|| Arc::new(instance));
            node = Arc::clone(&instance.node);
            self.services.entry(name).or_default().push(instance);
        }
    }
}

impl<'de> Visitor<'de> for Dump {
    type Value = HashMap<Text, Instances>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of nodes")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut nodes: A) -> Result<Self::Value, A::Error> {
        while let Some(raw) = nodes.next_element::<Box<RawValue>>()? {
            // Nodes that were imported from peers are in the same list.
            if let Some(node) = wire::entry::<WireNode>(&raw, &self.context).filter(|node| node.peer_name.is_empty()) {
                self.add(&node);
            }
        }
        Ok(self.services.into_iter().map(|(name, instances)| (name, sort(instances))).collect())
    }
}

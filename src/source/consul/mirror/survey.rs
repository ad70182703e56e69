//! Reads every service of a datacenter: from the node dump, or else one by one.

use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Deserializer;
use serde::de::{SeqAccess, Visitor};
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::model::{Instances, find, sort};
use super::site::Site;
use crate::catalog::{Registration, Text, fold};
use crate::source::consul::api::{Mode, Read, Stamp, is_addressable, translates};
use crate::source::consul::wire::{self, WireNode, WireService};
use crate::source::{Context, Fault};

/// Not a stable API, but the only one that gives every instance in one reply.
const DUMP_PATH: &str = "/v1/internal/ui/nodes";
const DUMP_LIMIT: u64 = 2 << 30;
/// Up to this many services, reading each is as quick as the dump.
pub const FEW_SERVICES: usize = 50;
/// Leaves turns for the reads that cannot wait for the end of a sweep.
const SWEEP_READS: usize = 2;

/// Has an entry for every service that was asked about, if only an empty one.
pub type Survey = HashMap<Text, Read<Instances>>;

/// The services to ask about, and what is held of each.
pub type Held = HashMap<Text, Arc<Registration>>;

impl Site {
    pub async fn survey(&self, held: Held, mode: Mode) -> Result<Survey, Fault> {
        let names: Vec<Text> = held.keys().cloned().collect();
        if names.len() > FEW_SERVICES
            && let Some(Read { value: dumped, stamp }) = self.dump(held, mode).await?
        {
            let services = names.into_iter().map(|name| (name, Vec::new())).chain(dumped);
            return Ok(services.map(|(name, value)| (name, Read { value, stamp })).collect());
        }
        let read = |name: Text| async move { self.service(&name, mode).await.map(|read| (name, read)) };
        stream::iter(names).map(read).buffer_unordered(SWEEP_READS).try_collect().await
    }

    /// `None` if this server has no dump that can be used.
    async fn dump(&self, held: Held, mode: Mode) -> Result<Option<Read<HashMap<Text, Instances>>>, Fault> {
        let _turn = self.reads.acquire().await;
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

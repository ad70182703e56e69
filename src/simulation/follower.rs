//! A follower, and its link to the keyway above: the real feed at both ends, with the lines held
//! back in between.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use axum::body::{BodyDataStream, to_bytes};
use bytes::Bytes;
use futures_util::StreamExt;
use tokio::sync::watch;

use super::keyway::{Keyway, Settings};
use crate::catalog::{ClusterZone, Delivery, Demand, Identity, SourceSpec, Supplier, Update};
use crate::fault::Fault;
use crate::feed::{DemandReply, OFFER_HEADER, PACKED, Subset, Unpacker, parse};
use crate::http;
use crate::source::feed::Mirror;

const SOURCE: &str = "feed";

/// The keyway above, while the link to it is connected.
type Upstream = Arc<Mutex<Option<Arc<http::fixture::Fixture>>>>;

pub struct Follower {
    pub keyway: Keyway,
    pub is_cut_off: bool,
    mirror: Mirror,
    stream: Option<BodyDataStream>,
    /// Two connections in three are packed, and the third is as to an older gateway.
    connections: usize,
    unpacker: Option<Unpacker>,
    lines: VecDeque<Bytes>,
    upstream: Upstream,
}

impl Follower {
    pub async fn start(policy: String) -> Self {
        let identity = Identity { name: SOURCE.into(), reads: Vec::new() };
        let feed = SourceSpec {
            identity,
            required: true,
            max_stale: None,
            hold_removals: Duration::ZERO,
            names_datacenter: true,
            cluster: ClusterZone::Perhaps,
        };
        let keyway = Keyway::start(Settings { sources: vec![feed], datacenter: None, policy }, None).await;
        let upstream = Upstream::default();
        let mirror = Self::start_source(&keyway, &upstream);
        Self {
            keyway,
            is_cut_off: false,
            mirror,
            stream: None,
            connections: 0,
            unpacker: None,
            lines: VecDeque::new(),
            upstream,
        }
    }

    fn start_source(keyway: &Keyway, upstream: &Upstream) -> Mirror {
        keyway.directory.set_suppliers(vec![(SOURCE.into(), Arc::new(OnDemand(Arc::clone(upstream))))]);
        let snapshot = keyway.directory.catalog.snapshot();
        Mirror::new(snapshot.sources[0].saved(), Subset::default(), snapshot.keyway)
    }

    pub async fn restart(&mut self, keeps_state: bool) {
        self.disconnect().await;
        self.keyway.restart(keeps_state).await;
        self.mirror = Self::start_source(&self.keyway, &self.upstream);
    }

    pub fn is_connected(&self) -> bool {
        self.stream.is_some()
    }

    /// The lines that were on their way are lost.
    pub async fn disconnect(&mut self) {
        (self.stream, *self.upstream.lock().unwrap()) = (None, None);
        self.lines.clear();
        self.publish(vec![Update::Fault("the connection broke".into())]).await;
    }

    /// Connects if it can, and then handles up to `count` of the lines that have been sent.
    pub async fn receive(&mut self, above: &Arc<http::fixture::Fixture>, count: usize) {
        if self.stream.is_none() && !self.is_cut_off {
            self.connections += 1;
            self.unpacker = (!self.connections.is_multiple_of(3)).then(Unpacker::new);
            let held = Arc::new(self.mirror.held());
            let offer = held.offer().await.map(|offer| offer.header()).unwrap_or_default();
            let coding = if self.unpacker.is_some() { PACKED } else { "identity" };
            let response = above.get_with("/feed", &[("accept-encoding", coding), (OFFER_HEADER, &offer)]).await;
            if response.status().is_success() {
                self.stream = Some(response.into_body().into_data_stream());
                *self.upstream.lock().unwrap() = Some(Arc::clone(above));
                self.mirror.connect("the feed".into(), true);
                if self.unpacker.is_some() {
                    self.mirror.expect_packed(held);
                }
            }
        }
        for _ in 0..count {
            let Some(line) = self.next_line().await else { return };
            let parsed = parse(&line, &mut self.mirror.nodes);
            assert_eq!(parsed.flaws, [""; 0]);
            let updates = self.mirror.apply(parsed).unwrap();
            self.publish(updates).await;
        }
    }

    async fn next_line(&mut self) -> Option<Bytes> {
        /// Longer than the gateway pauses between two rounds.
        const PATIENCE: Duration = Duration::from_millis(25);
        if self.lines.is_empty() {
            match tokio::time::timeout(PATIENCE, self.stream.as_mut()?.next()).await.ok()? {
                Some(Ok(mut chunk)) => {
                    if let Some(unpacker) = &mut self.unpacker {
                        chunk = unpacker.unpack_whole(chunk).into();
                    }
                    self.lines.extend(chunk.split_inclusive(|byte| *byte == b'\n').map(|line| chunk.slice_ref(line)))
                }
                // The gateway has cut off a follower that was too slow.
                _ => self.disconnect().await,
            }
        }
        self.lines.pop_front()
    }

    async fn publish(&self, updates: Vec<Update>) {
        if !updates.is_empty() {
            self.keyway.directory.catalog.sink(SOURCE).publish(updates).await;
        }
    }
}

struct OnDemand(Upstream);

#[async_trait]
impl Supplier for OnDemand {
    async fn get(&self, demand: &Demand) -> Result<Delivery, Fault> {
        let above = self.0.lock().unwrap().clone().ok_or_else(|| Fault::new("cut off"))?;
        let response = above.get(&format!("/feed/demand?{}", serde_urlencoded::to_string(demand).unwrap())).await;
        if !response.status().is_success() {
            return Err(Fault::new("the gateway cannot fetch it"));
        }
        let reply: DemandReply =
            serde_json::from_slice(&to_bytes(response.into_body(), usize::MAX).await.unwrap()).unwrap();
        Ok(Delivery { supply: Arc::new(reply.supply.into()), stale: reply.stale, lease: None })
    }

    fn changes(&self) -> watch::Receiver<()> {
        watch::channel(()).1
    }
}

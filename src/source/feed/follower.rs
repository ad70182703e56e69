//! Follows one of the alternative feeds at a time, and moves on when it fails or has fallen behind.

use std::convert::Infallible;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use bytes::Bytes;
use tokio::sync::watch;
use tokio::time::Instant;

use super::endpoint::Endpoint;
use super::held::Held;
use super::lines::Lines;
use super::mirror::Mirror;
use crate::catalog::Update;
use crate::feed::{Message, SharedNodes, Subset, parse};
use crate::source::{Attempt, Context, Fault};

/// From a `reset` to its `synced`. Heartbeats alone must not pass old data off as current.
const SYNC_TIMEOUT: Duration = Duration::from_mins(5);
/// While the feed in use is stale or incomplete, the others are tried after this long, or up to twice it.
const LOOK_AROUND: Duration = Duration::from_secs(4);
/// A flaw may quote the line, which may be huge.
const MAX_FLAW: usize = 300;

pub struct Follower {
    context: Context,
    subset: Subset,
    endpoints: Arc<[Endpoint]>,
    /// The position of the endpoint that on-demand names should come from.
    in_use: watch::Sender<usize>,
    /// The position of the endpoint to try first.
    first: usize,
    mirror: Mirror,
    /// What to offer, kept from one failed attempt to the next since digesting it takes a while.
    held: Option<Arc<Held>>,
}

/// Set while the feed in use is stale or incomplete: what to offer to the others.
type Unsound = ArcSwapOption<Held>;

/// A feed that has shown a sign of life.
struct Opened {
    position: usize,
    first_line: Bytes,
    lines: Lines,
    offered: Arc<Held>,
}

impl Follower {
    pub fn new(mut context: Context, subset: Subset, endpoints: Arc<[Endpoint]>, in_use: watch::Sender<usize>) -> Self {
        let mirror = Mirror::new(std::mem::take(&mut context.held), subset.clone(), context.keyway);
        Self { context, subset, endpoints, in_use, first: 0, mirror, held: None }
    }

    async fn follow(&mut self, opened: Opened, unsound: &Unsound) -> Result<Infallible, Fault> {
        let Opened { position, first_line: mut line, mut lines, offered } = opened;
        let endpoint = &self.endpoints[position];
        self.in_use.send_if_modified(|in_use| std::mem::replace(in_use, position) != position);
        self.mirror.connect(endpoint.to_string(), endpoint.http.is_some());
        match lines.is_packed() {
            true => self.mirror.expect_packed(offered),
            // Or it would hold the old version of every service for as long as the connection lasts.
            false => drop(offered),
        }
        self.context.sink.send([Update::Address(endpoint.origin.to_string())]).await;
        let mut last_synced = Instant::now();
        loop {
            let parsed = parse(&line, &mut self.mirror.nodes);
            for flaw in &parsed.flaws {
                self.context.skipped(format_args!("line {}: {flaw:.MAX_FLAW$}", lines.number));
            }
            let mut updates = self.mirror.apply(parsed).map_err(|refusal| {
                // The offer may be the cause, so the next attempt makes none.
                self.held = Some(Arc::default());
                lines.fault(&refusal)
            })?;
            if !self.mirror.is_synced() && last_synced.elapsed() > endpoint.heartbeat_timeout {
                updates.extend(self.mirror.fall_behind(last_synced));
            }
            if !updates.is_empty() {
                self.context.sink.send(updates).await;
            }
            if self.mirror.is_sound() != unsound.load().is_none() {
                unsound.store((!self.mirror.is_sound()).then(|| Arc::new(self.mirror.held())));
            }
            if self.mirror.is_synced() {
                (last_synced, self.held) = (Instant::now(), None);
            } else if last_synced.elapsed() > SYNC_TIMEOUT.max(endpoint.heartbeat_timeout) {
                return Err(lines.fault("never finished its catalog; it must end that with {\"type\":\"synced\"}"));
            }
            line = lines.next().await?;
        }
    }
}

impl Attempt for Follower {
    async fn attempt(&mut self) -> Result<ControlFlow<()>, Fault> {
        let (endpoints, subset) = (Arc::clone(&self.endpoints), self.subset.clone());
        let alternatives = Alternatives { endpoints: &endpoints, subset: &subset };
        let held = Arc::clone(self.held.get_or_insert_with(|| Arc::new(self.mirror.held())));
        let mut opened = alternatives.first_to_open(self.first, held).await?;
        loop {
            let (position, unsound) = (opened.position, Unsound::empty());
            self.first = position + 1;
            opened = tokio::select! {
                Err(fault) = self.follow(opened, &unsound) => {
                    endpoints[position].leave(&fault);
                    return Err(fault);
                }
                better = alternatives.better_than(position, &unsound) => better,
            };
        }
    }

    async fn failed(&mut self, fault: Fault) {
        self.context.report(&fault).await;
    }
}

struct Alternatives<'a> {
    endpoints: &'a [Endpoint],
    subset: &'a Subset,
}

impl Alternatives<'_> {
    /// Each position once, starting at `first`.
    fn round(&self, first: usize) -> impl Iterator<Item = usize> + use<> {
        let count = self.endpoints.len();
        (first..first + count).map(move |position| position % count)
    }

    async fn open(&self, position: usize, offered: Arc<Held>) -> Result<Opened, Fault> {
        let endpoint = &self.endpoints[position];
        let opening = async {
            let mut lines = endpoint.open(self.subset, &offered).await?;
            Ok(Opened { position, first_line: lines.next().await?, lines, offered })
        };
        opening.await.inspect_err(|fault| endpoint.leave(fault))
    }

    async fn first_to_open(&self, first: usize, held: Arc<Held>) -> Result<Opened, Fault> {
        let mut blamed = Fault::new("the feed has no address");
        for position in self.round(first) {
            match self.open(position, Arc::clone(&held)).await {
                Ok(opened) => return Ok(opened),
                // Blaming the same one each time keeps the log quiet during an outage.
                Err(fault) if position == 0 => blamed = fault,
                Err(fault) => tracing::debug!("{fault}"),
            }
        }
        Err(blamed)
    }

    /// A gateway that is cut off from its registry answers as readily as one that is not.
    async fn better_than(&self, in_use: usize, unsound: &Unsound) -> Opened {
        loop {
            tokio::time::sleep(LOOK_AROUND.mul_f64(1.0 + fastrand::f64())).await;
            for position in self.round(in_use).skip(1) {
                if let Some(held) = unsound.load_full()
                    && let Ok(opened) = self.open(position, held).await
                    && opened.claims_to_be_sound()
                {
                    tracing::info!("moving to {}, whose data is current", self.endpoints[position]);
                    return opened;
                }
            }
        }
    }
}

impl Opened {
    fn claims_to_be_sound(&self) -> bool {
        let message = parse(&self.first_line, &mut SharedNodes::default()).message;
        matches!(message, Some(Message::Reset { condition, .. }) if condition.is_sound())
    }
}

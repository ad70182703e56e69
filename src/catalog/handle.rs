//! The catalog as others hold it: a queue into the writer, and snapshots and wake-ups out of it.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex};

use arc_swap::{ArcSwap, Guard};
use tokio::sync::{broadcast, mpsc, oneshot, watch};

use super::writer::Writer;
use super::{Backlog, Change, Compiled, Observation, Snapshot, SourceSpec, Text, Update};

/// Sources wait when this many batches are queued.
const QUEUE: usize = 1024;
/// A subscriber that falls this many snapshots behind must start again.
const CHANGES_KEPT: usize = 1024;
/// Watchers share this many wake-ups by the hash of their service's name.
const WAKE_UPS: usize = 1024;

/// What the settings say of the catalog.
pub struct Layout<S: Compiled> {
    pub sources: Vec<SourceSpec>,
    pub datacenter: Option<String>,
    pub rules: S::Rules,
}

pub struct Catalog<S: Compiled> {
    published: Arc<Published<S>>,
    batches: mpsc::Sender<Batch>,
    layouts: mpsc::Sender<(Layout<S>, oneshot::Sender<()>)>,
}

/// One source's way into the catalog.
#[derive(Clone)]
pub struct Sink {
    source: Text,
    batches: mpsc::Sender<Batch>,
}

struct Batch {
    input: Input,
    published: Option<oneshot::Sender<()>>,
}

enum Input {
    /// From the source with this name.
    Updates(Text, Vec<Update>),
    Observations(Vec<Observation>),
}

struct Published<S: Compiled> {
    current: ArcSwap<Snapshot<S>>,
    changes: broadcast::Sender<Arc<Change<S>>>,
    /// Held from when a snapshot is served until its change is in the stream.
    announcing: Mutex<()>,
    any_change: watch::Sender<()>,
    by_name: Box<[watch::Sender<()>]>,
}

impl<S: Compiled> Catalog<S> {
    /// Starts the writer, which ends when the catalog and all its sinks are dropped.
    pub fn start(layout: Layout<S>) -> Self {
        let mut writer = Writer::new(layout);
        let published = Arc::new(Published {
            current: ArcSwap::from_pointee(Snapshot::empty()),
            changes: broadcast::Sender::new(CHANGES_KEPT),
            announcing: Mutex::new(()),
            any_change: watch::Sender::new(()),
            by_name: (0..WAKE_UPS).map(|_| watch::Sender::new(())).collect(),
        });
        published.announce(writer.publish());
        let (batches, batch_queue) = mpsc::channel(QUEUE);
        let (layouts, layout_queue) = mpsc::channel(1);
        tokio::spawn(write(writer, Arc::clone(&published), batch_queue, layout_queue));
        Self { published, batches, layouts }
    }

    /// Returns once the new layout is in force. A source keeps its data if it keeps its identity.
    pub async fn configure(&self, layout: Layout<S>) {
        let (done, published) = oneshot::channel();
        if self.layouts.send((layout, done)).await.is_ok() {
            published.await.ok();
        }
    }

    /// Returns once readers can see the result.
    pub async fn observe(&self, observations: Vec<Observation>) {
        let (done, published) = oneshot::channel();
        if self.batches.send(Batch { input: Input::Observations(observations), published: Some(done) }).await.is_ok() {
            published.await.ok();
        }
    }

    pub fn sink(&self, source: &str) -> Sink {
        Sink { source: source.into(), batches: self.batches.clone() }
    }

    /// Lock-free. Hold the guard for one batch of work, never across a wait.
    pub fn load(&self) -> Guard<Arc<Snapshot<S>>> {
        self.published.current.load()
    }

    pub fn snapshot(&self) -> Arc<Snapshot<S>> {
        self.published.current.load_full()
    }

    /// Wakes when a service of this lower-cased name, in any datacenter or namespace, may have
    /// changed; with `None`, on every change. Subscribe before reading the snapshot.
    pub fn wake_ups(&self, service: Option<&str>) -> watch::Receiver<()> {
        service.map_or(&self.published.any_change, |name| self.published.wake_up_for(name)).subscribe()
    }

    /// Every change from now on. A reader that falls behind loses some.
    pub fn changes(&self) -> broadcast::Receiver<Arc<Change<S>>> {
        self.published.changes.subscribe()
    }

    /// Returns once the stream has the change of every snapshot that has been served.
    pub fn wait_for_stream(&self) {
        drop(self.published.announcing.lock());
    }

    /// The same stream, for a reader that needs only the latest version of what changed.
    pub fn backlog(&self) -> Backlog<S> {
        Backlog::new(self.changes(), self.snapshot())
    }
}

// A derived clone would needlessly demand `S: Clone`.
impl<S: Compiled> Clone for Catalog<S> {
    fn clone(&self) -> Self {
        Self { published: Arc::clone(&self.published), batches: self.batches.clone(), layouts: self.layouts.clone() }
    }
}

impl Sink {
    pub fn source(&self) -> &str {
        &self.source
    }

    /// Readers see all of these updates or none. Waits while the queue is full.
    pub async fn send(&self, updates: impl IntoIterator<Item = Update>) {
        self.enqueue(updates.into_iter().collect(), None).await;
    }

    /// As [`Sink::send`], but returns only when readers can see the result.
    pub async fn publish(&self, updates: impl IntoIterator<Item = Update>) {
        let (done, published) = oneshot::channel();
        self.enqueue(updates.into_iter().collect(), Some(done)).await;
        published.await.ok();
    }

    /// For code that cannot wait. The update is lost if the queue is full.
    pub fn try_send(&self, update: Update) {
        self.batches.try_send(Batch { input: Input::Updates(self.source.clone(), vec![update]), published: None }).ok();
    }

    async fn enqueue(&self, updates: Vec<Update>, published: Option<oneshot::Sender<()>>) {
        // The writer outlives every sink, except while the runtime shuts down.
        self.batches.send(Batch { input: Input::Updates(self.source.clone(), updates), published }).await.ok();
    }
}

impl Input {
    fn give_to<S: Compiled>(self, writer: &mut Writer<S>) {
        match self {
            Self::Updates(source, updates) => updates.into_iter().for_each(|update| writer.apply(&source, update)),
            Self::Observations(observations) => observations.into_iter().for_each(|one| writer.observe(one)),
        }
    }
}

impl<S: Compiled> Published<S> {
    fn wake_up_for(&self, name: &str) -> &watch::Sender<()> {
        &self.by_name[foldhash::fast::FixedState::default().hash_one(name) as usize % WAKE_UPS]
    }

    fn announce(&self, change: Option<Change<S>>) {
        let Some(change) = change else { return };
        let change = Arc::new(change);
        {
            let _announcing = self.announcing.lock();
            self.current.store(Arc::clone(&change.snapshot));
            // Fails only when nobody subscribes.
            self.changes.send(Arc::clone(&change)).ok();
        }
        self.any_change.send_replace(());
        if change.is_wide {
            self.by_name.iter().for_each(|wake_up| wake_up.send_replace(()));
        } else {
            change.services.iter().for_each(|service| self.wake_up_for(&service.id.name).send_replace(()));
        }
    }
}

async fn write<S: Compiled>(
    mut writer: Writer<S>,
    published: Arc<Published<S>>,
    mut batch_queue: mpsc::Receiver<Batch>,
    mut layout_queue: mpsc::Receiver<(Layout<S>, oneshot::Sender<()>)>,
) {
    let mut batches = Vec::new();
    loop {
        let mut waiting = Vec::new();
        let deadline = writer.deadline();
        tokio::select! {
            received = batch_queue.recv_many(&mut batches, QUEUE) => if received == 0 { return },
            Some((layout, done)) = layout_queue.recv() => {
                // What a stopped source still has queued must not reach the one that takes its name.
                for _ in 0..batch_queue.len() {
                    let Ok(batch) = batch_queue.try_recv() else { break };
                    batch.input.give_to(&mut writer);
                    waiting.extend(batch.published);
                }
                writer.configure(layout);
                waiting.push(done);
            }
            Some(()) = async { tokio::time::sleep_until(deadline?).await; Some(()) } => {}
        }
        for batch in batches.drain(..) {
            batch.input.give_to(&mut writer);
            waiting.extend(batch.published);
        }
        published.announce(writer.publish());
        for done in waiting {
            done.send(()).ok();
        }
    }
}

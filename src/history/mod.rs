//! What each name served, and why that changed.
//!
//! 1. `recorder` takes each pair of snapshots from the stream of changes, and `sight` runs the one
//!    lookup on both, for every `subject` that the change may bear on.
//! 2. `changes` turns two `answers` into edits, each with its reason. They go to the `log`, and as
//!    `lines` into `segments`.
//! 3. Before a subject's first edit in a segment stands all that it held. So old segments can go, and
//!    a subject with no later line still holds what the catalog does now.
//! 4. `checkpoint` lets the next run find what changed in between.
//! 5. `scan` reads the segments back, for the `timeline` of one name or a `listing` of all.

mod answers;
mod changes;
mod checkpoint;
mod lines;
mod listing;
mod log;
mod readers;
mod recorder;
mod report;
mod scan;
mod segments;
mod settings;
mod sight;
mod standing;
mod subject;
#[cfg(test)]
mod tests;
mod timeline;

use std::fmt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use arc_swap::ArcSwap;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use self::recorder::Recorder;
pub use self::report::{Change, Changes, Direction, Gap, Instance, Refusal, ServedAt};
pub use self::settings::Settings;
use self::subject::Name;
use self::timeline::Timeline;
use crate::key::Key;
use crate::lookup::Catalog;
use crate::metrics::{counter, gauge};
use crate::moment::Moment;

/// Changes are gathered for this long, which saves a thread's wake-up for each.
const GATHERING: Duration = Duration::from_millis(50);
const SAVE_INTERVAL: Duration = Duration::from_secs(1);

pub struct History {
    recorder: Mutex<Recorder>,
    /// Apart from the recorder, so that a reload and the metrics never wait for the disk.
    settings: ArcSwap<Settings>,
    stats: Arc<Stats>,
}

#[derive(Default)]
struct Stats {
    added: AtomicU64,
    removed: AtomicU64,
    bytes: AtomicU64,
}

impl History {
    /// Records from this moment on, in memory alone without a `state_dir`. It reads no file yet.
    pub fn new(catalog: &Catalog, state_dir: Option<&Path>, settings: Settings) -> Arc<Self> {
        let stats = Arc::<Stats>::default();
        let recorder = Recorder::new(catalog, state_dir.map(|folder| folder.join("history")), Arc::clone(&stats));
        Arc::new(Self { recorder: Mutex::new(recorder), settings: ArcSwap::from_pointee(settings), stats })
    }

    pub fn configure(&self, settings: Settings) {
        self.settings.store(Arc::new(settings));
    }

    /// Runs until `stop` fires, and saves once more then.
    pub async fn run(self: Arc<Self>, mut wake_ups: watch::Receiver<()>, stop: CancellationToken) {
        let mut next_save = Instant::now();
        loop {
            let (is_last, history) = (stop.is_cancelled(), Arc::clone(&self));
            let must_save = is_last || Instant::now() >= next_save;
            if must_save {
                next_save = Instant::now() + SAVE_INTERVAL;
            }
            let round = spawn_blocking(move || if must_save { history.save() } else { history.catch_up() });
            if round.await.is_err() || is_last {
                return;
            }
            let due = async {
                if timeout_at(next_save, wake_ups.changed()).await.is_ok() {
                    sleep(GATHERING).await;
                }
            };
            stop.run_until_cancelled(due).await;
        }
    }

    /// Records what has changed. It may block on the disk, as all that follow may.
    pub fn catch_up(&self) {
        drop(self.caught_up());
    }

    pub fn save(&self) {
        self.caught_up().save();
    }

    /// The last `limit` changes to one name.
    pub fn changes_of(&self, key: &Key<'_>, since: Option<Moment>, limit: usize) -> Result<Changes, Refusal> {
        self.timeline(key)?.changes(since, limit)
    }

    pub fn served_at(&self, key: &Key<'_>, time: Moment) -> Result<ServedAt, Refusal> {
        self.timeline(key)?.served_at(time)
    }

    /// The last `limit` changes to any name.
    pub fn changes(&self, since: Option<Moment>, limit: usize) -> Changes {
        let (archive, snapshot) = self.caught_up().archive();
        listing::changes(&archive, &snapshot, since, limit)
    }

    fn timeline(&self, key: &Key<'_>) -> Result<Timeline, Refusal> {
        let (archive, snapshot) = self.caught_up().archive();
        Ok(Timeline::new(Name::of(key, &snapshot)?, archive, &snapshot))
    }

    fn caught_up(&self) -> MutexGuard<'_, Recorder> {
        let mut recorder = self.recorder.lock().unwrap_or_else(PoisonError::into_inner);
        recorder.catch_up(**self.settings.load());
        recorder
    }
}

impl Collector for History {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let (Stats { added, removed, bytes }, encoder) = (&*self.stats, &mut encoder);
        counter(encoder, "history_added", "Times that a name began to serve an instance", added.load(Relaxed))?;
        counter(encoder, "history_removed", "Times that a name ceased to serve an instance", removed.load(Relaxed))?;
        gauge(encoder, "history_bytes", "The size of the history that is kept", bytes.load(Relaxed) as f64)
    }
}

impl fmt::Debug for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("History").finish_non_exhaustive()
    }
}

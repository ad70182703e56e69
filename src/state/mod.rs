//! The state file: what each source last held, so that a restart during an outage loses nothing.

mod folder;
mod format;
mod journal;
mod read;
#[cfg(test)]
mod tests;
mod write;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use self::journal::Journal;
#[cfg(any(test, fuzzing))]
pub use self::read::read;
use crate::catalog::{Contents, Text, Update};
use crate::directory::Directory;
use crate::lookup::Snapshot;

/// The least time between two saves.
const PAUSE: Duration = Duration::from_secs(1);
/// How often a quiet catalog is noted to be still current, and a failed save is tried again.
const REFRESH: Duration = Duration::from_secs(4);
/// A disk that hangs must not hold up a shutdown.
const LAST_SAVE: Duration = Duration::from_secs(5);

/// What is kept of one source.
#[derive(Clone, Debug)]
pub struct Saved {
    pub name: Text,
    /// When `contents` was last known to be current.
    pub current_at: SystemTime,
    pub contents: Contents,
}

/// Gives each configured source what was saved for it. Fails only if the folder is unusable.
pub async fn restore(folder: &Path, directory: &Directory) -> anyhow::Result<()> {
    let (folder, started) = (folder.to_owned(), Instant::now());
    let saved = spawn_blocking(move || {
        // The lock must last as long as the process, and the kernel frees it however that ends.
        std::mem::forget(folder::claim(&folder)?);
        folder::load(&folder)
    });
    let saved = saved.await??;
    let snapshot = directory.catalog.snapshot();
    for Saved { name, current_at, contents } in saved {
        if !snapshot.sources.iter().any(|source| source.spec.name == name && source.contents.is_none()) {
            tracing::info!(source = name.as_str(), "the state file holds a source that is not in the settings");
            continue;
        }
        let services = contents.services.len();
        // After the clock is set back, a time in the future would keep the data young for too long.
        let current_at = current_at.min(SystemTime::now());
        directory.catalog.sink(&name).publish([Update::Restore(contents, current_at)]).await;
        tracing::info!(source = name.as_str(), services, took = ?started.elapsed(), "restored from the state file");
    }
    Ok(())
}

/// Saves changes until `stop` fires, and once more then.
pub async fn keep_saving(folder: PathBuf, directory: Arc<Directory>, stop: CancellationToken) {
    let mut changes = directory.catalog.wake_ups(None);
    let save = |mut journal: Journal| {
        let sources = worth_saving(&directory.catalog.load());
        spawn_blocking(move || {
            journal.save(sources);
            journal
        })
    };
    let saving = async {
        let mut journal = Journal::new(folder);
        loop {
            let is_last = stop.is_cancelled();
            changes.mark_unchanged();
            journal = match save(journal).await {
                Ok(journal) if !is_last => journal,
                _ => return,
            };
            let due = async {
                tokio::time::sleep(if journal.is_failing() { REFRESH } else { PAUSE }).await;
                tokio::time::timeout(REFRESH - PAUSE, changes.changed()).await.ok();
            };
            stop.run_until_cancelled(due).await;
        }
    };
    tokio::select! {
        () = saving => {}
        () = async { stop.cancelled().await; tokio::time::sleep(LAST_SAVE).await } => {
            tracing::warn!("gave up waiting for the last save of the state file");
        }
    }
}

/// Every source with data, even data past `max_stale`: a later setting may allow it again.
fn worth_saving(snapshot: &Snapshot) -> Vec<Saved> {
    let now = SystemTime::now();
    let saved = snapshot.sources.iter().filter_map(|source| {
        let contents = source.contents.clone()?;
        Some(Saved { name: source.spec.name.clone(), current_at: source.stale_since.unwrap_or(now), contents })
    });
    saved.collect()
}

//! The state file: what each source last held, so that a restart during an outage loses nothing.

pub mod folder;
mod format;
mod journal;
mod json_file;
mod read;
#[cfg(test)]
mod tests;
mod write;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use self::journal::Journal;
pub use self::json_file::JsonFile;
#[cfg(any(test, fuzzing))]
pub use self::read::read;
#[cfg(test)]
pub use self::write::Encoder;
use crate::catalog::{Contents, Extent, Identity, PartName, Text, Topology, Update};
use crate::directory::Directory;
use crate::lookup::{Catalog, Snapshot};

/// The least time between two saves.
const PAUSE: Duration = Duration::from_secs(1);
/// How often a quiet catalog is noted to be still current, and a failed save is tried again.
const REFRESH: Duration = Duration::from_secs(4);
/// A disk that hangs must not hold up a shutdown.
const LAST_SAVE: Duration = Duration::from_secs(5);

/// What the file holds of one part of a source.
#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub source: Identity,
    pub part: PartName,
    /// When `contents` was last known to be current.
    pub current_at: SystemTime,
    pub has_synced: bool,
    pub contents: Contents,
    /// Only from version 1: why a feed lacked some of its catalog.
    lacks: Option<Text>,
}

impl Stored {
    fn is(&self, source: &Identity, part: &PartName) -> bool {
        self.source == *source && self.part == *part
    }

    /// What puts it back into the catalog.
    pub fn into_updates(self) -> Vec<Update> {
        // After the clock is set back, the time lies in the future, and the data counts as new.
        let age = self.current_at.elapsed().unwrap_or_default();
        let updates = match self.has_synced {
            true => vec![Update::Restore(self.contents, age)],
            false => vec![Update::Topology(Topology::clone(&self.contents.topology))],
        };
        let missing = |cause: Text| Update::InPart(PartName::own(Extent::Missing), vec![Update::Fault(cause.into())]);
        [Update::InPart(self.part, updates)].into_iter().chain(self.lacks.map(missing)).collect()
    }
}

/// Gives each configured source what was saved for it. Fails only if the folder is unusable.
pub async fn restore(folder: &Path, directory: &Directory) -> anyhow::Result<()> {
    let (folder, started) = (folder.to_owned(), Instant::now());
    let saved = spawn_blocking(move || {
        // The lock must last as long as the process, and the kernel frees it however that ends.
        std::mem::forget(folder::claim(&folder)?);
        folder::load(&folder)
    });
    give_back(saved.await??, &directory.catalog).await;
    for source in directory.catalog.load().sources.iter().filter(|source| source.main().has_synced) {
        let (services, took) = (source.main().contents.services.len(), started.elapsed());
        tracing::info!(source = source.name().as_str(), services, ?took, "restored from the state file");
    }
    Ok(())
}

pub async fn give_back(mut stored: Vec<Stored>, catalog: &Catalog) {
    let snapshot = catalog.snapshot();
    let mut old: Vec<Identity> = stored.iter().map(|stored| stored.source.clone()).collect();
    old.dedup();
    let new: Vec<_> = snapshot.sources.iter().map(|source| &source.spec.identity).collect();
    for (source, inherited) in new.iter().zip(Identity::inherit(&old.iter().collect::<Vec<_>>(), &new)) {
        let Some(position) = inherited else { continue };
        let updates: Vec<_> =
            stored.extract_if(.., |one| one.source == old[position]).flat_map(Stored::into_updates).collect();
        catalog.sink(&source.name).publish(updates).await;
    }
    for left in stored.iter().filter(|left| left.part == PartName::MAIN) {
        tracing::info!(source = left.source.name.as_str(), "the state file holds a source that is not in the settings");
    }
}

/// Saves changes until `stop` fires, and once more then.
pub async fn keep_saving(folder: PathBuf, directory: Arc<Directory>, stop: CancellationToken) {
    let mut backlog = directory.catalog.backlog();
    let saving = async {
        let mut journal = Journal::new(folder);
        loop {
            let is_last = stop.is_cancelled();
            let (snapshot, changed) = backlog.take();
            let parts = worth_saving(&snapshot);
            let save = spawn_blocking(move || {
                journal.save(parts, changed.as_ref());
                journal
            });
            journal = match backlog.gather_during(save).await {
                Ok(journal) if !is_last => journal,
                _ => return,
            };
            let due = async {
                backlog.gather_during(tokio::time::sleep(if journal.is_failing() { REFRESH } else { PAUSE })).await;
                if backlog.is_at(&snapshot) {
                    tokio::time::timeout(REFRESH - PAUSE, backlog.gather()).await.ok();
                }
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
pub fn worth_saving(snapshot: &Snapshot) -> Vec<Stored> {
    let now = SystemTime::now();
    let parts = snapshot.parts().filter(|(source, _)| source.main().has_synced);
    let stored = parts.map(|(source, part)| Stored {
        source: source.spec.identity.clone(),
        part: part.name.clone(),
        current_at: now.checked_sub(part.age().unwrap_or_default()).unwrap_or(UNIX_EPOCH),
        has_synced: part.has_synced,
        contents: part.contents.clone(),
        lacks: None,
    });
    stored.collect()
}

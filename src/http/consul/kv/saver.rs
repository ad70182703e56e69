//! Keeps `kv.state` in step with the held replies while `save_kv` is on, and removes it while that is off.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::KvProxy;
use super::file::{self, FILE_NAME};
use super::held::{HELD_BYTES, ReadId};
use crate::http::access::Access;
use crate::kv::KvReply;
use crate::problems::{Reporter, Topic};
use crate::state;

const PAUSE: Duration = Duration::from_secs(1);
/// The whole file is written each time, so a save is followed by a pause this many times as long.
const PAUSE_FACTOR: u32 = 9;
/// A disk that hangs must not hold up a shutdown.
const LAST_SAVE: Duration = Duration::from_secs(5);
const MAX_FILE: u64 = 2 * HELD_BYTES;

pub struct KvSaver {
    folder: PathBuf,
    proxy: Arc<KvProxy>,
    access: Arc<Access>,
    on_disk: OnDisk,
    problem: Reporter,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum OnDisk {
    Unknown,
    Failing,
    Saved,
    Removed,
}

impl KvSaver {
    pub(in crate::http) async fn restore(folder: PathBuf, proxy: Arc<KvProxy>, access: Arc<Access>) -> Self {
        let path = folder.join(FILE_NAME);
        let problem = Reporter::new(Topic::State, path.display());
        let saver = Self { folder, proxy, access, on_disk: OnDisk::Unknown, problem };
        if saver.is_on() {
            let replies = spawn_blocking(move || load_or_set_aside(&path)).await.unwrap_or_default();
            replies.into_iter().for_each(|(id, reply)| saver.proxy.held.restore(id, reply));
        }
        saver
    }

    /// Saves once more when `stop` fires.
    pub async fn keep_saving(mut self, stop: CancellationToken) {
        let saving = async {
            loop {
                let (is_last, started) = (stop.is_cancelled(), Instant::now());
                self.bring_up_to_date(is_last).await;
                if is_last {
                    return;
                }
                stop.run_until_cancelled(sleep(PAUSE.max(started.elapsed() * PAUSE_FACTOR))).await;
            }
        };
        let mut saving = std::pin::pin!(saving);
        if stop.run_until_cancelled(&mut saving).await.is_none() && timeout(LAST_SAVE, saving).await.is_err() {
            tracing::warn!("gave up waiting for the last save of the held KV replies");
        }
    }

    fn is_on(&self) -> bool {
        self.access.settings.load().plain.save_kv
    }

    /// The last save also brings the replies' ages up to date.
    async fn bring_up_to_date(&mut self, is_last: bool) {
        let wanted = if self.is_on() { OnDisk::Saved } else { OnDisk::Removed };
        let has_news = wanted == OnDisk::Saved && (self.proxy.held.take_change() || is_last);
        if self.on_disk == wanted && !has_news {
            return;
        }
        let (folder, proxy) = (self.folder.clone(), Arc::clone(&self.proxy));
        let job = move || if wanted == OnDisk::Saved { save(&folder, &proxy.held.all()) } else { remove(&folder) };
        match spawn_blocking(job).await.unwrap_or_else(|error| Err(io::Error::other(error))) {
            Ok(()) => {
                self.problem.clear();
                self.on_disk = wanted;
            }
            Err(error) => {
                let path = self.folder.join(FILE_NAME);
                let message =
                    format!("cannot update {}: {error}; check the disk and the folder's rights", path.display());
                if self.on_disk != OnDisk::Failing {
                    tracing::warn!("{message}");
                }
                self.problem.report(message);
                self.on_disk = OnDisk::Failing;
            }
        }
    }
}

fn load_or_set_aside(path: &Path) -> Vec<(ReadId, KvReply)> {
    if !path.exists() {
        return Vec::new();
    }
    load(path).unwrap_or_else(|flaw| {
        let is_set_aside = fs::rename(path, path.with_added_extension("aside")).is_ok();
        tracing::warn!(file = %path.display(), is_set_aside, "started without the saved KV replies: {flaw:#}");
        Vec::new()
    })
}

fn load(path: &Path) -> anyhow::Result<Vec<(ReadId, KvReply)>> {
    // Opening a pipe would wait for ever.
    ensure!(path.is_file(), "it is not a plain file");
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE).read_to_end(&mut bytes)?;
    file::decode(&bytes)
}

fn save(folder: &Path, replies: &[(ReadId, KvReply)]) -> io::Result<()> {
    state::folder::replace(folder, FILE_NAME, |mut new| {
        new.write_all(&file::encode(replies)?)?;
        new.sync_all()
    })
}

/// Values may be secrets, so none stays on the disk once the operator has turned saving off.
fn remove(folder: &Path) -> io::Result<()> {
    let path = folder.join(FILE_NAME);
    let files = [path.clone(), path.with_added_extension("new"), path.with_added_extension("aside")];
    files.iter().filter(|file| file.symlink_metadata().is_ok()).try_for_each(fs::remove_file)
}

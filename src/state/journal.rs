//! Keeps the file on disk current: appends changes, and now and then replaces the whole of it.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::Stored;
use super::folder::{self, BUFFER, FILE_NAME};
use super::write::Encoder;
use crate::catalog::Changed;
use crate::problems::{Reporter, Topic};

/// Changes may add half the size of the whole catalog, or this much, before the file is replaced.
const LEAST_ROOM: u64 = 256 * 1024;

pub struct Journal {
    folder: PathBuf,
    open: Option<Open>,
    /// Why the last save failed, so that a lasting cause is logged once.
    failure: Option<String>,
    problem: Reporter,
}

struct Open {
    encoder: Encoder<BufWriter<File>>,
    /// The length past which it is replaced.
    limit: u64,
}

impl Journal {
    pub fn new(folder: PathBuf) -> Self {
        Self { problem: Reporter::new(Topic::State, folder.display()), folder, open: None, failure: None }
    }

    pub fn is_failing(&self) -> bool {
        self.failure.is_some()
    }

    /// Blocks. A failure is logged, and leaves the last save in place. `changed` is since the last call.
    pub fn save(&mut self, sources: Vec<Stored>, changed: Option<&Changed>) {
        // A start with the wrong settings should not cost the data of the right ones.
        if sources.is_empty() {
            self.open = None;
            return;
        }
        let path = self.folder.join(FILE_NAME);
        let appended = self.open.take().filter(|open| open.is_at(&path)).map(|open| open.append(&sources, changed));
        let saved = match appended {
            Some(Ok(open)) if open.encoder.length <= open.limit => Ok(open),
            _ => self.replace(&sources),
        };
        let failure = saved.as_ref().err().map(io::Error::to_string);
        let file = path.display();
        match &failure {
            _ if failure == self.failure => {}
            Some(error) => {
                tracing::warn!(%file, error, "cannot save the state file; answers go on, and so do attempts");
                self.problem.report(format!("cannot save the state file: {error}"));
            }
            None => {
                tracing::info!(%file, "the state file is being saved again");
                self.problem.clear();
            }
        }
        (self.open, self.failure) = (saved.ok(), failure);
    }

    fn replace(&self, sources: &[Stored]) -> io::Result<Open> {
        folder::replace(&self.folder, FILE_NAME, |file| {
            let mut encoder = Encoder::new(BufWriter::with_capacity(BUFFER, file))?;
            encoder.commit(sources, None)?;
            encoder.output.get_ref().sync_all()?;
            Ok(Open { limit: encoder.length + LEAST_ROOM.max(encoder.length / 2), encoder })
        })
    }
}

impl Open {
    /// False once someone has removed, replaced or cut the file.
    fn is_at(&self, path: &Path) -> bool {
        let (Ok(ours), Ok(there)) = (self.encoder.output.get_ref().metadata(), fs::metadata(path)) else {
            return false;
        };
        (there.dev(), there.ino(), there.len()) == (ours.dev(), ours.ino(), self.encoder.length)
    }

    fn append(mut self, sources: &[Stored], changed: Option<&Changed>) -> io::Result<Self> {
        let committed = self.encoder.length;
        // Losing a time alone only makes the data look older, so that is not worth a flush to disk.
        let sync = |has_changed, file: &File| if has_changed { file.sync_data() } else { Ok(()) };
        match self
            .encoder
            .commit(sources, changed)
            .and_then(|has_changed| sync(has_changed, self.encoder.output.get_ref()))
        {
            Ok(()) => Ok(self),
            Err(error) => {
                let (file, _unwritten) = self.encoder.output.into_parts();
                file.set_len(committed).ok();
                Err(error)
            }
        }
    }
}

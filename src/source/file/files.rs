//! The catalog files on disk, each with the last good reading of it. They are polled, which works
//! for every way of replacing a file and on every file system.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{bail, ensure};
use sha2::{Digest, Sha256};

use super::Settings;
use super::document::Document;
use super::faults::{Faults, part_name};
use super::plan::Folder;
use crate::catalog::{PartName, Saved};
use crate::text::{self, Format};

const LOST_FILES: &str = "has lost all its files: restore them, or add one with an empty `services` list";
const DEMO: &str = include_str!("demo.toml");
const FORMATS: [Format; 3] = [Format::Json, Format::Toml, Format::Hcl];
const MAX_MEBIBYTES: u64 = 64;
const MAX_WARNINGS_A_FILE: usize = 20;
/// A file that never stops changing is read after this many polls all the same.
const MAX_UNSETTLED_POLLS: u8 = 10;
/// The coarsest clock of any file system.
const CLOCK_STEP: Duration = Duration::from_secs(2);

pub struct Files {
    roots: Vec<Root>,
    demo: Option<Arc<Document>>,
    /// The parts that the catalog holds for files that have been broken since before this run.
    saved: BTreeSet<PartName>,
    /// The catalog holds services from an earlier run, and no file has defined any since.
    awaits_files: bool,
    warnings: Vec<String>,
}

/// One of the source's paths.
struct Root {
    path: PathBuf,
    files: BTreeMap<PathBuf, File>,
    error: Option<String>,
}

#[derive(Default)]
struct File {
    /// At the last poll, and at the last reading. `None` is never.
    seen: Option<Stamp>,
    read: Option<Stamp>,
    unsettled_polls: u8,
    good: Option<Arc<Document>>,
    /// Of the text that `good` was read from.
    digest: Option<[u8; 32]>,
    error: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stamp {
    Missing,
    /// `is_recent` turns false by itself. That brings one more reading, which finds a write that
    /// fell in the same step of the clock as the one before.
    Present {
        inode: u64,
        size: u64,
        changed: (i64, i64),
        is_recent: bool,
    },
}

impl Files {
    /// A broken file is an error, unless `held` has its last good definitions.
    pub fn open(settings: &Settings, held: &[Saved]) -> anyhow::Result<Self> {
        ensure!(settings.demo || !settings.paths.is_empty(), "a file source has no `paths`: list its files or folders");
        let held = || held.iter().filter(|saved| saved.has_synced);
        let roots = settings.paths.iter().map(|path| Root { path: path.clone(), files: BTreeMap::new(), error: None });
        let demo = || Document::parse(Path::new("").into(), Format::Toml, DEMO, &mut Vec::new());
        let mut files = Self {
            roots: roots.collect(),
            demo: settings.demo.then(demo).transpose()?.map(Arc::new),
            saved: held().map(|saved| saved.part.clone()).collect(),
            awaits_files: held().any(|saved| !saved.contents.services.is_empty()),
            warnings: Vec::new(),
        };
        files.read(true);
        let faults = files.faults();
        match faults.summary(|part| !faults.saved.contains(part)) {
            Some(fault) => bail!(fault),
            None => Ok(files),
        }
    }

    /// Returns whether any document changed.
    pub fn poll(&mut self) -> bool {
        self.read(false)
    }

    fn read(&mut self, is_first: bool) -> bool {
        let mut changed = false;
        for root in &mut self.roots {
            changed |= root.poll(is_first, &mut self.warnings);
        }
        if !self.saved.is_empty() {
            let still_broken = self.faults().saved;
            changed |= still_broken != self.saved;
            self.saved = still_broken;
        }
        self.awaits_files =
            self.awaits_files && self.saved.is_empty() && !self.folders().concat().iter().any(|one| one.is_catalog);
        changed
    }

    /// A file that two paths lead to counts once.
    pub fn folders(&self) -> Vec<Folder<'_>> {
        let mut seen = foldhash::HashSet::default();
        let folders = self.roots.iter().filter(|root| !self.is_saved(&root.path)).map(|root| {
            let files = root.files.iter().filter(|(path, _)| seen.insert(*path));
            files.filter_map(|(_, file)| file.good.as_ref()).collect()
        });
        folders.chain(self.demo.as_ref().map(|demo| vec![demo])).collect()
    }

    fn is_saved(&self, path: &Path) -> bool {
        self.saved.contains(&part_name(path))
    }

    pub fn faults(&self) -> Faults {
        let mut faults = Faults::default();
        let mut has_sound_catalog = self.demo.is_some();
        for root in &self.roots {
            let is_saved = self.is_saved(&root.path);
            if let Some(cause) = root.fault_of_all(is_saved) {
                faults.add(&root.path, &cause, is_saved, root.files.values().filter_map(File::good_path));
                continue;
            }
            for (path, file) in &root.files {
                match &file.error {
                    Some(cause) => faults.add(path, cause, self.is_saved(path), file.good_path().into_iter()),
                    None => has_sound_catalog |= file.good.as_ref().is_some_and(|good| good.is_catalog),
                }
            }
        }
        if self.awaits_files {
            (faults.has_lost_everything, faults.of_source) = (true, Some(format!("its folder {LOST_FILES}")));
        } else if !has_sound_catalog {
            faults.of_source = faults.summary(|_| true);
        }
        faults
    }

    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }
}

impl Root {
    /// Why none of its files counts as current: the folder cannot be read, or a broken file has
    /// settings or checks for the services of the others.
    fn fault_of_all(&self, is_saved: bool) -> Option<String> {
        if is_saved && self.files.is_empty() && self.error.is_none() {
            return Some(format!("{} {LOST_FILES}", self.path.display()));
        }
        // After a restart, nothing is known of a broken file but that its folder was stale.
        let bears_on_others = |file: &&File| is_saved || file.good.as_ref().is_some_and(|good| good.bears_on_others());
        let of_file = || self.files.values().filter(|file| file.error.is_some()).find(bears_on_others)?.error.clone();
        self.error.clone().or_else(of_file)
    }

    fn poll(&mut self, is_first: bool, warnings: &mut Vec<String>) -> bool {
        let listed = self.list();
        self.error = listed.as_ref().err().map(|error| format!("{error:#}"));
        let Ok(listed) = listed else { return false };
        // The path was taken for a file while it was missing, and turns out to be a folder.
        let mut changed = !listed.contains(&self.path) && self.files.remove(&self.path).is_some();
        // Comparing paths in order is slow, and most polls find the same ones.
        let known: foldhash::HashSet<_> = self.files.keys().map(|path| path.as_os_str()).collect();
        let new: Vec<_> = listed.into_iter().filter(|path| !known.contains(path.as_os_str())).collect();
        for path in new {
            self.files.entry(path).or_default();
        }

        // A file that is renamed goes and comes in one step, as both wait for the same poll.
        self.files.retain(|path, file| {
            let stamp = Stamp::of(path);
            if !file.is_due(stamp) && !is_first {
                return true;
            }
            let is_in_folder = *path != self.path;
            let is_deleted = || path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound);
            if is_in_folder && stamp == Stamp::Missing && is_deleted() {
                changed |= file.good.is_some();
                return false;
            }
            changed |= file.reread(path, stamp, is_in_folder, warnings);
            true
        });
        changed
    }

    fn list(&self) -> anyhow::Result<Vec<PathBuf>> {
        let was_folder = self.files.keys().any(|path| *path != self.path);
        if !was_folder && !self.path.is_dir() {
            return Ok(vec![self.path.clone()]);
        }
        let listed = text::files_in(&self.path, &FORMATS)?;
        let held = self.files.values().filter_map(|file| file.good.as_ref()).any(|good| !good.services.is_empty());
        ensure!(!listed.is_empty() || !held, "{} {LOST_FILES}", self.path.display());
        Ok(listed)
    }
}

impl File {
    fn good_path(&self) -> Option<&Arc<Path>> {
        self.good.as_ref().map(|good| &good.path)
    }

    /// A change is read once two polls agree, since the first half of a TOML file is valid too.
    fn is_due(&mut self, stamp: Stamp) -> bool {
        let has_settled = self.seen.replace(stamp) == Some(stamp);
        self.unsettled_polls = if has_settled { 0 } else { (self.unsettled_polls + 1) % MAX_UNSETTLED_POLLS };
        self.read != Some(stamp) && self.unsettled_polls == 0
    }

    fn reread(&mut self, path: &Path, stamp: Stamp, is_in_folder: bool, warnings: &mut Vec<String>) -> bool {
        let text = read_text(path);
        let digest = text.as_ref().ok().map(|text| Sha256::digest(text).into());
        // An agent's address may be a template, whose value can change while the text does not.
        if digest == self.digest && self.good.as_ref().is_some_and(|good| good.agent.is_empty()) {
            (self.read, self.error) = (Some(stamp), None);
            return false;
        }
        let mut notes = Vec::new();
        let outcome = text.and_then(|text| parse(path, &text, &mut notes)).and_then(|document| {
            // A folder may be an agent's own, with settings beside the definitions.
            let may_be_settings = is_in_folder && !self.good.as_ref().is_some_and(|good| good.is_catalog);
            ensure!(
                document.is_catalog || may_be_settings,
                "{}, line 1: no service is defined: add `services`, as an empty list if there are none",
                path.display()
            );
            ensure!(
                !document.is_blank || !self.good.as_ref().is_some_and(|good| good.describes_host()),
                "{}, line 1: it has lost all its settings: restore them, or delete the file",
                path.display()
            );
            if !document.is_catalog && !document.describes_host() {
                notes.push(format!("{} defines no service, and is skipped", path.display()));
            }
            Ok(document)
        });
        self.error = outcome.as_ref().err().map(|error| format!("{error:#}"));
        let is_first = self.read.replace(stamp).is_none();
        let document = match outcome {
            Ok(document) => document,
            Err(error) => {
                // Unlike bad content, a failure to read can pass while the file stays the same.
                self.read.take_if(|_| error.root_cause().is::<io::Error>());
                return false;
            }
        };
        self.digest = digest;
        let changed = self.good.as_deref() != Some(&document);
        if changed || is_first {
            warnings.extend(notes);
            self.good = Some(Arc::new(document));
        }
        changed
    }
}

fn read_text(path: &Path) -> anyhow::Result<String> {
    // Reading a pipe could block for ever, and it cannot be read twice.
    let is_special = path.metadata().is_ok_and(|metadata| !metadata.is_file());
    ensure!(!is_special, "{} is not a regular file: give a file or a folder", path.display());
    text::read(path, MAX_MEBIBYTES)
}

fn parse(path: &Path, text: &str, warnings: &mut Vec<String>) -> anyhow::Result<Document> {
    let format = Format::of(path).unwrap_or(Format::Toml).unless_json(text);
    let mut notes = Vec::new();
    let document = Document::parse(path.into(), format, text, &mut notes);
    warnings.extend(notes.iter().take(MAX_WARNINGS_A_FILE).map(|note| note.in_file(path).to_string()));
    if let more @ 1.. = notes.len().saturating_sub(MAX_WARNINGS_A_FILE) {
        warnings.push(format!("{} has {more} more warnings", path.display()));
    }
    document.map_err(|problem| problem.in_file(path))
}

impl Stamp {
    fn of(path: &Path) -> Self {
        path.metadata().map_or(Self::Missing, |file| Self::Present {
            inode: file.ino(),
            size: file.size(),
            changed: (file.ctime(), file.ctime_nsec()),
            is_recent: file.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age < CLOCK_STEP)),
        })
    }
}

//! The catalog files on disk, each with the last good reading of it. They are polled, which works
//! for every way of replacing a file and on every file system.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{bail, ensure};

use super::Settings;
use super::document::Document;
use super::plan::Folder;
use crate::text::{self, Format};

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
    pub fn open(settings: &Settings) -> anyhow::Result<Self> {
        ensure!(settings.demo || !settings.paths.is_empty(), "a file source has no `paths`: list its files or folders");
        let roots = settings.paths.iter().map(|path| Root { path: path.clone(), files: BTreeMap::new(), error: None });
        let demo = settings.demo.then(|| Document::read(&Format::Toml.parse(DEMO)?, &mut Vec::new())).transpose()?;
        let mut files = Self { roots: roots.collect(), demo: demo.map(Arc::new), warnings: Vec::new() };
        for root in &mut files.roots {
            root.poll(true, &mut files.warnings);
        }
        match files.fault() {
            Some(fault) => bail!(fault),
            None => Ok(files),
        }
    }

    /// Returns whether any document changed.
    pub fn poll(&mut self) -> bool {
        self.roots.iter_mut().fold(false, |changed, root| root.poll(false, &mut self.warnings) | changed)
    }

    /// A file that two paths lead to counts once.
    pub fn folders(&self) -> Vec<Folder<'_>> {
        let mut seen = BTreeSet::new();
        let folders = self.roots.iter().map(|root| {
            let files = root.files.iter().filter(|(path, _)| seen.insert(*path));
            files.filter_map(|(_, file)| file.good.as_deref()).collect()
        });
        folders.chain(self.demo.as_deref().map(|demo| vec![demo])).collect()
    }

    pub fn fault(&self) -> Option<String> {
        let of_files = self.roots.iter().flat_map(|root| root.files.values()).map(|file| &file.error);
        let mut errors = self.roots.iter().map(|root| &root.error).chain(of_files).flatten();
        Some(match (errors.next()?, errors.count()) {
            (first, 0) => first.clone(),
            (first, more) => format!("{first} (and {more} more with errors)"),
        })
    }

    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }
}

impl Root {
    fn poll(&mut self, is_first: bool, warnings: &mut Vec<String>) -> bool {
        let listed = self.list();
        self.error = listed.as_ref().err().map(|error| format!("{error:#}"));
        let Ok(listed) = listed else { return false };
        // The path was taken for a file while it was missing, and turns out to be a folder.
        let mut changed = !listed.contains(&self.path) && self.files.remove(&self.path).is_some();
        for path in listed {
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
        ensure!(
            !listed.is_empty() || !held,
            "{} has lost all its files: restore them, or add one with an empty `services` list",
            self.path.display()
        );
        Ok(listed)
    }
}

impl File {
    /// A change is read once two polls agree, since the first half of a TOML file is valid too.
    fn is_due(&mut self, stamp: Stamp) -> bool {
        let has_settled = self.seen.replace(stamp) == Some(stamp);
        self.unsettled_polls = if has_settled { 0 } else { (self.unsettled_polls + 1) % MAX_UNSETTLED_POLLS };
        self.read != Some(stamp) && self.unsettled_polls == 0
    }

    fn reread(&mut self, path: &Path, stamp: Stamp, is_in_folder: bool, warnings: &mut Vec<String>) -> bool {
        let mut notes = Vec::new();
        let outcome = load(path, &mut notes).and_then(|document| {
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
        let changed = self.good.as_deref() != Some(&document);
        if changed || is_first {
            warnings.extend(notes);
            self.good = Some(Arc::new(document));
        }
        changed
    }
}

fn load(path: &Path, warnings: &mut Vec<String>) -> anyhow::Result<Document> {
    // Reading a pipe could block for ever, and it cannot be read twice.
    let is_special = path.metadata().is_ok_and(|metadata| !metadata.is_file());
    ensure!(!is_special, "{} is not a regular file: give a file or a folder", path.display());
    let text = text::read(path, MAX_MEBIBYTES)?;
    let format = Format::of(path).unwrap_or(Format::Toml).unless_json(&text);
    let mut notes = Vec::new();
    let document = format.parse(&text).and_then(|root| Document::read(&root, &mut notes));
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

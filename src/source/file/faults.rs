//! Which files are broken, and which part of the source each of them makes stale.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;

use crate::catalog::{Extent, PartName};

/// With more broken files than this, the whole source is stale.
const MAX_PARTS: usize = 200;

#[derive(Default, PartialEq)]
pub struct Faults {
    /// The parts that hold last good definitions, each with its cause.
    pub parts: BTreeMap<PartName, String>,
    /// Those whose files have been broken since before this run. The catalog's copy is all that is
    /// known of them, so it is left as it is.
    pub saved: BTreeSet<PartName>,
    /// Why nothing in the source is current.
    pub of_source: Option<String>,
    /// The files that the catalog's copy came from are all gone, so that copy is left as it is.
    pub has_lost_everything: bool,
    part_of_file: HashMap<Arc<Path>, PartName>,
}

pub fn part_name(path: &Path) -> PartName {
    PartName::own(Extent::File(path.to_string_lossy().into()))
}

impl Faults {
    /// `path` is a file or a folder, and `files` are those whose definitions its part holds.
    pub fn add<'a>(&mut self, path: &Path, cause: &str, is_saved: bool, files: impl Iterator<Item = &'a Arc<Path>>) {
        if self.parts.len() >= MAX_PARTS && !is_saved {
            self.of_source.get_or_insert_with(|| format!("{cause} (and over {MAX_PARTS} more with errors)"));
            return;
        }
        let name = part_name(path);
        self.part_of_file.extend(files.map(|file| (Arc::clone(file), name.clone())));
        self.saved.extend(is_saved.then(|| name.clone()));
        self.parts.insert(name, cause.to_owned());
    }

    pub fn part_of(&self, file: &Path) -> &PartName {
        const MAIN: &PartName = &PartName::MAIN;
        self.part_of_file.get(file).unwrap_or(MAIN)
    }

    /// The first cause among these parts, and how many more there are.
    pub fn summary(&self, is_counted: impl Fn(&PartName) -> bool) -> Option<String> {
        let mut causes = self.parts.iter().filter(|(name, _)| is_counted(name)).map(|(_, cause)| cause);
        Some(match (causes.next()?, causes.count()) {
            (first, 0) => first.clone(),
            (first, more) => format!("{first} (and {more} more with errors)"),
        })
    }

    pub fn new_since(&self, before: &Self) -> u64 {
        let of_parts = self.parts.iter().filter(|(name, cause)| before.parts.get(*name) != Some(*cause)).count();
        of_parts as u64 + u64::from(self.has_lost_everything && !before.has_lost_everything)
    }
}

//! Telling a file's format, and listing the files of a folder.

use std::fs::DirEntry;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::read::unreadable;
use super::{Node, Problem};

const MAX_FILES_IN_FOLDER: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Json,
    Toml,
    Hcl,
}

impl Format {
    /// By the file's extension.
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "json" => Some(Self::Json),
            "toml" => Some(Self::Toml),
            "hcl" => Some(Self::Hcl),
            _ => None,
        }
    }

    /// For a file whose name does not tell: JSON if it starts as JSON does, else `self`.
    pub fn unless_json(self, text: &str) -> Self {
        let is_json = text.trim_start().trim_start_matches('[').trim_start().starts_with('{');
        if is_json { Self::Json } else { self }
    }

    pub fn parse(self, text: &str) -> Result<Node, Problem> {
        let tree = match self {
            Self::Json => super::json::parse(text),
            Self::Toml => super::toml::parse(text),
            Self::Hcl => super::hcl::parse(text),
        };
        tree.map_err(|problem| problem.with_pasting_hint(text))
    }
}

/// The files of these formats directly in a folder, by name. Hidden ones, as editors leave, are left out.
pub fn files_in(folder: &Path, formats: &[Format]) -> anyhow::Result<Vec<PathBuf>> {
    let is_wanted = |entry: &DirEntry| {
        let name = entry.file_name();
        // The listing tells a plain file, which spares most entries a system call.
        Format::of(name.as_ref()).is_some_and(|format| formats.contains(&format))
            && !name.as_encoded_bytes().starts_with(b".")
            && (entry.file_type().is_ok_and(|kind| kind.is_file()) || !entry.path().is_dir())
    };
    let list = || -> io::Result<Vec<_>> {
        let wanted = std::fs::read_dir(folder)?.filter(|entry| entry.as_ref().map_or(true, is_wanted));
        wanted.map(|entry| entry.map(|entry| entry.path())).take(MAX_FILES_IN_FOLDER + 1).collect()
    };
    let mut files = list().with_context(|| unreadable(folder))?;
    ensure!(
        files.len() <= MAX_FILES_IN_FOLDER,
        "{} holds more than {MAX_FILES_IN_FOLDER} files: combine some of them",
        folder.display()
    );
    // They differ only in their last part, so this is the order of paths, and far quicker.
    files.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(files)
}

//! Reading a text file however it was saved, and telling its format.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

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

/// The file's text, without a byte order mark and with `\n` for every line ending.
pub fn read(path: &Path, max_mebibytes: u64) -> anyhow::Result<String> {
    let limit = max_mebibytes << 20;
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .with_context(|| unreadable(path))?;
    ensure!(
        bytes.len() as u64 <= limit,
        "{} is larger than the limit of {max_mebibytes} MiB: check that it is the right file, or split it",
        path.display()
    );
    decode(bytes).map_err(|problem| problem.in_file(path))
}

/// The files of these formats directly in a folder, by name. Hidden ones, as editors leave, are left out.
pub fn files_in(folder: &Path, formats: &[Format]) -> anyhow::Result<Vec<PathBuf>> {
    let is_wanted = |path: &PathBuf| {
        Format::of(path).is_some_and(|format| formats.contains(&format))
            && path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
            && !path.is_dir()
    };
    let list = || -> io::Result<Vec<_>> {
        let paths = std::fs::read_dir(folder)?.map(|entry| entry.map(|entry| entry.path()));
        paths.filter(|path| path.as_ref().map_or(true, is_wanted)).take(MAX_FILES_IN_FOLDER + 1).collect()
    };
    let mut files = list().with_context(|| unreadable(folder))?;
    ensure!(
        files.len() <= MAX_FILES_IN_FOLDER,
        "{} holds more than {MAX_FILES_IN_FOLDER} files: combine some of them",
        folder.display()
    );
    files.sort();
    Ok(files)
}

fn unreadable(path: &Path) -> String {
    format!("cannot read {} (check its path and permissions)", path.display())
}

pub(super) fn decode(bytes: Vec<u8>) -> Result<String, Problem> {
    // Without a mark, UTF-16 shows by the zero half of its first character, which is ASCII here.
    let text = match bytes.as_slice() {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(&bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(&bytes, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes).map_err(|error| {
            let good = error.as_bytes().iter().take(error.utf8_error().valid_up_to());
            bad_encoding(good.filter(|byte| **byte == b'\n').count())
        })?,
    };
    if !text.contains(['\r', '\u{feff}', '\u{1a}']) {
        return Ok(text);
    }
    // Joining files leaves marks at the start of later lines too, and DOS tools end with Ctrl-Z.
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}');
    Ok(text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n"))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Problem> {
    let (pairs, rest) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(character.map_err(|_| bad_encoding(text.matches('\n').count()))?);
    }
    if rest.is_empty() { Ok(text) } else { Err(bad_encoding(text.matches('\n').count())) }
}

fn bad_encoding(lines_before: usize) -> Problem {
    Problem::new("this is neither UTF-8 nor UTF-16: save the file as UTF-8").on_line(lines_before + 1)
}

//! The one place where bytes become text.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, ensure};
use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

use super::Problem;

/// Text without its byte order mark. A byte that is no part of a character becomes U+FFFD.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    decode_noting_errors(bytes).0
}

/// A settings or catalog file, with `\n` for every line ending. A stray byte is an error, since it could be in a name.
pub fn read(path: &Path, max_mebibytes: u64) -> anyhow::Result<String> {
    decode_strictly(read_bytes(path, max_mebibytes)?).map_err(|problem| problem.in_file(path))
}

/// A file whose content is ASCII and whose comments may be in any encoding, such as PEM or resolv.conf.
pub fn read_lossy(path: &Path, max_mebibytes: u64) -> anyhow::Result<String> {
    Ok(with_plain_lines(decode(&read_bytes(path, max_mebibytes)?).into_owned()))
}

pub(super) fn unreadable(path: &Path) -> String {
    format!("cannot read {} (check its path and permissions)", path.display())
}

fn read_bytes(path: &Path, max_mebibytes: u64) -> anyhow::Result<Vec<u8>> {
    let limit = max_mebibytes << 20;
    let mut bytes = Vec::with_capacity(path.metadata().map_or(0, |file| file.len().min(limit) as usize + 1));
    std::fs::File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .with_context(|| unreadable(path))?;
    ensure!(
        bytes.len() as u64 <= limit,
        "{} is larger than the limit of {max_mebibytes} MiB: check that it is the right file, or split it",
        path.display()
    );
    Ok(bytes)
}

fn decode_noting_errors(bytes: &[u8]) -> (Cow<'_, str>, bool) {
    // A byte order mark overrides this. Without one, UTF-16 shows by the zero half of its first character.
    let encoding = match bytes {
        [1..=0x7f, 0, ..] => UTF_16LE,
        [0, 1..=0x7f, ..] => UTF_16BE,
        _ => UTF_8,
    };
    let (text, _, had_errors) = encoding.decode(bytes);
    (text, had_errors)
}

pub(super) fn decode_strictly(bytes: Vec<u8>) -> Result<String, Problem> {
    let (text, had_errors) = decode_noting_errors(&bytes);
    if had_errors {
        let line = text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count() + 1;
        return Err(Problem::new("this is neither UTF-8 nor UTF-16: save the file as UTF-8").on_line(line));
    }
    // Most files are plain UTF-8, and a large one is not held twice.
    let text = match text {
        Cow::Borrowed(text) if text.len() == bytes.len() => String::from_utf8(bytes).unwrap_or_default(),
        text => text.into_owned(),
    };
    Ok(with_plain_lines(text))
}

fn with_plain_lines(mut text: String) -> String {
    // Joining files leaves marks at the start of later lines, and DOS tools end with Ctrl-Z.
    for ending in ["\r\r\n", "\r\n", "\r", "\n\u{feff}", "\u{1a}"] {
        if text.contains(ending) {
            text = text.replace(ending, "\n");
        }
    }
    text
}

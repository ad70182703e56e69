//! The lines of history's files: a checksum, a time, a subject and a record, with tabs between them.

use std::io::Write;

use serde::{Deserialize, Serialize};

use super::answers::{Answers, Edited};
use super::subject::Subject;
use crate::moment::Moment;

pub const VERSION: u32 = 1;
const CHECKSUM_LEN: usize = 8;

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Record<A = Answers, E = Edited> {
    /// A segment's first line.
    Opening(Opening),
    /// All that the subject held until this line. `None` if it did not exist.
    Held(Option<A>),
    Edited(E),
    /// keyway was running, and everything before is recorded. Only ever a file's last line.
    Beat,
    /// The checkpoint's first line: it was made while this segment was the newest.
    Checkpoint {
        version: u32,
        segment: u64,
    },
}

pub type Borrowed<'a> = Record<&'a Answers, &'a Edited>;

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Opening {
    pub version: u32,
    /// How many lines with a subject the segment before has. `None` if it is not known what was served at its end.
    pub follows: Option<u64>,
    /// Whether keyway was not recording between that segment's last line and this one.
    pub after_pause: bool,
}

/// A line whose checksum is right. Its JSON is parsed only when it is needed.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub time: Moment,
    /// Empty for a line about the file itself.
    pub subject: &'a str,
    record: &'a str,
}

pub fn write(into: &mut Vec<u8>, time: Moment, subject: Option<&Subject>, record: &Borrowed<'_>) {
    let start = into.len();
    // None of these writes can fail, since they go to memory and every map has text for keys.
    write!(into, "{:CHECKSUM_LEN$}\t{}\t{}\t", "", time.micros(), subject.map(spell).unwrap_or_default()).ok();
    serde_json::to_writer(&mut *into, record).ok();
    let checksum = crc32fast::hash(&into[start + CHECKSUM_LEN..]);
    write!(&mut into[start..], "{checksum:08x}").ok();
    into.push(b'\n');
}

/// As [`Line::subject`] has it.
pub fn spell(subject: &Subject) -> String {
    serde_json::to_string(subject).unwrap_or_default()
}

/// `None` stands for a line that is damaged.
pub fn read(file: &[u8]) -> impl DoubleEndedIterator<Item = Option<Line<'_>>> {
    file.split_inclusive(|byte| *byte == b'\n').map(Line::parse)
}

impl<'a> Line<'a> {
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (checksum, rest) = str::from_utf8(bytes.strip_suffix(b"\n")?).ok()?.split_at_checked(CHECKSUM_LEN)?;
        if u32::from_str_radix(checksum, 16).ok()? != crc32fast::hash(rest.as_bytes()) {
            return None;
        }
        let mut fields = rest.splitn(4, '\t').skip(1);
        let time = Moment::from_micros(fields.next()?.parse().ok()?);
        Some(Self { time, subject: fields.next()?, record: fields.next()? })
    }

    pub fn subject(self) -> Option<Subject> {
        serde_json::from_str(self.subject).ok()
    }

    pub fn record(self) -> Option<Record> {
        serde_json::from_str(self.record).ok()
    }

    pub fn is_held(self) -> bool {
        self.record.starts_with("{\"held\"")
    }
}

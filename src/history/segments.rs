//! The numbered files that lines are appended to. What cannot be saved stays in memory, within a
//! bound, so history works without a state folder and through a full disk.

use std::collections::VecDeque;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::lines::{self, Borrowed, Opening, Record, VERSION};
use super::settings::Settings;
use super::subject::Subject;
use crate::moment::Moment;
use crate::state::folder;

const EXTENSION: &str = "history";
/// A bound is met by dropping the oldest segment, so each is this small a part of it.
const PARTS: u32 = 16;
/// For all that is not on the disk.
const MOST_UNSAVED: usize = 2 << 20;
/// Each start makes one, however little it holds.
const MOST_SEGMENTS: usize = 2000;
const LONGEST_OPENING: u64 = 1024;

#[derive(Clone)]
pub struct Segment {
    pub number: u64,
    /// `None` if its first line is damaged.
    pub opened: Option<Moment>,
    path: Option<PathBuf>,
    /// How much of it is in the file. The rest follows in `unsaved`.
    saved: u64,
    unsaved: Vec<u8>,
}

pub struct Segments {
    pub folder: Option<PathBuf>,
    /// The oldest first.
    pub list: VecDeque<Segment>,
    /// How many lines with a subject the newest has.
    pub lines: u64,
}

impl Segment {
    /// As much of it as can be read.
    pub fn read(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        if let Some(file) = self.path.as_ref().filter(|_| self.saved > 0).and_then(|path| File::open(path).ok()) {
            file.take(self.saved).read_to_end(&mut bytes).ok();
        }
        bytes.extend(&self.unsaved);
        bytes
    }

    fn size(&self) -> u64 {
        self.saved + self.unsaved.len() as u64
    }

    fn found(path: PathBuf) -> Option<Self> {
        let number = path.file_stem()?.to_str()?.parse().ok().filter(|number| *number < u64::MAX / 2)?;
        let is_ours = path.extension()? == EXTENSION;
        let saved = fs::metadata(&path).ok().filter(|metadata| is_ours && metadata.is_file())?.len();
        let mut first = Vec::new();
        File::open(&path)
            .and_then(|file| BufReader::new(file.take(LONGEST_OPENING)).read_until(b'\n', &mut first))
            .ok();
        let opened = lines::read(&first).next().flatten().map(|line| line.time);
        Some(Self { number, opened, path: Some(path), saved, unsaved: Vec::new() })
    }

    /// `beat` is written behind the lines, where the next ones overwrite it.
    fn save(&mut self, beat: &[u8]) -> io::Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let mut file = OpenOptions::new();
        let file = file.write(true).create(true).truncate(false).mode(0o600).open(path)?;
        file.write_all_at(&[&self.unsaved, beat].concat(), self.saved)?;
        if !self.unsaved.is_empty() {
            file.sync_data()?;
        }
        if let Some(folder) = path.parent().filter(|_| self.saved == 0) {
            File::open(folder)?.sync_all()?;
        }
        self.saved += std::mem::take(&mut self.unsaved).len() as u64;
        Ok(())
    }

    fn delete(self) {
        self.path.map(fs::remove_file);
    }
}

impl Segments {
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self { folder, list: VecDeque::new(), lines: 0 }
    }

    /// Takes in those of earlier runs. They are never written to again, so a torn end does no harm.
    pub fn find_earlier(&mut self) {
        let entries = self.folder.iter().filter_map(|folder| fs::read_dir(folder).ok()).flatten().flatten();
        self.list = entries.filter_map(|entry| Segment::found(entry.path())).collect();
        self.list.make_contiguous().sort_by_key(|segment| segment.number);
    }

    pub fn newest(&self) -> u64 {
        self.list.back().map_or(0, |newest| newest.number)
    }

    pub fn open(&mut self, time: Moment, follows: Option<u64>, after_pause: bool) {
        let (number, mut unsaved) = (self.newest() + 1, Vec::new());
        lines::write(&mut unsaved, time, None, &Record::Opening(Opening { version: VERSION, follows, after_pause }));
        let path = self.folder.as_ref().map(|folder| folder.join(format!("{number:08}.{EXTENSION}")));
        self.list.push_back(Segment { number, opened: Some(time), path, saved: 0, unsaved });
        self.lines = 0;
    }

    pub fn append(&mut self, time: Moment, subject: &Subject, record: &Borrowed<'_>) {
        if let Some(newest) = self.list.back_mut() {
            lines::write(&mut newest.unsaved, time, Some(subject), record);
            self.lines += 1;
        }
    }

    /// Ends the newest segment with the time up to which it is complete.
    pub fn seal(&mut self, time: Moment) {
        if let Some(newest) = self.list.back_mut() {
            lines::write(&mut newest.unsaved, time, None, &Record::Beat);
            newest.unsaved.shrink_to_fit();
        }
    }

    pub fn is_newest_full(&self, settings: Settings, now: Moment) -> bool {
        self.list.back().is_some_and(|newest| {
            let is_old = newest.opened.is_some_and(|opened| now.since(opened) > settings.keep / PARTS);
            (is_old && self.lines > 0)
                || newest.size() > settings.max_bytes() / u64::from(PARTS)
                || newest.unsaved.len() > MOST_UNSAVED / 4
        })
    }

    /// Whether somebody has deleted or cut its file, so that lines added to it could not be read.
    pub fn is_newest_spoiled(&self) -> bool {
        let size = |path: &PathBuf| fs::metadata(path).map_or(0, |metadata| metadata.len());
        self.list.back().is_some_and(|newest| newest.path.as_ref().is_some_and(|path| size(path) < newest.saved))
    }

    pub fn is_much_unsaved(&self) -> bool {
        self.list.back().is_some_and(|newest| newest.unsaved.len() > MOST_UNSAVED / 8)
    }

    pub fn size(&self) -> u64 {
        self.list.iter().map(Segment::size).sum()
    }

    /// Writes what is unsaved, the oldest first, and notes that all is recorded up to `time`.
    pub fn save(&mut self, time: Moment) -> io::Result<()> {
        let Some(folder) = self.folder.as_deref() else { return Ok(()) };
        if !Path::exists(folder) {
            folder::create(folder)?;
        }
        let (newest, mut beat) = (self.newest(), Vec::new());
        lines::write(&mut beat, time, None, &Record::Beat);
        let mut due = self.list.iter_mut().filter(|segment| segment.number == newest || !segment.unsaved.is_empty());
        due.try_for_each(|segment| segment.save(if segment.number == newest { &beat } else { &[] }))
    }

    /// Drops the oldest until the rest, with `reserved` bytes for the checkpoint, are within every bound.
    pub fn trim(&mut self, settings: Settings, reserved: u64, now: Moment) {
        while let Some(second) = self.list.get(1) {
            let is_expired = second.opened.is_some_and(|opened| now.since(opened) > settings.keep);
            if !is_expired && self.size() + reserved <= settings.max_bytes() && self.list.len() <= MOST_SEGMENTS {
                break;
            }
            self.list.pop_front().into_iter().for_each(Segment::delete);
        }
        // What is already on a full disk stays there.
        while self.list.iter().map(|segment| segment.unsaved.len()).sum::<usize>() > MOST_UNSAVED {
            let older = self.list.len() - 1;
            let Some(oldest) = self.list.iter().take(older).position(|segment| !segment.unsaved.is_empty()) else {
                return;
            };
            match self.list[oldest].saved {
                0 => self.list.remove(oldest).into_iter().for_each(Segment::delete),
                _ => self.list[oldest].unsaved = Vec::new(),
            }
        }
    }
}

//! What every subject held at one moment. With the segments since, it gives the next run what this
//! one served last, and so what changed while keyway was not running.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use super::answers::Answers;
use super::lines::{self, Record, VERSION};
use super::scan::{Event, scan};
use super::segments::Segment;
use super::subject::Subject;
use crate::moment::Moment;
use crate::state::folder;

const NAME: &str = "checkpoint";

/// How an earlier run ended.
pub struct Ending {
    pub held: BTreeMap<Subject, Option<Answers>>,
    /// How many lines with a subject its last segment has.
    pub lines: u64,
}

/// Returns its size. One that would take more than `most_bytes` is not kept.
pub fn save(
    folder: &Path,
    (segment, time): (u64, Moment),
    held: impl Iterator<Item = (Subject, Answers)>,
    most_bytes: u64,
) -> io::Result<u64> {
    let size = folder::replace(folder, NAME, |file| {
        let (mut file, mut line) = (BufWriter::with_capacity(folder::BUFFER, file), Vec::new());
        lines::write(&mut line, time, None, &Record::Checkpoint { version: VERSION, segment });
        for (subject, answers) in held {
            lines::write(&mut line, time, Some(&subject), &Record::Held(Some(&answers)));
            file.write_all(&line)?;
            line.clear();
        }
        lines::write(&mut line, time, None, &Record::Beat);
        file.write_all(&line)?;
        let file = file.into_inner()?;
        file.sync_all()?;
        Ok(file.metadata()?.len())
    })?;
    if size > most_bytes { fs::remove_file(folder.join(NAME)).map(|()| 0) } else { Ok(size) }
}

/// `None` unless the checkpoint and every line since are whole.
pub fn ending(folder: &Path, segments: &[Segment]) -> Option<Ending> {
    let (first_segment, made, mut held) = read(&folder.join(NAME))?;
    let since = &segments[segments.iter().position(|segment| segment.number == first_segment)?..];
    // Lines from before the checkpoint do no harm: each subject's begin with all that it held.
    let mut is_whole = true;
    let end = scan(since, |event| match event {
        Event::Line(line) => match line.subject().zip(line.record()) {
            Some((subject, Record::Held(answers))) => drop(held.insert(subject, answers)),
            Some((subject, Record::Edited(edited))) => edited.apply_to(held.entry(subject).or_default()),
            _ => is_whole = false,
        },
        Event::Loss { .. } => is_whole = false,
        Event::Pause { .. } => {}
    });
    let covers_checkpoint = end.first? <= made && made <= end.last?;
    (is_whole && covers_checkpoint).then_some(Ending { held, lines: end.lines? })
}

fn read(path: &Path) -> Option<(u64, Moment, BTreeMap<Subject, Option<Answers>>)> {
    // Opening a pipe would wait for ever.
    let bytes = path.is_file().then(|| fs::read(path).ok())??;
    let mut lines = lines::read(&bytes);
    let (first, last) = (lines.next()??, lines.next_back()??);
    let (Record::Checkpoint { version: VERSION, segment }, Record::Beat) = (first.record()?, last.record()?) else {
        return None;
    };
    let held = lines.map(|line| match (line?.subject()?, line?.record()?) {
        (subject, Record::Held(answers)) => Some((subject, answers)),
        _ => None,
    });
    Some((segment, first.time, held.collect::<Option<_>>()?))
}

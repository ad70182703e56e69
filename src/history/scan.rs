//! Reads segments from the oldest to the newest, and tells where the record is not continuous.

use super::lines::{self, Line, Opening, Record, VERSION};
use super::segments::Segment;
use crate::moment::Moment;

/// The segments as they were at one moment, for a reader that holds no lock.
pub struct Archive {
    pub segments: Vec<Segment>,
    /// Whatever lies before this is forgotten, even if it is still in a file.
    pub horizon: Moment,
    /// All is recorded up to this.
    pub end: Moment,
}

pub enum Event<'a> {
    Line(Line<'a>),
    /// Nothing was recorded in this time, and the lines after it say what changed meanwhile.
    Pause {
        from: Moment,
        to: Moment,
    },
    /// Lines of this time are lost, so what was known before it may not hold after it.
    Loss {
        from: Moment,
        to: Moment,
    },
}

/// Where a scan has got to.
#[derive(Clone, Copy, Default)]
pub struct Position {
    /// Of the first and the last line that could be read.
    pub first: Option<Moment>,
    pub last: Option<Moment>,
    /// How many lines with a subject the last segment has. `None` if it cannot be read.
    pub lines: Option<u64>,
}

impl Archive {
    /// The segments that hold everything from `time` on.
    pub fn from(&self, time: Moment) -> &[Segment] {
        let first = self.segments.iter().rposition(|segment| segment.opened.is_some_and(|opened| opened < time));
        &self.segments[first.unwrap_or(0)..]
    }

    /// The earliest time that can be asked about.
    pub fn start(&self) -> Moment {
        self.segments.iter().find_map(|segment| segment.opened).unwrap_or(self.end).max(self.horizon)
    }
}

pub fn scan(segments: &[Segment], mut each: impl FnMut(Event<'_>)) -> Position {
    let (mut position, mut previous_number) = (Position::default(), None);
    // When the first of the segments opened, if it could be read at the start and no longer can.
    let mut skipped_from = None;
    for segment in segments {
        let bytes = segment.read();
        let mut lines = lines::read(&bytes);
        let is_next = previous_number.replace(segment.number).is_some_and(|number| number + 1 == segment.number);
        let Some((opened, opening)) = lines.next().flatten().and_then(opening_of) else {
            (position.lines, skipped_from) = (None, skipped_from.or(segment.opened));
            continue;
        };
        let is_whole = is_next && opening.follows.is_some() && opening.follows == position.lines;
        match position.last.or(skipped_from) {
            Some(from) if !is_whole => each(Event::Loss { from, to: opened }),
            Some(from) if opening.after_pause => each(Event::Pause { from, to: opened }),
            _ => {}
        }

        let (mut last, mut count, mut is_after_damage) = (opened, 0, false);
        for line in lines {
            let Some(line) = line else {
                is_after_damage = true;
                continue;
            };
            if std::mem::take(&mut is_after_damage) {
                each(Event::Loss { from: last, to: line.time });
            }
            last = line.time;
            if !line.subject.is_empty() {
                count += 1;
                each(Event::Line(line));
            }
        }
        position = Position { first: position.first.or(Some(opened)), last: Some(last), lines: Some(count) };
    }
    if let Some(from) = position.last.or(skipped_from).filter(|_| position.lines.is_none()) {
        each(Event::Loss { from, to: Moment::now() });
    }
    position
}

/// `None` also for a version that this keyway does not know.
fn opening_of(line: Line<'_>) -> Option<(Moment, Opening)> {
    match line.record()? {
        Record::Opening(opening) if opening.version == VERSION => Some((line.time, opening)),
        _ => None,
    }
}

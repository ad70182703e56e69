//! One name's past: its changes, and what it served at a given time.

use super::answers::Edited;
use super::lines::{Record, spell};
use super::readers::{AtMoment, List};
use super::report::{Changes, Gap, Refusal, ServedAt, instances};
use super::scan::{Archive, Event, scan};
use super::segments::Segment;
use super::sight::Sight;
use super::standing::{Known, Standing};
use super::subject::{Name, Subject};
use crate::lookup::Snapshot;
use crate::moment::Moment;

pub struct Timeline {
    name: Name,
    archive: Archive,
    /// The name's subjects and then `Subject::Sources`, as lines spell them, with what each holds now.
    followed: Vec<(String, Known)>,
}

/// One step of a replay.
pub enum Step<'a> {
    Edit { time: Moment, edited: &'a Edited },
    Gap(Gap),
}

/// Follows a name through the record.
pub trait Reader {
    /// Is called before each step takes effect.
    fn before(&mut self, step: &Step<'_>, standing: &Standing<'_>);
    fn after(&mut self, step: &Step<'_>, standing: &Standing<'_>);
}

impl Timeline {
    pub fn new(name: Name, archive: Archive, snapshot: &Snapshot) -> Self {
        let subjects = name.subjects.iter().map(|(subject, _)| subject).chain([&Subject::Sources]);
        let followed = subjects.map(|subject| (spell(subject), Known::Holds(Sight { snapshot, subject }.answers())));
        Self { followed: followed.collect(), name, archive }
    }

    pub fn served_at(&self, time: Moment) -> Result<ServedAt, Refusal> {
        match time {
            _ if time > self.archive.end => return Err(Refusal::Future(self.archive.end)),
            _ if time < self.archive.start() => return Err(Refusal::Forgotten(self.archive.start())),
            _ => {}
        }
        let mut moment = AtMoment::new(time);
        let (last, has_trace) = self.replay(time, &mut moment);
        let served = moment.finish(&last)?;
        if !has_trace {
            return Err(Refusal::NoSuchName(self.name.shown.clone()));
        }
        Ok(ServedAt { time, name: self.name.shown.clone(), instances: instances(&served) })
    }

    pub fn changes(&self, since: Option<Moment>, limit: usize) -> Result<Changes, Refusal> {
        let since = since.unwrap_or_default().max(self.archive.start());
        let mut list = List::new(&self.name, since, limit);
        let (last, has_trace) = self.replay(since, &mut list);
        if !has_trace && last.doubt().is_none() {
            return Err(Refusal::NoSuchName(self.name.shown.clone()));
        }
        Ok(list.finish(&last, self.archive.end))
    }

    /// Goes through every step that bears on `since` and after. Returns the last standing, and whether
    /// the name ever existed.
    fn replay(&self, since: Moment, reader: &mut impl Reader) -> (Standing<'_>, bool) {
        let mut segments = self.archive.from(since);
        let mut starts = self.starts_of_stretches(segments);
        // With no later line to tell what it held, an earlier one may.
        let is_told = |start: &Standing<'_>| start.exists() || !start.is_lost();
        if !starts.iter().all(is_told) || (starts.len() == 1 && !starts[0].exists()) {
            segments = &self.archive.segments;
            starts = self.starts_of_stretches(segments);
        }

        let mut has_trace = starts.iter().any(Standing::exists);
        let mut starts = starts.into_iter();
        let mut standing = starts.next().unwrap_or_else(|| self.unknown());
        scan(segments, |event| {
            let Event::Line(line) = event else {
                let Some(step) = Gap::of(&event).map(Step::Gap) else { return };
                reader.before(&step, &standing);
                if matches!(event, Event::Loss { .. }) {
                    standing = starts.next().unwrap_or_else(|| self.unknown());
                }
                return reader.after(&step, &standing);
            };
            let Some(position) = self.position_of(line.subject) else { return };
            match line.record() {
                Some(Record::Held(held)) => standing.known[position] = Known::Holds(held),
                Some(Record::Edited(edited)) => {
                    let step = Step::Edit { time: line.time, edited: &edited };
                    reader.before(&step, &standing);
                    if let Known::Holds(answers) = &mut standing.known[position] {
                        edited.apply_to(answers);
                    }
                    reader.after(&step, &standing);
                    has_trace |= position < self.name.subjects.len();
                }
                _ => {}
            }
        });
        (standing, has_trace)
    }

    /// A stretch runs from one loss to the next. What a subject held at its start is in the subject's
    /// first line there, unless that is an edit. With no such line, only the last stretch can tell.
    fn starts_of_stretches(&self, segments: &[Segment]) -> Vec<Standing<'_>> {
        let mut starts = Vec::new();
        let mut first_lines: Vec<Option<Known>> = vec![None; self.followed.len()];
        scan(segments, |event| match event {
            Event::Line(line) => {
                let Some(position) = self.position_of(line.subject) else { return };
                first_lines[position].get_or_insert_with(|| match line.record() {
                    Some(Record::Held(held)) => Known::Holds(held),
                    _ => Known::Nothing,
                });
            }
            Event::Loss { .. } => {
                let known = first_lines.iter_mut().map(|first| first.take().unwrap_or(Known::Nothing));
                starts.push(Standing::new(&self.name, known.collect()));
            }
            Event::Pause { .. } => {}
        });
        let known = first_lines.into_iter().zip(&self.followed).map(|(first, (_, now))| first.unwrap_or(now.clone()));
        starts.push(Standing::new(&self.name, known.collect()));
        starts
    }

    fn position_of(&self, subject: &str) -> Option<usize> {
        self.followed.iter().position(|(spelled, _)| spelled == subject)
    }

    fn unknown(&self) -> Standing<'_> {
        Standing::new(&self.name, vec![Known::Nothing; self.followed.len()])
    }
}

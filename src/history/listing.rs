//! The latest changes to the whole catalog.

use super::answers::Answers;
use super::lines::{self, Record, spell};
use super::report::{Changes, Gap, changes_in};
use super::scan::{Archive, Event, scan};
use super::sight::Sight;
use super::subject::Subject;
use crate::lookup::Snapshot;
use crate::moment::Moment;

pub fn changes(archive: &Archive, snapshot: &Snapshot, since: Option<Moment>, limit: usize) -> Changes {
    let mut since = since.unwrap_or_default().max(archive.start());
    let mut newest_first = Vec::new();
    for segment in archive.from(since).iter().rev() {
        let bytes = segment.read();
        for line in lines::read(&bytes).rev().flatten().filter(|line| line.time >= since && !line.is_held()) {
            if newest_first.len() > limit {
                break;
            }
            if let Some((subject, Record::Edited(edited))) = line.subject().zip(line.record()) {
                newest_first.extend(changes_in(line.time, &subject, &edited, &snapshot.rules).into_iter().rev());
            }
        }
        if newest_first.len() > limit {
            break;
        }
    }
    let truncated = newest_first.len() > limit;
    if let Some(first_left_out) = newest_first.get(limit) {
        since = first_left_out.time;
    }
    newest_first.truncate(limit);
    newest_first.reverse();
    Changes { since, before: Vec::new(), changes: newest_first, gaps: gaps(archive, snapshot, since), truncated }
}

/// With the times in which some source had no data.
fn gaps(archive: &Archive, snapshot: &Snapshot, since: Moment) -> Vec<Gap> {
    let (mut gaps, sources) = (Vec::new(), spell(&Subject::Sources));
    let reason_in = |answers: Option<Answers>| Some(answers?.plain.untold()?.to_owned());
    // When the present doubt began, and why. Without a line of its own, it has lasted throughout.
    let (mut doubt, mut recording_since) = (None, Moment::default());
    scan(archive.from(since), |event| match event {
        Event::Line(line) if line.subject == sources => match line.record() {
            Some(Record::Held(held)) if doubt.is_none() => doubt = reason_in(held).map(|why| (recording_since, why)),
            Some(Record::Edited(edited)) => {
                gaps.extend(doubt.take().map(|(from, reason)| Gap { from, to: line.time, reason }));
                doubt = edited.edits.into_iter().find_map(|edit| edit.untold).map(|why| (line.time, why));
            }
            _ => {}
        },
        event => {
            let Some(gap) = Gap::of(&event) else { return };
            gaps.extend(doubt.take().map(|(from, reason)| Gap { from, to: gap.from, reason }));
            recording_since = gap.to;
            gaps.push(gap);
        }
    });
    let present = reason_in(Sight { snapshot, subject: &Subject::Sources }.answers());
    gaps.extend(present.map(|reason| Gap {
        from: doubt.map_or(recording_since, |(from, _)| from),
        to: archive.end,
        reason,
    }));
    gaps.retain(|gap| gap.to > since);
    gaps.into_iter().map(|gap| Gap { from: gap.from.max(since), ..gap }).collect()
}

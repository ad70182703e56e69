//! The two things that a replay of one name is for: the answer at one time, and the list of changes.

use std::collections::VecDeque;

use super::answers::{Edited, Form, Identity, Moved, Served, TagList};
use super::report::{Change, Changes, Direction, Gap, Instance, Refusal, instances};
use super::standing::Standing;
use super::subject::Name;
use super::timeline::{Reader, Step};
use crate::moment::Moment;

/// In one list. The newest are kept.
const MOST_GAPS: usize = 1000;

pub struct AtMoment {
    time: Moment,
    found: Option<Result<Served, Refusal>>,
}

pub struct List<'n> {
    name: &'n Name,
    since: Moment,
    limit: usize,
    /// What was served at `since`, and what is served after the last of `changes`. `None` until `since` is reached.
    served: Option<(Served, Served)>,
    changes: VecDeque<(Change, Identity, TagList)>,
    truncated: bool,
    gaps: VecDeque<Gap>,
    /// Since when it has not been known what the name served, and why.
    doubt: Option<(Moment, String)>,
    outline: Option<(usize, usize)>,
}

impl AtMoment {
    pub fn new(time: Moment) -> Self {
        Self { time, found: None }
    }

    pub fn finish(self, last: &Standing<'_>) -> Result<Served, Refusal> {
        self.found.unwrap_or_else(|| served_or_why_not(last))
    }
}

fn served_or_why_not(standing: &Standing<'_>) -> Result<Served, Refusal> {
    standing.doubt().map_or_else(|| Ok(standing.served()), |reason| Err(Refusal::Untold(reason.to_owned())))
}

impl Reader for AtMoment {
    fn before(&mut self, step: &Step<'_>, standing: &Standing<'_>) {
        self.found = self.found.take().or_else(|| match step {
            Step::Edit { time, .. } => (*time > self.time).then(|| served_or_why_not(standing)),
            Step::Gap(gap) if self.time <= gap.from => Some(served_or_why_not(standing)),
            Step::Gap(gap) => (self.time < gap.to).then(|| Err(Refusal::NotWatching(gap.clone()))),
        });
    }

    fn after(&mut self, _: &Step<'_>, _: &Standing<'_>) {}
}

impl<'n> List<'n> {
    pub fn new(name: &'n Name, since: Moment, limit: usize) -> Self {
        let (changes, gaps) = (VecDeque::new(), VecDeque::new());
        Self { name, since, limit, served: None, changes, truncated: false, gaps, doubt: None, outline: None }
    }

    pub fn finish(mut self, last: &Standing<'_>, end: Moment) -> Changes {
        self.begin(last);
        self.end_doubt(end);
        let (since, before) = (self.since, self.served.map(|(before, _)| instances(&before)).unwrap_or_default());
        let gaps = self.gaps.into_iter().filter(|gap| gap.to > since);
        let gaps = gaps.map(|gap| Gap { from: gap.from.max(since), ..gap }).collect();
        let changes = self.changes.into_iter().map(|(change, ..)| change).collect();
        Changes { since, before, changes, gaps, truncated: self.truncated }
    }

    /// Takes the standing at `since`, unless it has done so.
    fn begin(&mut self, standing: &Standing<'_>) {
        if self.served.is_none() {
            self.served = Some((standing.served(), standing.served()));
            self.doubt = standing.doubt().map(|reason| (self.since, reason.to_owned()));
        }
    }

    /// Lists how `standing` differs from what was served. `among` are the only instances that can differ.
    fn compare(&mut self, standing: &Standing<'_>, among: Option<&[&Identity]>, time: Moment, edited: Option<&Edited>) {
        let Some((_, served)) = &mut self.served else { return };
        let (old, new) = match among {
            Some(among) => {
                (among.iter().filter_map(|one| served.remove_entry(one)).collect(), standing.served_among(among))
            }
            None => (std::mem::take(served), standing.served()),
        };
        served.extend(new.clone());
        for (direction, with, without) in [(Direction::Removed, &old, &new), (Direction::Added, &new, &old)] {
            for (identity, tags) in with.iter().filter(|(identity, _)| !without.contains_key(identity)) {
                let reason = match edited {
                    Some(edited) => format!("{}; {}", self.reason(edited, direction, identity), edited.cause),
                    None => "it happened in the gap before".to_owned(),
                };
                self.add(time, direction, identity, tags, reason);
            }
        }
    }

    /// Where it is not known what the name served, its edits still tell what came and went.
    fn list_edits(&mut self, time: Moment, edited: &Edited) {
        let tags = self.labels().to_vec();
        for edit in edited.edits.iter().filter(|edit| edit.form == Form::Plain) {
            for direction in [Direction::Removed, Direction::Added] {
                let has_tags = |Moved(_, own, _): &&Moved| tags.iter().all(|tag| own.has(tag));
                for Moved(identity, tags, reason) in edit.moved(direction).iter().filter(has_tags) {
                    self.add(time, direction, identity, tags, format!("{reason}; {}", edited.cause));
                }
            }
        }
    }

    fn add(&mut self, time: Moment, change: Direction, identity: &Identity, tags: &TagList, reason: String) {
        let (name, instance) = (self.name.shown.clone(), Instance::new(identity, tags));
        self.changes.push_back((Change { time, change, name, instance, reason }, identity.clone(), tags.clone()));
        if self.changes.len() > self.limit
            && let Some(((oldest, identity, tags), (before, _))) = self.changes.pop_front().zip(self.served.as_mut())
        {
            (self.since, self.truncated) = (oldest.time, true);
            match oldest.change {
                Direction::Added => before.insert(identity, tags),
                Direction::Removed => before.remove(&identity),
            };
        }
    }

    /// A tag's own edit knows best, then the plain name's.
    fn reason(&self, edited: &Edited, direction: Direction, identity: &Identity) -> String {
        let (labels, dotted) = (self.labels(), self.labels().join("."));
        let is_ours = |form: &Form| !matches!(form, Form::Tag(tag) if *tag != dotted && !labels.contains(tag));
        let given = edited.edits.iter().rev().filter(|edit| is_ours(&edit.form)).find_map(|edit| {
            let moved = edit.moved(direction);
            Some(moved[moved.binary_search_by(|one| one.0.cmp(identity)).ok()?].2.clone())
        });
        let is_retagged = edited.edits.iter().flat_map(|edit| &edit.retagged).any(|(one, ..)| one == identity);
        given.unwrap_or_else(|| match is_retagged {
            true => direction.of_tag(&dotted),
            false => "what the name leads to changed, or what history knows of it".to_owned(),
        })
    }

    fn labels(&self) -> &'n [crate::catalog::Text] {
        self.name.subjects.last().map_or(&[], |(_, labels)| labels)
    }

    fn end_doubt(&mut self, time: Moment) {
        if let Some((from, reason)) = self.doubt.take().filter(|(from, _)| *from < time) {
            self.add_gap(Gap { from, to: time, reason });
        }
    }

    fn add_gap(&mut self, gap: Gap) {
        self.gaps.push_back(gap);
        self.gaps.drain(..self.gaps.len().saturating_sub(MOST_GAPS));
    }
}

impl Step<'_> {
    fn end(&self) -> Moment {
        match self {
            Self::Edit { time, .. } => *time,
            Self::Gap(gap) => gap.to,
        }
    }
}

impl Reader for List<'_> {
    fn before(&mut self, step: &Step<'_>, standing: &Standing<'_>) {
        if step.end() >= self.since {
            self.begin(standing);
            self.outline = standing.outline();
        }
    }

    fn after(&mut self, step: &Step<'_>, standing: &Standing<'_>) {
        if self.served.is_none() {
            return;
        }
        match *step {
            Step::Edit { time, edited } if standing.is_lost() => self.list_edits(time, edited),
            Step::Edit { time, edited } => {
                let named = edited.identities();
                let among = (standing.outline() == self.outline).then_some(&named[..]);
                self.compare(standing, among, time, Some(edited));
            }
            Step::Gap(ref gap) => {
                self.end_doubt(gap.from);
                self.add_gap(gap.clone());
                if !standing.is_lost() {
                    self.compare(standing, None, gap.to, None);
                }
            }
        }
        match standing.doubt() {
            Some(reason) => _ = self.doubt.get_or_insert_with(|| (step.end(), reason.to_owned())),
            None => self.end_doubt(step.end()),
        }
    }
}

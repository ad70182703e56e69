//! Follows the catalog's changes, and writes down what each did to the names.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use foldhash::HashSet;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::TryRecvError;

use super::answers::Edited;
use super::changes::{self, Side};
use super::lines::Record;
use super::log::Log;
use super::report::{Direction, changes_in};
use super::scan::Archive;
use super::segments::Segments;
use super::settings::Settings;
use super::sight::Sight;
use super::subject::{AliasIndex, Subject};
use super::{Stats, checkpoint};
use crate::catalog::{Cause, Change, ServiceChange};
use crate::lookup::{Catalog, Judged, Snapshot};
use crate::moment::Moment;
use crate::problems::{Reporter, Topic};

/// Going this long without a look at the catalog, as when the process is stopped, is a gap.
const LONGEST_LULL: Duration = Duration::from_secs(10);
/// After a failure, since each try writes the whole catalog.
const CHECKPOINT_RETRY: Duration = Duration::from_secs(30);
const WHILE_STOPPED: &str = "it happened while keyway was not running";
const WHILE_BEHIND: &str = "it happened while history had fallen behind";

pub struct Recorder {
    catalog: Catalog,
    stream: Receiver<Arc<Change<Judged>>>,
    /// The one up to which all is recorded.
    snapshot: Arc<Snapshot>,
    aliases: AliasIndex,
    /// Never goes back, whatever the clock does.
    time: Moment,
    last_look: Option<Moment>,
    settings: Settings,
    segments: Segments,
    /// Keyed hashes of the subjects that have a line in the newest segment.
    held: HashSet<u64>,
    hasher: RandomState,
    /// The segment that the checkpoint was made in, and its size.
    checkpoint: (u64, u64),
    /// When saving it last failed, if that has not worked since.
    checkpoint_failed_at: Option<Moment>,
    is_failing: bool,
    problem: Reporter,
    log: Log,
    stats: Arc<Stats>,
}

impl Recorder {
    pub fn new(catalog: &Catalog, folder: Option<PathBuf>, stats: Arc<Stats>) -> Self {
        let (stream, snapshot) = (catalog.changes(), catalog.snapshot());
        Self {
            catalog: catalog.clone(),
            stream,
            aliases: AliasIndex::new(&snapshot.rules),
            snapshot,
            time: Moment::now(),
            last_look: None,
            settings: Settings::default(),
            segments: Segments::new(folder),
            held: HashSet::default(),
            hasher: RandomState::new(),
            checkpoint: (0, 0),
            checkpoint_failed_at: None,
            is_failing: false,
            problem: Reporter::new(Topic::State, "history"),
            log: Log::default(),
            stats,
        }
    }

    /// Records the changes that have come so far.
    pub fn catch_up(&mut self, settings: Settings) {
        self.settings = settings;
        let now = Moment::now();
        // Otherwise an answer that a client had by now could be recorded as a later one.
        self.catalog.wait_for_stream();
        match self.last_look {
            None => self.start(),
            Some(last_look) if now.since(last_look) > LONGEST_LULL => self.pause_until(now),
            Some(_) => {}
        }
        let mut is_behind = false;
        // Counted, so that a catalog which never rests cannot keep a reader waiting.
        for _ in 0..=self.stream.len() {
            match self.stream.try_recv() {
                Ok(change) if change.snapshot.index > self.snapshot.index => {
                    self.record(&change, std::mem::take(&mut is_behind));
                }
                Ok(_) => {}
                Err(TryRecvError::Lagged(_)) => is_behind = true,
                Err(TryRecvError::Empty | TryRecvError::Closed) => break,
            }
        }
        if self.stream.is_empty() {
            self.time = self.time.max(now);
        }
        self.last_look = Some(Moment::now());
        self.log.close_window_if_due();
    }

    pub fn archive(&self) -> (Archive, Arc<Snapshot>) {
        let (segments, horizon) = (self.segments.list.iter().cloned().collect(), self.time.less(self.settings.keep));
        (Archive { segments, horizon, end: self.time }, Arc::clone(&self.snapshot))
    }

    pub fn save(&mut self) {
        if self.segments.is_newest_full(self.settings, self.time) || self.segments.is_newest_spoiled() {
            self.open_segment(false);
        }
        let saved = self.segments.save(self.time).and_then(|()| self.save_checkpoint_if_due());
        self.note_save(saved);
        self.segments.trim(self.settings, self.checkpoint.1, self.time);
        self.stats.bytes.store(self.segments.size() + self.checkpoint.1, Relaxed);
    }

    /// Joins on to what the last run recorded.
    fn start(&mut self) {
        self.segments.find_earlier();
        let Segments { folder, list, .. } = &mut self.segments;
        let ending = folder.as_ref().and_then(|folder| checkpoint::ending(folder, list.make_contiguous()));
        if ending.is_none() && !list.is_empty() {
            tracing::warn!("the end of the last run's history is damaged or missing; the rest can still be read");
        }
        self.segments.open(self.time, ending.as_ref().map(|ending| ending.lines), true);
        let Some(checkpoint::Ending { mut held, .. }) = ending else { return };

        let snapshot = Arc::clone(&self.snapshot);
        self.aliases.all_in(&snapshot).into_iter().for_each(|subject| _ = held.entry(subject).or_default());
        let mut held = Vec::from_iter(held);
        held.sort_by_cached_key(|(subject, _)| Sight { snapshot: &snapshot, subject }.turn());
        for (subject, old) in held {
            let sight = Sight { snapshot: &snapshot, subject: &subject };
            let new = sight.answers();
            let (before, after) =
                (Side { answers: old.as_ref(), sight: None }, Side { answers: new.as_ref(), sight: Some(sight) });
            self.write(&subject, before, after, WHILE_STOPPED);
        }
    }

    fn record(&mut self, change: &Change<Judged>, is_behind: bool) {
        let (old, new) = (Arc::clone(&self.snapshot), &change.snapshot);
        let time = self.time.max(Moment::from_micros(new.index));
        if is_behind {
            self.pause_until(time);
        }
        self.time = time;

        let mut causes: BTreeMap<Subject, String> = BTreeMap::new();
        let are_rules_new = !Arc::ptr_eq(&self.aliases.rules, &new.rules);
        if are_rules_new || is_behind || change.is_wide {
            let cause = match (is_behind, are_rules_new) {
                (true, _) => WHILE_BEHIND.to_owned(),
                (false, true) => Cause::Settings.to_string(),
                (false, false) => "the state of a source changed".to_owned(),
            };
            let mut all = self.aliases.all_in(&old);
            if are_rules_new {
                self.aliases = AliasIndex::new(&new.rules);
            }
            all.append(&mut self.aliases.all_in(new));
            all.retain(|subject| !Sight { snapshot: new, subject }.is_as_in(&old));
            causes.extend(all.into_iter().map(|subject| (subject, cause.clone())));
        }
        let is_new_version = |one: &&ServiceChange<Judged>| {
            !is_behind && one.before.as_ref().map(Arc::as_ptr) != one.after.as_ref().map(Arc::as_ptr)
        };
        for ServiceChange { id, cause, .. } in change.services.iter().filter(is_new_version) {
            causes.extend(self.aliases.touched_by(&new.relative(id)).map(|subject| (subject, cause.to_string())));
        }

        let mut causes = Vec::from_iter(causes);
        causes.sort_by_cached_key(|(subject, _)| Sight { snapshot: new, subject }.turn());
        for (subject, cause) in &causes {
            let [then, now] = [&old, new].map(|snapshot| Sight { snapshot, subject });
            let (was, is) = (then.answers(), now.answers());
            let before = Side { answers: was.as_ref(), sight: Some(then) };
            self.write(subject, before, Side { answers: is.as_ref(), sight: Some(now) }, cause);
        }
        self.snapshot = Arc::clone(new);
    }

    fn write(&mut self, subject: &Subject, before: Side<'_>, after: Side<'_>, cause: &str) {
        let Some(mut edited) = changes::between(before, after, cause) else { return };
        let was_unknown = before.answers.is_none_or(|answers| answers.plain.untold().is_some());
        edited.is_first_sync = was_unknown && before.sight.zip(after.sight).is_some_and(has_first_sync);
        if self.segments.is_much_unsaved() && !self.is_failing {
            // A beat now would claim that this whole change is recorded.
            let saved = self.segments.save(self.time.less(Duration::from_micros(1)));
            self.note_save(saved);
        }
        if self.segments.is_newest_full(self.settings, self.time) {
            self.open_segment(false);
            self.segments.trim(self.settings, self.checkpoint.1, self.time);
        }
        if self.held.insert(self.hasher.hash_one(subject)) {
            self.segments.append(self.time, subject, &Record::Held(before.answers));
        }
        self.segments.append(self.time, subject, &Record::Edited(&edited));

        if let Some(Sight { snapshot, .. }) = after.sight {
            self.announce(subject, &edited, snapshot);
        }
    }

    fn announce(&mut self, subject: &Subject, edited: &Edited, snapshot: &Snapshot) {
        for change in changes_in(self.time, subject, edited, &snapshot.rules) {
            let count = if change.change == Direction::Added { &self.stats.added } else { &self.stats.removed };
            count.fetch_add(1, Relaxed);
            self.log.write(subject, &change);
        }
    }

    fn pause_until(&mut self, time: Moment) {
        self.segments.seal(self.time);
        self.time = self.time.max(time);
        self.open_segment(true);
    }

    fn open_segment(&mut self, after_pause: bool) {
        if !after_pause {
            self.segments.seal(self.time);
        }
        self.segments.open(self.time, Some(self.segments.lines), after_pause);
        self.held = HashSet::default();
    }

    /// Once for each segment, so that the next run has little to replay, and old segments can go.
    fn save_checkpoint_if_due(&mut self) -> io::Result<()> {
        let (segment, snapshot) = (self.segments.newest(), &*self.snapshot);
        let Some(folder) = self.segments.folder.as_deref().filter(|_| self.checkpoint.0 != segment) else {
            return Ok(());
        };
        if self.checkpoint_failed_at.is_some_and(|failed_at| self.time.since(failed_at) < CHECKPOINT_RETRY) {
            return Ok(());
        }
        let held = self.aliases.all_in(snapshot).into_iter().filter_map(|subject| {
            let answers = Sight { snapshot, subject: &subject }.answers()?;
            Some((subject, answers))
        });
        let saved = checkpoint::save(folder, (segment, self.time), held, self.settings.max_bytes() / 2);
        self.checkpoint_failed_at = saved.is_err().then_some(self.time);
        self.checkpoint = (segment, saved?);
        Ok(())
    }

    fn note_save(&mut self, saved: io::Result<()>) {
        match saved {
            Ok(()) if self.checkpoint_failed_at.is_some() => {}
            Ok(()) => {
                self.is_failing = false;
                self.problem.clear();
            }
            Err(error) => {
                if !std::mem::replace(&mut self.is_failing, true) {
                    tracing::warn!(%error, "cannot save history; the newest changes are kept in memory");
                }
                self.problem.report(format_args!("cannot save history, so a restart would lose the newest: {error}"));
            }
        }
    }
}

fn has_first_sync((then, now): (Sight<'_>, Sight<'_>)) -> bool {
    let mut synced = now.snapshot.parts().filter(|(_, part)| part.has_synced);
    synced.any(|(_, part)| then.snapshot.part(part.id).is_some_and(|(_, before)| !before.has_synced))
}

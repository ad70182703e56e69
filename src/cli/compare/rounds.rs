//! Asks every question once, and then those that differed again, until the servers agree or a difference has lasted.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::anyhow;

use super::difference::Difference;
use super::judge::{Judge, Pair, Probe, Verdict};
use super::parity::Question;
use super::progress::Progress;
use crate::cli::output;

/// Enough to keep up the rate while some names wait for another datacenter.
const THREADS: usize = 8;
/// Rounds start at most this often within the settling time. Many looks make it unlikely that a name which
/// flaps is caught out of step at each.
const ROUNDS: u32 = 20;
/// However long a round takes.
const FEWEST_LOOKS: u32 = 3;
/// How often a name may trade its differences for others before it is given up as changing.
const MOST_RESTARTS: u32 = 20;
/// For each side of a difference.
const RECORDS_KEPT: usize = 10;

#[derive(Default)]
pub struct Tally<'a> {
    pub same: usize,
    pub same_in_part: usize,
    pub documented: usize,
    /// How many questions needed each rule.
    pub rules: BTreeMap<&'static str, usize>,
    pub unanswered: usize,
    /// Those that differed at first, and agreed later.
    pub settled: usize,
    /// Whether the servers agreed on any record, and not only on names that do not exist.
    pub has_records: bool,
    /// Those that never agreed, and never differed in the same way for long.
    pub changing: Vec<&'a Question>,
    pub different: Vec<(&'a Question, Vec<Difference>)>,
}

/// A question whose replies have differed at every look.
struct Suspect<'a> {
    probe: &'a Probe,
    /// What all looks since `since` have in common.
    differences: Vec<Difference>,
    since: Instant,
    looks: u32,
    restarts: u32,
}

pub fn run<'a>(pair: &Pair<'_>, probes: &'a [Probe], settle: Duration) -> anyhow::Result<Tally<'a>> {
    let (progress, mut tally) = (Progress::new(), Tally::default());
    let (consul, keyway) = (pair.consul.address, pair.keyway.address);
    let questions = output::counted(probes.len(), "question");
    progress.announce(&format!("asking Consul at {consul} and keyway at {keyway} up to {questions}"));
    let first_look = |probe: &'a Probe, judge: &mut Judge<'_>| {
        Ok(match judge.judge(probe)? {
            Verdict::Different(differences) => Err(Suspect::new(probe, differences, 0)),
            verdict => Ok(verdict),
        })
    };
    let mut suspects = Vec::new();
    for result in in_parallel(pair, probes, &progress, first_look)? {
        match result {
            Ok(verdict) => tally.add(verdict),
            Err(suspect) => suspects.push(suspect),
        }
    }

    if !suspects.is_empty() {
        progress.announce(&format!("asking {} again, in case their names were changing", suspects.len()));
    }
    // Nobody has watched these since their first look, so the time until now says nothing about them.
    let mut round_start = Instant::now();
    suspects.iter_mut().for_each(|suspect| suspect.since = round_start);
    while !suspects.is_empty() {
        std::thread::sleep((settle / ROUNDS).saturating_sub(round_start.elapsed()));
        round_start = Instant::now();
        let look_again = |suspect: &Suspect<'a>, judge: &mut Judge<'_>| {
            Ok(match judge.judge(suspect.probe)? {
                Verdict::Different(differences) => Err(suspect.after(differences)),
                // A moment's failure at Consul is no agreement.
                Verdict::Unanswered | Verdict::NotAsked => Err(suspect.unseen()),
                verdict => Ok(verdict),
            })
        };
        let results = in_parallel(pair, &suspects, &progress, look_again)?;
        suspects.clear();
        for result in results {
            match result {
                Ok(verdict) => {
                    tally.settled += 1;
                    tally.add(verdict);
                }
                Err(suspect) if suspect.has_lasted(settle) => {
                    tally.different.push((&suspect.probe.question, suspect.differences));
                }
                Err(suspect) if suspect.restarts >= MOST_RESTARTS => tally.changing.push(&suspect.probe.question),
                Err(suspect) => suspects.push(suspect),
            }
        }
    }
    Ok(tally)
}

/// Gives the results in the order of the items. The first error ends it.
fn in_parallel<'i, T: Sync, R: Send>(
    pair: &Pair<'_>,
    items: &'i [T],
    progress: &Progress,
    work: impl Fn(&'i T, &mut Judge<'_>) -> anyhow::Result<R> + Sync,
) -> anyhow::Result<Vec<R>> {
    let (next, started) = (AtomicUsize::new(0), Instant::now());
    let worker = || {
        let (mut judge, mut results) = (Judge::new(pair), Vec::new());
        while let position = next.fetch_add(1, Relaxed)
            && let Some(item) = items.get(position)
        {
            results.push((position, work(item, &mut judge).inspect_err(|_| next.store(items.len(), Relaxed))?));
            progress.advance(position + 1, items.len(), started);
        }
        anyhow::Ok(results)
    };
    let mut results = std::thread::scope(|scope| {
        let threads = (0..THREADS.min(items.len())).map(|_| std::thread::Builder::new().spawn_scoped(scope, worker));
        let mut all = Vec::with_capacity(items.len());
        for thread in threads.collect::<Result<Vec<_>, _>>()? {
            all.extend(thread.join().map_err(|_| anyhow!("a thread of the comparison has failed"))??);
        }
        anyhow::Ok(all)
    })?;
    results.sort_by_key(|(position, _)| *position);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

impl<'a> Suspect<'a> {
    fn new(probe: &'a Probe, mut differences: Vec<Difference>, restarts: u32) -> Self {
        for records in differences.iter_mut().flat_map(|one| [&mut one.consul, &mut one.keyway]) {
            records.truncate(RECORDS_KEPT);
            records.shrink_to_fit();
        }
        Self { probe, differences, since: Instant::now(), looks: 1, restarts }
    }

    fn after(&self, now: Vec<Difference>) -> Self {
        let lasting = |before: &Difference| now.iter().find_map(|later| before.lasting_in(later));
        let differences: Vec<_> = self.differences.iter().filter_map(lasting).collect();
        if differences.is_empty() {
            return Self::new(self.probe, now, self.restarts + 1);
        }
        Self { differences, looks: self.looks + 1, ..*self }
    }

    /// After a look that told nothing. It counts as a restart, which bounds the number of such looks.
    fn unseen(&self) -> Self {
        Self::new(self.probe, self.differences.clone(), self.restarts + 1)
    }

    fn has_lasted(&self, settle: Duration) -> bool {
        if self.differences.iter().any(Difference::may_be_lag) {
            self.looks >= FEWEST_LOOKS && self.since.elapsed() >= settle
        } else {
            self.looks > 1
        }
    }
}

impl Tally<'_> {
    pub fn compared(&self) -> usize {
        self.same + self.same_in_part + self.documented + self.different.len()
    }

    fn add(&mut self, verdict: Verdict) {
        match verdict {
            Verdict::NotAsked | Verdict::Different(_) => {}
            Verdict::Unanswered => self.unanswered += 1,
            Verdict::Same { has_records } => {
                self.same += 1;
                self.has_records |= has_records;
            }
            Verdict::SameInPart => self.same_in_part += 1,
            Verdict::Documented(rules) => {
                self.documented += 1;
                rules.into_iter().for_each(|rule| *self.rules.entry(rule).or_default() += 1);
            }
        }
    }
}

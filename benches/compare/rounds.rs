//! Interleaved rounds: every contender has a turn in each, so a slow spell of the machine hits them alike.

use std::cell::RefCell;
use std::time::Duration;

use crate::load::Tally;
use crate::machine::CpuMeter;
use crate::options::Options;
use crate::report::{Finding, Target, rounded};

/// Below this share of its core, something other than the server set the pace.
const SATURATED: f64 = 0.9;

/// Has `take_turn` measure each contender in each round. Who goes first moves on by one every round.
pub fn interleave<C, T, const N: usize>(
    rounds: u16,
    contenders: &[C; N],
    mut take_turn: impl FnMut(&C) -> T,
) -> [Vec<T>; N] {
    let mut results = [(); N].map(|()| Vec::new());
    for round in 0..usize::from(rounds) {
        for index in (0..N).map(|step| (round + step) % N) {
            results[index].push(take_turn(&contenders[index]));
        }
    }
    results
}

fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values
}

/// Infinite without values: no delay is known when nothing was answered.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let values = sorted(values);
    let index = (values.len().saturating_sub(1) as f64 * share).round() as usize;
    values.get(index).copied().unwrap_or(f64::INFINITY)
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let values = sorted(values);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

/// Compares two contenders' figures round by round.
pub fn compare(work: &str, unit: &str, ours: &[f64], (peer, theirs): (&str, &[f64]), target: Target) -> Finding {
    let figure = |values: &[f64]| format!("{} {unit}", rounded(median(values.iter().copied())));
    let ratio = median(ours.iter().zip(theirs).map(|(ours, theirs)| ours / theirs));
    Finding::new(work, figure(ours)).beside(format!("{peer} {}", figure(theirs)), ratio, target)
}

pub fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

/// A server and a load to put on it for a given time.
pub struct Contender<'a> {
    name: &'static str,
    pid: u32,
    load: RefCell<Box<dyn FnMut(Duration) -> Tally + 'a>>,
}

struct Turn {
    tally: Tally,
    /// The share of its core that the server used.
    busy: f64,
    cpu: Duration,
}

/// One contender's turns.
pub struct Rates {
    name: &'static str,
    turns: Vec<Turn>,
}

impl<'a> Contender<'a> {
    pub fn new(name: &'static str, pid: u32, load: impl FnMut(Duration) -> Tally + 'a) -> Self {
        Self { name, pid, load: RefCell::new(Box::new(load)) }
    }

    fn take_turn(&self, length: Duration) -> Turn {
        let meter = CpuMeter::start(self.pid);
        let tally = self.load.borrow_mut()(length);
        let cpu = meter.used();
        let busy = cpu.div_duration_f64(tally.elapsed).min(1.0);
        let Tally { wrong, lost, .. } = tally;
        let (name, rate, percent) = (self.name, tally.rate() / 1e3, busy * 100.0);
        eprintln!("  {name:<16} {rate:>7.1} k/s  core {percent:>3.0}% busy  {wrong} wrong  {lost} lost");
        Turn { tally, busy, cpu }
    }
}

/// The top rate of each contender.
pub fn race<const N: usize>(options: &Options, contenders: [Contender<'_>; N]) -> [Rates; N] {
    let mut names = contenders.iter().map(|contender| contender.name);
    interleave(options.rounds, &contenders, |contender| contender.take_turn(options.turn))
        .map(|turns| Rates { name: names.next().unwrap(), turns })
}

impl Rates {
    pub fn at_least(&self, least: f64, peer: &Self, work: &str) -> Finding {
        let rates = |of: &Self| of.turns.iter().map(|turn| turn.tally.rate() / 1e3).collect::<Vec<_>>();
        let [ours, theirs] = [self, peer].map(|of| median(of.turns.iter().map(|turn| turn.busy)));
        let per_cpu = |turn: &Turn| turn.tally.correct as f64 / turn.cpu.as_secs_f64();
        let by_cpu = median(self.turns.iter().zip(&peer.turns).map(|(ours, theirs)| per_cpu(ours) / per_cpu(theirs)));
        let finding = compare(work, "k/s", &rates(self), (peer.name, &rates(peer)), Target::AtLeast(least))
            .note(format!("core {:.0}% and {:.0}% busy", ours * 100.0, theirs * 100.0))
            .note_if(ours.min(theirs) < SATURATED, format!("not saturated: {by_cpu:.2} by processor time"));
        [self, peer]
            .iter()
            .fold(finding, |finding, of| faults(finding, of.name, of.turns.iter().map(|turn| &turn.tally)))
    }
}

/// Notes lost replies. A wrong one, even a peer's, voids the comparison.
pub fn faults<'a>(finding: Finding, name: &str, tallies: impl Iterator<Item = &'a Tally>) -> Finding {
    let (wrong, lost) = tallies.fold((0, 0), |(wrong, lost), tally| (wrong + tally.wrong, lost + tally.lost));
    finding.note_if(lost > 0, format!("{name}: {lost} lost")).void_if(wrong > 0, format!("{name}: {wrong} wrong"))
}

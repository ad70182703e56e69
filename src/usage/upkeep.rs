//! Keeps usage bounded, and on the disk if there is a state folder.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{Usage, file};
use crate::lookup::Catalog;
use crate::problems::{Reporter, Topic};

/// The file is rewritten whole, so the pause between saves grows with its size.
const BYTES_PER_SECOND: u64 = 100_000;
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
/// While nobody asks, only the time that was watched changes.
const QUIET_PAUSE: Duration = Duration::from_mins(5);

pub struct Upkeep {
    usage: Arc<Usage>,
    folder: Option<PathBuf>,
    /// When the file was last written, and the sum of all counts in it.
    saved: Option<(Instant, u64)>,
    pause: Duration,
    is_failing: bool,
    problem: Reporter,
    /// Held so that a file which could not be used stays listed.
    _lost_file: Reporter,
}

impl Upkeep {
    /// Loads what the last run saved. A file that cannot be used is reported, and counting starts afresh.
    pub fn restore(usage: Arc<Usage>, folder: Option<PathBuf>) -> Self {
        let reporter = || Reporter::new(Topic::State, file::FILE.name);
        let lost_file = reporter();
        if let Some(Err(error)) = folder.as_deref().map(|folder| file::load(folder, &usage)) {
            tracing::warn!(error = format!("{error:#}"), "usage is counted afresh");
            lost_file.report(format_args!("usage is counted afresh: {error:#}"));
        }
        let (problem, pause) = (reporter(), SHORTEST_PAUSE);
        Self { usage, folder, saved: None, pause, is_failing: false, problem, _lost_file: lost_file }
    }

    /// Runs until `stop` fires, and saves once more then.
    pub async fn run(mut self, catalog: &Catalog, stop: CancellationToken) {
        loop {
            let is_last = stop.run_until_cancelled(sleep(self.pause)).await.is_none();
            let snapshot = catalog.snapshot();
            let round = spawn_blocking(move || {
                self.usage.forget_some_absent(&snapshot);
                self.save_if_due(is_last);
                self
            });
            self = match round.await {
                Ok(upkeep) if !is_last => upkeep,
                _ => return,
            };
        }
    }

    fn save_if_due(&mut self, is_last: bool) {
        let Some(folder) = &self.folder else {
            self.pause = LONGEST_PAUSE;
            return;
        };
        let meters = self.usage.all();
        let sum = meters.iter().map(|meter| meter.total()).fold(0, u64::wrapping_add);
        let quiet_pause = if meters.iter().any(|meter| meter.watchers() > 0) { LONGEST_PAUSE } else { QUIET_PAUSE };
        if !is_last && self.saved.is_some_and(|(at, saved)| saved == sum && at.elapsed() < quiet_pause) {
            return;
        }
        match file::save(folder, &self.usage) {
            Ok(size) => {
                self.pause = Duration::from_secs(size / BYTES_PER_SECOND).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
                (self.saved, self.is_failing) = (Some((Instant::now(), sum)), false);
                self.problem.clear();
            }
            Err(error) => {
                if !std::mem::replace(&mut self.is_failing, true) {
                    tracing::warn!(folder = %folder.display(), %error, "cannot save usage; counting goes on");
                }
                self.problem.report(format_args!("cannot save usage, so a restart would lose the newest: {error}"));
            }
        }
    }
}

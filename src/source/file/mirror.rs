//! The running source: follows the files and the checks, and tells the catalog what changed.

use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep_until};

use super::Surroundings;
use super::check::Runner;
use super::faults::Faults;
use super::files::Files;
use super::plan::{Changes, Plan};
use super::published::Published;
use crate::catalog::Update;
use crate::source::Context;

const POLL_INTERVAL: Duration = Duration::from_millis(200);
pub const LONGEST_POLL_INTERVAL: Duration = Duration::from_secs(2);
/// A large folder is polled less often, so that polling takes one part in this many of a core.
const POLL_SHARE: u32 = 50;
/// Results that come this close together are published together.
const GATHER: Duration = Duration::from_millis(20);
/// Most checks have their first result within this time, and the catalog then appears all at once.
const FIRST_RESULTS: Duration = Duration::from_secs(1);

struct Mirror {
    context: Context,
    surroundings: Surroundings,
    plan: Plan,
    faults: Faults,
    runner: Runner,
    published: Published,
    shortage: Option<String>,
}

pub async fn run(mut files: Files, surroundings: Surroundings, mut context: Context) {
    let (published, adoption) = Published::adopt(std::mem::take(&mut context.held));
    context.sink.send(adoption.into_iter().chain([warning("checks", None)])).await;
    let runner = Runner::new(context.resolver.clone());
    let mut plan = Plan::default();
    let changes = plan.update(&files.folders(), &context.host, &surroundings);
    let (faults, shortage) = (Faults::default(), None);
    let mut mirror = Mirror { context, surroundings, plan, faults, runner, published, shortage };
    mirror.take_in(&mut files, Some(changes)).await;
    mirror.wait_for_first_results().await;
    mirror.publish().await;

    let mut next_poll = Instant::now() + POLL_INTERVAL;
    loop {
        let mut has_changed = mirror.wait_for_results(next_poll).await;
        if Instant::now() >= next_poll {
            let started = Instant::now();
            let (host, surroundings) = (mirror.context.host.clone(), mirror.surroundings.clone());
            let mut plan = std::mem::take(&mut mirror.plan);
            let poll = move || (files.poll().then(|| plan.update(&files.folders(), &host, &surroundings)), files, plan);
            // A panic ends the process, so this fails only while the runtime shuts down.
            let Ok((changes, same_files, plan)) = spawn_blocking(poll).await else {
                return std::future::pending().await;
            };
            (files, mirror.plan) = (same_files, plan);
            next_poll = Instant::now() + (started.elapsed() * POLL_SHARE).clamp(POLL_INTERVAL, LONGEST_POLL_INTERVAL);
            has_changed |= mirror.take_in(&mut files, changes).await;
        }
        if has_changed {
            mirror.publish().await;
        }
    }
}

impl Mirror {
    /// Takes in what a poll found. Returns whether anything changed.
    async fn take_in(&mut self, files: &mut Files, changes: Option<Changes>) -> bool {
        let plan_warnings = changes.iter().flat_map(|_| self.plan.warnings.clone());
        for warning in files.take_warnings().into_iter().chain(plan_warnings) {
            tracing::warn!(source = self.context.sink.source(), "{warning}");
        }
        let faults = files.faults();
        let has_changed = changes.is_some() || faults != self.faults;
        self.context.stats.errors.fetch_add(faults.new_since(&self.faults), Ordering::Relaxed);
        if faults != self.faults {
            self.published.note_faults(&self.plan, &self.faults, &faults);
            self.faults = faults;
        }
        if let Some(changes) = changes {
            let text = (!self.plan.warnings.is_empty()).then(|| self.plan.warnings.join("; "));
            self.context.sink.send([warning("definitions", text)]).await;
            self.published.note_plan(&changes);
            for trial in changes.trials {
                match self.plan.needs(&trial) {
                    true => self.runner.run(trial),
                    false => self.runner.stop(&trial),
                }
            }
        }
        has_changed
    }

    async fn wait_for_first_results(&mut self) {
        let deadline = Instant::now() + FIRST_RESULTS;
        while !self.runner.has_all_results() && self.wait_for_results(deadline).await && Instant::now() < deadline {}
    }

    /// Returns true soon after a result has changed, or false at the deadline.
    async fn wait_for_results(&mut self, mut deadline: Instant) -> bool {
        let mut has_changed = false;
        while Instant::now() < deadline {
            tokio::select! {
                () = self.runner.changed() => (has_changed, deadline) = (true, deadline.min(Instant::now() + GATHER)),
                () = sleep_until(deadline) => {}
            }
        }
        has_changed
    }

    async fn publish(&mut self) {
        self.runner.take_news().iter().for_each(|trial| self.published.note_result(&self.plan, trial));
        let shortage = self.runner.shortage();
        let mut updates = self.published.advance(&self.plan, &self.faults, &self.runner.results, shortage.as_deref());
        if shortage.is_some() != self.shortage.is_some() {
            if let Some(shortage) = &shortage {
                tracing::warn!(source = self.context.sink.source(), "{shortage}");
            }
            updates.push(warning("checks", shortage.clone()));
            self.shortage = shortage;
        }
        if !updates.is_empty() {
            self.context.sink.send(updates).await;
        }
    }
}

fn warning(about: &str, text: Option<String>) -> Update {
    Update::Warning { about: about.into(), text }
}

//! A steady stream of health changes, written to Consul.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use crate::servers::{Health, Registry};

pub const CHANGES_A_SECOND: f64 = 500.0;
/// How many services have a failing instance at any time.
const FAILING: u32 = 50;
/// The most operations that Consul takes in one transaction.
const MOST_AT_ONCE: u32 = 64;
/// Bounds the writer should the work beside it fail.
const LONGEST: Duration = Duration::from_secs(90);

/// Goes round the services, failing one's first instance and restoring an earlier one's by turns.
pub struct Churn<'a> {
    registry: &'a Registry,
    pub written: u32,
    pub spent: Duration,
}

impl<'a> Churn<'a> {
    pub fn new(registry: &'a Registry) -> Self {
        registry.set_health((0..FAILING).map(|service| (service, Health::Critical)));
        Self { registry, written: 0, spent: Duration::ZERO }
    }

    pub fn during<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let is_over = AtomicBool::new(false);
        scope(|scope| {
            scope.spawn(|| self.write_until(&is_over));
            let result = work();
            is_over.store(true, Relaxed);
            result
        })
    }

    /// The service whose instance failed last.
    pub fn newest_failure(&self) -> u32 {
        (FAILING + self.written.div_ceil(2) - 1) % self.registry.fleet.services
    }

    /// One write for each change, unless Consul falls behind: then those that are due go together.
    fn write_until(&mut self, is_over: &AtomicBool) {
        let (started, first) = (Instant::now(), self.written);
        while !is_over.load(Relaxed) && started.elapsed() < LONGEST {
            let due = first + (started.elapsed().as_secs_f64() * CHANGES_A_SECOND) as u32;
            let steps = self.written..due.min(self.written + MOST_AT_ONCE);
            if steps.is_empty() {
                sleep(Duration::from_secs_f64(0.5 / CHANGES_A_SECOND));
            } else {
                self.written = steps.end;
                self.registry.set_health(steps.map(|step| self.change(step)));
            }
        }
        self.spent += started.elapsed();
    }

    fn change(&self, step: u32) -> (u32, Health<'static>) {
        let (ahead, health) = if step.is_multiple_of(2) { (FAILING, Health::Critical) } else { (0, Health::Passing) };
        ((step / 2 + ahead) % self.registry.fleet.services, health)
    }

    /// Leaves the catalog as it was found.
    pub fn undo(self) {
        let failing = (0..=FAILING).map(|ahead| (self.written / 2 + ahead) % self.registry.fleet.services);
        self.registry.set_health(failing.map(|service| (service, Health::Passing)));
    }
}

//! Consul's rule: a status changes only after enough results in a row.

use super::trial::Thresholds;
use crate::catalog::Status;

#[derive(Default)]
pub struct Streak {
    successes: u32,
    failures: u32,
    status: Option<Status>,
}

impl Streak {
    /// The status after this result, or `None` if the result is not yet believed. The very first
    /// is believed at once, as there is nothing else to go by.
    pub fn count(&mut self, result: Status, needed: Thresholds) -> Option<Status> {
        let believed = if result == Status::Critical {
            (self.successes, self.failures) = (0, self.failures.saturating_add(1));
            if self.failures >= needed.critical {
                Some(Status::Critical)
            } else {
                let warns = self.failures >= needed.warning && self.status != Some(Status::Critical);
                warns.then_some(Status::Warning)
            }
        } else {
            (self.successes, self.failures) = (self.successes.saturating_add(1), 0);
            (self.successes >= needed.passing).then_some(result)
        };
        let believed = if self.status.is_none() { Some(result) } else { believed };
        self.status = believed.or(self.status);
        believed
    }
}

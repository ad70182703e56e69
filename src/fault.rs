//! Why an attempt to read a registry failed.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

const LONGEST_RETRY_AFTER: Duration = Duration::from_mins(1);

/// The cause and the remedy, as the log and `/status` will show them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    message: Arc<str>,
    retry_after: Duration,
}

impl Fault {
    pub fn new(message: impl fmt::Display) -> Self {
        Self { message: format!("{message:#}").into(), retry_after: Duration::ZERO }
    }

    /// Adds a pause that the registry asked for, as with a 429.
    pub fn retry_after(self, pause: Duration) -> Self {
        Self { retry_after: pause.min(LONGEST_RETRY_AFTER), ..self }
    }

    /// How much longer than usual to wait before the next attempt.
    pub fn pause(&self) -> Duration {
        self.retry_after
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

//! Progress on standard error: one line that a terminal redraws, or else a line now and then.

use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::cli::output;

const REDRAW_EVERY: Duration = Duration::from_millis(200);
const LOG_EVERY: Duration = Duration::from_secs(10);
const ERASE_LINE: &str = "\r\x1b[K";

pub struct Progress {
    is_terminal: bool,
    shown_at: Mutex<Instant>,
}

impl Progress {
    pub fn new() -> Self {
        Self { is_terminal: io::stderr().is_terminal(), shown_at: Mutex::new(Instant::now()) }
    }

    /// A line that stays.
    pub fn announce(&self, text: &str) {
        self.erase();
        output::note("compare", text);
    }

    pub fn advance(&self, done: usize, total: usize, started: Instant) {
        let mut shown_at = self.shown_at.lock().unwrap_or_else(PoisonError::into_inner);
        if shown_at.elapsed() < if self.is_terminal { REDRAW_EVERY } else { LOG_EVERY } {
            return;
        }
        *shown_at = Instant::now();
        let left = started.elapsed().as_secs_f64() * total.saturating_sub(done) as f64 / done.max(1) as f64;
        let text = format!("{done} of {total} asked, about {} left", output::age(Some(left.ceil() as u64)));
        if self.is_terminal {
            write!(io::stderr(), "{ERASE_LINE}compare: {text}").ok();
        } else {
            output::note("compare", &text);
        }
    }

    fn erase(&self) {
        if self.is_terminal {
            write!(io::stderr(), "{ERASE_LINE}").ok();
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.erase();
    }
}

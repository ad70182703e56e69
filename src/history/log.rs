//! Each change as a log line, bounded in rate.

use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use super::report::{Change, Direction};
use super::subject::Subject;

const WINDOW: Duration = Duration::from_secs(10);
/// In a window. One service that flaps must leave room for the others.
const MOST_LINES: u32 = 200;
const MOST_FOR_ONE: u32 = 40;

#[derive(Default)]
pub struct Log {
    /// `None` until a line opens one.
    window_opened: Option<Instant>,
    lines: u32,
    lines_by_subject: HashMap<Subject, u32>,
    left_out: u64,
}

impl Log {
    pub fn write(&mut self, subject: &Subject, Change { change, name, instance, reason, .. }: &Change) {
        self.close_window_if_due();
        self.window_opened.get_or_insert_with(Instant::now);
        if self.lines >= MOST_LINES || self.lines_by_subject.get(subject).is_some_and(|lines| *lines >= MOST_FOR_ONE) {
            self.left_out += 1;
            return;
        }
        self.lines += 1;
        *self.lines_by_subject.entry(subject.clone()).or_default() += 1;
        let message = match change {
            Direction::Added => "instance added",
            Direction::Removed => "instance removed",
        };
        let (id, address, port) = (instance.id.as_str(), instance.address.as_str(), instance.port);
        tracing::info!(name, id, node = instance.node.as_str(), address, port, reason, "{message}");
    }

    pub fn close_window_if_due(&mut self) {
        if self.window_opened.is_some_and(|opened| opened.elapsed() >= WINDOW) {
            if self.left_out > 0 {
                tracing::info!(count = self.left_out, "left changes out of the log; keyway history has them all");
            }
            *self = Self::default();
        }
    }
}

//! What is wrong with the process itself at present, for `/status` and the metrics. What is wrong
//! with a source is in the catalog.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;

/// By reporter. Each has one report at most, which bounds the list.
static REPORTS: Mutex<BTreeMap<u64, Report>> = Mutex::new(BTreeMap::new());
static NEXT_REPORTER: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    /// The last reload failed.
    Reload,
    /// The state file cannot be saved.
    State,
    /// An upstream fails or loops, or a resolv.conf gives none.
    Upstream,
    /// A setting had to be lowered.
    Limit,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Report {
    pub topic: Topic,
    /// An address, a path or a setting. It is a metric's label, so it never comes from a client.
    pub subject: String,
    pub message: String,
}

/// Held by the part that can have the problem. Dropping it withdraws its report.
#[derive(Debug)]
pub struct Reporter {
    id: u64,
    topic: Topic,
    subject: String,
}

#[derive(Debug)]
pub struct ProblemMetrics;

/// Sorted, with one report for each topic and subject.
pub fn current() -> Vec<Report> {
    let mut reports: Vec<_> = reports().values().cloned().collect();
    reports.sort();
    reports.dedup_by(|one, other| one.topic == other.topic && one.subject == other.subject);
    reports
}

fn reports() -> MutexGuard<'static, BTreeMap<u64, Report>> {
    REPORTS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Topic {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Reload => "reload",
            Self::State => "state",
            Self::Upstream => "upstream",
            Self::Limit => "limit",
        }
    }
}

impl Reporter {
    pub fn new(topic: Topic, subject: impl fmt::Display) -> Self {
        Self { id: NEXT_REPORTER.fetch_add(1, Relaxed), topic, subject: subject.to_string() }
    }

    /// Replaces this reporter's earlier report. Logging is up to the caller.
    pub fn report(&self, message: impl fmt::Display) {
        let report = Report { topic: self.topic, subject: self.subject.clone(), message: message.to_string() };
        reports().insert(self.id, report);
    }

    pub fn clear(&self) {
        reports().remove(&self.id);
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        self.clear();
    }
}

impl Collector for ProblemMetrics {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let reports = current();
        let series = reports.iter().map(|one| ([("topic", one.topic.as_str()), ("subject", &*one.subject)], 1.0));
        crate::metrics::gauges(&mut encoder, "problem", "1 for each problem that keyway itself has at present", series)
    }
}

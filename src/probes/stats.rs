//! The probes' metrics.

use std::fmt;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;

use super::Contact;
use crate::metrics::{counters, gauge};

#[derive(Debug, Default)]
pub struct Stats {
    reached: AtomicU64,
    failed: AtomicU64,
    not_tried: AtomicU64,
    probed: AtomicUsize,
    failing: AtomicUsize,
}

/// Of instances.
#[derive(Debug, PartialEq, Eq)]
pub struct Counts {
    pub probed: usize,
    pub failing: usize,
}

impl Stats {
    pub(super) fn count(&self, contact: &Contact) {
        let counter = match contact {
            Contact::Made => &self.reached,
            Contact::Failed(_) => &self.failed,
            Contact::NotTried => &self.not_tried,
        };
        counter.fetch_add(1, Relaxed);
    }

    pub(super) fn set_counts(&self, counts: Counts) {
        self.probed.store(counts.probed, Relaxed);
        self.failing.store(counts.failing, Relaxed);
    }
}

impl Collector for Stats {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let results = [("reached", &self.reached), ("failed", &self.failed), ("not_tried", &self.not_tried)];
        let series = results.map(|(result, count)| ([("result", result)], count.load(Relaxed)));
        counters(&mut encoder, "probes", "Probes of instances, by result", series)?;
        gauge(&mut encoder, "probe_instances", "Instances that are being probed", self.probed.load(Relaxed) as f64)?;
        gauge(&mut encoder, "probe_instances_failing", "Instances that fail probes", self.failing.load(Relaxed) as f64)
    }
}

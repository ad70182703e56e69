//! Tells the operator how each source is doing, in the log and in metrics.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;

use crate::catalog::{Source, State, Text};
use crate::directory::Directory;
use crate::metrics::{counters, gauge, gauges};
use crate::source::Stats;

/// Bounds the log of a source that flaps, and the work under churn.
const LOG_INTERVAL: Duration = Duration::from_millis(100);

pub async fn log_source_states(directory: Arc<Directory>) {
    let mut logged: BTreeMap<Text, (State, Option<Arc<str>>)> = BTreeMap::new();
    let mut changes = directory.catalog.wake_ups(None);
    loop {
        let snapshot = directory.catalog.snapshot();
        for source in &snapshot.sources {
            let now = (source.state, source.error.clone());
            if logged.insert(source.spec.name.clone(), now.clone()) != Some(now) {
                log_state(source);
                warn_of_other_datacenter(source, snapshot.local.name.as_deref());
            }
        }
        drop(snapshot);
        tokio::time::sleep(LOG_INTERVAL).await;
        if changes.changed().await.is_err() {
            return;
        }
    }
}

fn log_state(source: &Source) {
    let (services, instances) = source.counts();
    let (state, error, source) = (source.state, source.error.as_deref(), source.spec.name.as_str());
    match state {
        State::Syncing => {}
        State::Live => tracing::info!(source, services, instances, "source is live"),
        State::Stale => tracing::warn!(source, services, instances, error, "source is stale; its last data is served"),
        State::Failed => tracing::error!(source, error, "source has failed; names that may be its own get SERVFAIL"),
    }
}

/// Such a source is live, yet gives nothing to the names without a datacenter.
fn warn_of_other_datacenter(source: &Source, local: Option<&str>) {
    let Some((held, local)) = source.served().zip(local) else { return };
    if let Some(own) = held.topology.datacenter.as_deref().filter(|own| *own != local)
        && !held.topology.datacenters.contains_key(local)
    {
        let source = source.spec.name.as_str();
        tracing::warn!(
            source,
            own,
            local,
            "source is in another datacenter, so its names need that label; if that is not meant, change the datacenter setting"
        );
    }
}

pub struct SourceMetrics {
    directory: Arc<Directory>,
    /// By name, so that counts survive a reload.
    stats: Mutex<BTreeMap<Text, Arc<Stats>>>,
}

impl SourceMetrics {
    pub fn new(directory: Arc<Directory>) -> Self {
        Self { directory, stats: Mutex::default() }
    }

    pub fn stats(&self, source: &str) -> Arc<Stats> {
        Arc::clone(self.stats.lock().unwrap_or_else(PoisonError::into_inner).entry(source.into()).or_default())
    }
}

impl Collector for SourceMetrics {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let encoder = &mut encoder;
        let snapshot = self.directory.catalog.snapshot();
        let sources = || snapshot.sources.iter().map(|source| ([("source", source.spec.name.as_str())], source));
        let mut each = |name, help, value: fn(&Source) -> Option<f64>| {
            gauges(encoder, name, help, sources().filter_map(|(labels, source)| Some((labels, value(source)?))))
        };
        each("source_age_seconds", "How long its data has been stale; 0 while live", |one| {
            Some(one.age()?.as_secs_f64())
        })?;
        each("source_services", "Services that it contributes", |one| Some(one.counts().0 as f64))?;
        each("source_instances", "Instances that it contributes, healthy or not", |one| Some(one.counts().1 as f64))?;

        let states =
            [("syncing", State::Syncing), ("live", State::Live), ("stale", State::Stale), ("failed", State::Failed)];
        let in_state = sources().flat_map(|([name], source)| {
            states.map(|(label, state)| ([name, ("state", label)], f64::from(u8::from(source.state == state))))
        });
        gauges(encoder, "source_state", "1 for the state that it is in", in_state)?;
        let counted =
            |pick: fn(&Stats) -> u64| sources().map(move |(labels, one)| (labels, pick(&self.stats(&one.spec.name))));
        counters(encoder, "source_errors", "Failed attempts to read it", counted(|stats| stats.errors.load(Relaxed)))?;
        counters(
            encoder,
            "source_skipped",
            "Malformed entries left out",
            counted(|stats| stats.skipped.load(Relaxed)),
        )?;
        gauge(
            encoder,
            "ready",
            "1 if every required source has data to serve",
            f64::from(u8::from(snapshot.is_ready())),
        )
    }
}

impl fmt::Debug for SourceMetrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SourceMetrics").finish_non_exhaustive()
    }
}

//! Tells the operator how each source is doing, in the log and in metrics.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use tokio::sync::broadcast::error::RecvError;

use crate::catalog::{MASS_REMOVAL, Part, PartName, RING, ServiceChange, Source, Standing, Text};
use crate::directory::Directory;
use crate::lookup::Judged;
use crate::metrics::{counters, gauge, gauges};
use crate::source::Stats;

/// Bounds the log of a source that flaps, and the work under churn.
const LOG_INTERVAL: Duration = Duration::from_millis(100);
/// Of the services that start to yield in one change.
const MOST_NAMED: usize = 20;

/// What it is about, and its text.
type Warning = (Text, Arc<str>);

/// What the log last said of a part.
#[derive(PartialEq)]
struct Logged {
    standing: Standing,
    fault: Option<Arc<str>>,
    is_long_stale: bool,
}

pub async fn log_source_states(directory: Arc<Directory>) {
    let mut logged: BTreeMap<(Text, PartName), Logged> = BTreeMap::new();
    let mut logged_alarms: Vec<(Text, Warning)> = Vec::new();
    let mut changes = directory.catalog.wake_ups(None);
    loop {
        let snapshot = directory.catalog.snapshot();
        let before = std::mem::take(&mut logged);
        for source in &snapshot.sources {
            for part in [source.main()].into_iter().chain(source.troubled_parts()) {
                let key = (source.name().clone(), part.name.clone());
                let now =
                    Logged { standing: part.standing, fault: part.fault.clone(), is_long_stale: part.is_long_stale };
                if before.get(&key) != Some(&now) {
                    log_standing(source, part, snapshot.local.name.as_deref());
                }
                logged.insert(key, now);
            }
        }
        for (source, part) in before.keys().filter(|key| key.1 != PartName::MAIN && !logged.contains_key(*key)) {
            tracing::info!(source = source.as_str(), %part, "part of a source is no longer in trouble");
        }
        let alarms: Vec<_> = snapshot.sources.iter().flat_map(alarms_of).collect();
        for (source, (about, text)) in alarms.iter().filter(|alarm| !logged_alarms.contains(alarm)) {
            match about.as_str() {
                RING => tracing::error!(source = source.as_str(), "{text}"),
                _ => tracing::warn!(source = source.as_str(), "mass removal: {text}"),
            }
        }
        logged_alarms = alarms;

        drop(snapshot);
        tokio::time::sleep(LOG_INTERVAL).await;
        if changes.changed().await.is_err() {
            return;
        }
    }
}

/// The warnings that the catalog itself raises, and so no source's task has logged.
fn alarms_of(source: &Source) -> impl Iterator<Item = (Text, Warning)> {
    let alarms = source.warnings.iter().filter(|(about, _)| about == RING || about == MASS_REMOVAL);
    alarms.map(|warning| (source.name().clone(), warning.clone()))
}

fn log_standing(whole: &Source, part: &Part, local: Option<&str>) {
    let (services, instances) = whole.counts();
    let (error, source) = (part.fault.as_deref(), whole.name().as_str());
    let (standing, part_name) = (part.standing, (part.name != PartName::MAIN).then(|| part.name.to_string()));
    match (standing, part_name.as_deref()) {
        (Standing::Syncing, _) => {}
        (Standing::Live, _) => {
            tracing::info!(source, services, instances, "source is live");
            warn_of_other_datacenter(whole, local);
        }
        (Standing::Stale, name) if part.is_long_stale => {
            let message =
                "source is stale, and has been for 5 minutes; its instances yield where as many live ones pass";
            tracing::warn!(source, part = name, error, "{message}");
        }
        (Standing::Stale, part) => {
            tracing::warn!(source, part, services, instances, error, "source is stale; its last data is served");
        }
        (Standing::Failed, part) => {
            tracing::error!(source, part, error, "source has failed; names that may be its own get SERVFAIL");
        }
    }
}

/// Such a source is live, yet gives nothing to the names without a datacenter.
fn warn_of_other_datacenter(source: &Source, local: Option<&str>) {
    let knows = |name| source.parts().iter().any(|part| part.contents.topology.coverage(name).is_some());
    if let Some((own, local)) = source.main().contents.topology.datacenter.as_deref().zip(local)
        && !knows(local)
    {
        let source = source.name().as_str();
        tracing::warn!(
            source,
            own,
            local,
            "source is in another datacenter, so its names need that label; if that is not meant, change the datacenter setting"
        );
    }
}

/// Logs the services whose stale instances start to yield.
pub async fn log_yields(directory: Arc<Directory>) {
    let mut changes = directory.catalog.changes();
    let yields = |version: &Option<Arc<Judged>>| version.as_ref().is_some_and(|judged| judged.has_yielded());
    loop {
        let change = match changes.recv().await {
            Ok(change) => change,
            Err(RecvError::Lagged(_)) => continue,
            Err(RecvError::Closed) => return,
        };
        let yielding = change.services.iter().filter(|service| yields(&service.after) && !yields(&service.before));
        for ServiceChange { id, cause, .. } in yielding.take(MOST_NAMED) {
            tracing::warn!(service = ?id.name, %cause, "stale instances yield to live ones");
        }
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
        let sources = || snapshot.sources.iter().map(|source| ([("source", source.name().as_str())], source));
        let mut each = |name, help, value: fn(&Source) -> Option<f64>| {
            gauges(encoder, name, help, sources().filter_map(|(labels, source)| Some((labels, value(source)?))))
        };
        each("source_age_seconds", "How long its data has been stale; 0 while live", |one| {
            Some(one.age()?.as_secs_f64())
        })?;
        each("source_services", "Services that it contributes", |one| Some(one.counts().0 as f64))?;
        each("source_instances", "Instances that it contributes, healthy or not", |one| Some(one.counts().1 as f64))?;
        each("source_partial", "1 if some part of it has no data", |one| Some(one.is_partial().into()))?;
        each("source_warnings", "Warnings that /status shows for it", |one| Some(one.warnings.len() as f64))?;

        let in_state = sources().flat_map(|([name], source)| {
            Standing::ALL.map(|standing| ([name, ("state", standing.as_str())], (source.standing() == standing).into()))
        });
        gauges(encoder, "source_state", "1 for the state that it is in", in_state)?;
        let troubled = |(labels, source): (_, _)| {
            Source::troubled_parts(source).map(move |part| (labels, part.name.to_string(), part.standing))
        };
        let mut parts: Vec<_> = sources().flat_map(troubled).collect();
        parts.dedup();
        let parts = parts
            .iter()
            .map(|([source], part, standing)| ([*source, ("part", part), ("state", standing.as_str())], 1.0));
        gauges(encoder, "source_part_state", "1 for each part of it that is not live", parts)?;

        let counted =
            |pick: fn(&Stats) -> u64| sources().map(move |(labels, one)| (labels, pick(&self.stats(one.name()))));
        counters(encoder, "source_errors", "Failed attempts to read it", counted(|stats| stats.errors.load(Relaxed)))?;
        let skipped = counted(|stats| stats.skipped.load(Relaxed));
        counters(encoder, "source_skipped", "Malformed entries left out", skipped)?;
        let losses = sources().map(|(labels, source)| (labels, source.mass_removals));
        counters(encoder, "source_mass_removals", "Times that it lost most of its instances at once", losses)?;
        let without_healthy = snapshot.services().filter(|service| service.has_nothing_healthy()).count();
        gauge(encoder, "services_unhealthy", "Services that have instances, and none healthy", without_healthy as f64)?;
        gauge(encoder, "ready", "1 if every required source has data to serve", snapshot.is_ready().into())
    }
}

impl fmt::Debug for SourceMetrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SourceMetrics").finish_non_exhaustive()
    }
}

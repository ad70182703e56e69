//! The running sources. A reload restarts only those whose settings changed, and each keeps its
//! data meanwhile.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use prometheus_client::collector::Collector;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::observe::SourceMetrics;
use super::resolver::OwnResolver;
use crate::catalog::{Identity, Standing, Text};
use crate::config::Settings;
use crate::directory::Directory;
use crate::fatal;
use crate::lag::Lag;
use crate::source::{self, Built, Context, Host, Interest, Kind, Kv, Supplier};

const FILES_FIRST: Duration = Duration::from_millis(200);

pub struct Sources {
    directory: Arc<Directory>,
    resolver: Arc<OwnResolver>,
    metrics: Arc<SourceMetrics>,
    pub interest: Interest,
    /// In the order of the settings.
    running: Vec<Running>,
}

pub struct New {
    settings: source::Settings,
    built: Built,
}

struct Running {
    settings: source::Settings,
    host: Host,
    task: JoinHandle<()>,
    supplier: Option<Arc<dyn Supplier>>,
    kv: Option<Arc<dyn Kv>>,
    lag: Option<Arc<dyn Lag>>,
}

impl Sources {
    pub fn new(directory: Arc<Directory>, resolver: Arc<OwnResolver>) -> Self {
        let metrics = Arc::new(SourceMetrics::new(Arc::clone(&directory)));
        Self { directory, resolver, metrics, interest: Interest::default(), running: Vec::new() }
    }

    pub fn collector(&self) -> Box<dyn Collector> {
        Box::new(Arc::clone(&self.metrics))
    }

    /// Builds the sources that are new or changed, without starting them.
    pub fn build(&self, settings: &Settings) -> anyhow::Result<Vec<New>> {
        let snapshot = self.directory.catalog.snapshot();
        let specs: Vec<_> = settings.sources.iter().map(source::Settings::spec).collect();
        let old: Vec<_> = snapshot.sources.iter().map(|source| &source.spec.identity).collect();
        let heirs = Identity::inherit(&old, &specs.iter().map(|spec| &spec.identity).collect::<Vec<_>>());
        let is_new =
            |(source, _): &(&source::Settings, _)| !self.running.iter().any(|one| one.is(source, &settings.host));
        let build = |(source, inherited): (&source::Settings, Option<usize>)| {
            let context = Context {
                sink: self.directory.catalog.sink(&source.name),
                stats: self.metrics.stats(&source.name),
                held: inherited.map(|position| snapshot.sources[position].saved()).unwrap_or_default(),
                keyway: snapshot.keyway,
                host: settings.host.clone(),
                interest: self.interest.clone(),
                resolver: Arc::clone(&self.resolver) as _,
            };
            let built = source.kind.build(context).with_context(|| format!("source {}", source.name))?;
            Ok(New { settings: source.clone(), built })
        };
        settings.sources.iter().zip(heirs).filter(is_new).map(build).collect()
    }

    pub async fn stop_outdated(&mut self, settings: &Settings) {
        let is_outdated =
            |running: &mut Running| !settings.sources.iter().any(|source| running.is(source, &settings.host));
        for running in self.running.extract_if(.., is_outdated) {
            running.task.abort();
            running.task.await.ok();
        }
    }

    pub fn run(&mut self, new: Vec<New>, settings: &Settings) {
        for New { settings: own, built: Built { task, supplier, kv, lag } } in new {
            let task = tokio::spawn(fatal::must_last("a source's task", CancellationToken::new(), task));
            self.running.push(Running { settings: own, host: settings.host.clone(), task, supplier, kv, lag });
        }
        self.running
            .sort_by_key(|running| settings.sources.iter().position(|source| source.name == running.settings.name));
        let suppliers =
            self.running.iter().filter_map(|running| Some((running.settings.name.clone(), running.supplier.clone()?)));
        self.directory.set_suppliers(suppliers.collect());
        let lags =
            self.running.iter().filter_map(|running| Some((running.settings.name.clone(), running.lag.clone()?)));
        self.directory.set_lags(lags.collect());
    }

    /// By source name. Consul itself comes before any gateway.
    pub fn kv(&self) -> Vec<(Text, Arc<dyn Kv>)> {
        let mut running: Vec<_> = self.running.iter().collect();
        running.sort_by_key(|running| matches!(running.settings.kind, Kind::Feed(_)));
        running.iter().filter_map(|running| Some((running.settings.name.clone(), running.kv.clone()?))).collect()
    }

    /// Files are read already and only have to pass the writer, so a moment's wait spares the
    /// first queries a SERVFAIL. Registries are never waited for.
    pub async fn wait_for_files(&self) {
        let catalog = &self.directory.catalog;
        let is_file = |name: &str| {
            self.running.iter().any(|one| one.settings.name == name && matches!(one.settings.kind, Kind::File(_)))
        };
        let is_pending = || {
            catalog.load().sources.iter().any(|source| source.standing() == Standing::Syncing && is_file(source.name()))
        };
        let mut changes = catalog.wake_ups(None);
        tokio::time::timeout(FILES_FIRST, changes.wait_for(|()| !is_pending())).await.ok();
    }
}

impl Running {
    fn is(&self, source: &source::Settings, host: &Host) -> bool {
        self.settings.name == source.name && self.settings.kind == source.kind && self.host == *host
    }
}

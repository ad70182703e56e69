//! `keyway serve`: wiring, reload and shutdown.

mod banner;
mod bind;
mod interest;
mod limits;
mod listeners;
mod logging;
mod memory;
mod observe;
mod rehearsal;
mod resolver;
mod sources;
mod systemd;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use prometheus_client::registry::Registry;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::limits::fit as fit_limits;
pub use self::rehearsal::{check_host, dns_addresses, unused_zones};

use self::bind::Inherited;
use self::listeners::{Listeners, Servers};
use self::logging::Logging;
use self::resolver::OwnResolver;
use self::sources::Sources;
use crate::catalog::Layout;
use crate::config::{self, Flags, Settings};
use crate::directory::Directory;
use crate::drains::Drains;
use crate::history::History;
use crate::lookup::policy::{Aliases, Tables, Zones};
use crate::lookup::{Catalog, Judged, Rules};
use crate::misses::Misses;
use crate::net::descriptors;
use crate::net::tls::Certificate;
use crate::problems::{ProblemMetrics, Reporter, Topic};
use crate::process::Process;
use crate::{dns, fatal, forward, http, probes, state, usage, xds};

/// How long requests in flight get at shutdown.
const DRAIN: Duration = Duration::from_secs(10);
/// A reload refuses an empty file, which is what a failed write leaves.
pub const BLANK_SETTINGS: &str = "the settings file is empty; if the defaults are meant, put a comment in it";

struct App {
    settings: Settings,
    directory: Arc<Directory>,
    process: Arc<Process>,
    history: Arc<History>,
    resolver: Arc<OwnResolver>,
    forward_stats: Arc<forward::Stats>,
    sources: Sources,
    listeners: Listeners,
    /// Held so that the settings that had to be lowered stay listed.
    _lowered: Vec<Reporter>,
    tasks: TaskTracker,
    stop: CancellationToken,
}

/// What the settings describe, built but not yet in force. Building it is all that can fail.
struct Faces {
    dns: dns::Config,
    upstreams: dns::Upstreams,
    certificate: Option<Arc<Certificate>>,
    http: http::Checked,
    #[cfg_attr(not(feature = "xds"), expect(dead_code, reason = "it is only checked"))]
    xds: xds::Checked,
}

/// Runs until SIGTERM or SIGINT, on a runtime of its own.
pub fn serve(flags: &Flags) -> anyhow::Result<()> {
    // This edits the environment, so it must come before any thread.
    let inherited = Inherited::take()?;
    let loaded = config::load(flags)?;
    let logging = Logging::start(&loaded.settings.log);
    fatal::exit_on_panic();
    loaded.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    descriptors::raise_limit();

    // Two at least, so that a large sync cannot hold up TCP and HTTP.
    let threads = std::thread::available_parallelism().map_or(2, usize::from).clamp(2, 8);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    let result = runtime.block_on(run(flags, loaded.settings, inherited, &logging));
    runtime.shutdown_background();
    result
}

async fn run(flags: &Flags, settings: Settings, inherited: Inherited, logging: &Logging) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;
    let mut app = App::start(settings, inherited).await?;
    systemd::ready();
    tokio::spawn(systemd::feed_watchdog());
    tokio::spawn(memory::release_freed());
    let failed_reload = Reporter::new(Topic::Reload, "settings");
    loop {
        tokio::select! {
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            _ = hangup.recv() => {
                systemd::reloading();
                let reloaded = app.reload(flags, logging).await;
                app.process.note_reload(reloaded.as_ref().err().map(|error| format!("{error:#}")));
                match reloaded {
                    Ok(()) => {
                        failed_reload.clear();
                        tracing::info!("reloaded the settings");
                    }
                    Err(error) => {
                        failed_reload.report(format_args!("cannot reload, so the old settings stay: {error:#}"));
                        tracing::error!(error = format!("{error:#}"), "cannot reload; the old settings stay");
                    }
                }
                systemd::ready();
            }
        }
    }
    systemd::stopping();
    app.stop.cancel();
    app.tasks.close();
    if tokio::time::timeout(DRAIN, app.tasks.wait()).await.is_err() {
        tracing::warn!("stopping with requests still in flight");
    }
    Ok(())
}

impl App {
    async fn start(mut settings: Settings, inherited: Inherited) -> anyhow::Result<Self> {
        let (process, lowered) = (Arc::<Process>::default(), limits::fit(&mut settings));
        let (tasks, stop) = (TaskTracker::new(), CancellationToken::new());
        let directory = Arc::new(Directory::new(Catalog::start(layout(&settings))));
        let bound = listeners::bind_first(&settings, inherited)?;
        let forward_stats = Arc::default();
        let faces = Faces::build(&settings, &bound.dns_addresses(), &forward_stats)?;
        if let Some(folder) = &settings.state_dir {
            state::restore(folder, &directory).await?;
        }
        let drains = Drains::new(Arc::clone(&directory), settings.state_dir.clone());
        drains.restore().await;
        let usage_upkeep = usage::Upkeep::restore(Arc::clone(&directory.usage), settings.state_dir.clone());
        let history = History::new(&directory.catalog, settings.state_dir.as_deref(), settings.history);
        let resolver = Arc::new(OwnResolver::new(Arc::clone(&directory), faces.upstreams.clone()));
        let mut sources = Sources::new(Arc::clone(&directory), Arc::clone(&resolver));
        let built = sources.build(&settings)?;

        let _lowered = limits::report(&lowered);
        unused_zones(&settings).iter().for_each(|warning| tracing::warn!("{warning}"));

        let misses = Arc::new(Misses::default());
        let dns = dns::Server::new(Arc::clone(&directory), Arc::clone(&misses), faces.dns, tasks.clone());
        let mut registry = Registry::with_prefix("keyway");
        for collector in [dns.collector(), forward_stats.collector(), sources.collector(), Box::new(ProblemMetrics)] {
            registry.register_collector(collector);
        }
        registry.register_collector(Box::new(Arc::clone(&process)));
        registry.register_collector(Box::new(Arc::clone(&history)));
        let probe_stats = Arc::<probes::Stats>::default();
        registry.register_collector(Box::new(Arc::clone(&probe_stats)));
        registry.register_collector(Box::new(Arc::clone(&drains)));
        let xds_clients = Arc::<xds::Clients>::default();
        registry.register_collector(Box::new(Arc::clone(&xds_clients)));
        let servers = Servers {
            dns,
            #[cfg(feature = "xds")]
            xds: xds::Server::new(
                Arc::clone(&directory),
                Arc::clone(&resolver) as _,
                Arc::clone(&xds_clients),
                faces.xds,
            ),
            http: http::Server::new(
                Arc::clone(&directory),
                http::Records {
                    drains: Arc::clone(&drains),
                    history: Arc::clone(&history),
                    misses,
                    xds_clients,
                    process: Arc::clone(&process),
                },
                registry,
                faces.http,
            ),
        };
        let mut listeners = Listeners::new(servers, tasks.clone(), stop.clone());
        listeners.certificate.set(faces.certificate);

        tokio::spawn(observe::log_source_states(Arc::clone(&directory)));
        tokio::spawn(observe::log_yields(Arc::clone(&directory)));
        tokio::spawn(interest::pass_on(Arc::clone(&directory), sources.interest.clone()));
        tokio::spawn(drains.expire());
        tokio::spawn(probes::run(Arc::clone(&directory), Arc::clone(&resolver) as _, probe_stats));
        let recording = Arc::clone(&history).run(directory.catalog.wake_ups(None), stop.clone());
        tasks.spawn(fatal::must_last("recording history", stop.clone(), recording));
        sources.run(built, &settings);
        listeners.servers.http.set_kv(sources.kv());
        if let Some(folder) = &settings.state_dir {
            let saving = listeners.servers.http.restore_kv(folder.clone(), stop.clone()).await;
            tasks.spawn(fatal::must_last("saving the held KV replies", stop.clone(), saving));
        }
        sources.wait_for_files().await;
        listeners.open(bound).context("cannot start a listener")?;
        faces.upstreams.resolver.start_upkeep();
        if let Some(folder) = &settings.state_dir {
            let saving = state::keep_saving(folder.clone(), Arc::clone(&directory), stop.clone());
            tasks.spawn(fatal::must_last("saving the state file", stop.clone(), saving));
        }
        let (for_usage, stop_usage) = (Arc::clone(&directory), stop.clone());
        let upkeep = async move { usage_upkeep.run(&for_usage.catalog, stop_usage).await };
        tasks.spawn(fatal::must_last("saving usage", stop.clone(), upkeep));
        banner::print(&settings, &listeners, &faces.upstreams.resolver, &directory.catalog.snapshot());
        Ok(Self {
            settings,
            directory,
            process,
            history,
            resolver,
            forward_stats,
            sources,
            listeners,
            _lowered,
            tasks,
            stop,
        })
    }

    /// Changes nothing unless all of it can be done.
    async fn reload(&mut self, flags: &Flags, logging: &Logging) -> anyhow::Result<()> {
        let config::Loaded { mut settings, mut warnings, is_blank } = config::load(flags)?;
        let lowered = limits::fit(&mut settings);
        warnings.extend(unused_zones(&settings));
        ensure!(!is_blank || settings == self.settings, BLANK_SETTINGS);
        let bound = self.listeners.bind_new(&settings)?;
        let faces = Faces::build(&settings, &bound.dns_addresses(), &self.forward_stats)?;
        let built = self.sources.build(&settings)?;

        if settings.state_dir != self.settings.state_dir {
            warnings.push("state_dir has changed, which takes a restart".into());
            settings.state_dir.clone_from(&self.settings.state_dir);
        }
        if settings.http.save_kv && settings.state_dir.is_none() {
            warnings.push("http.save_kv has no effect until that restart".into());
        }
        if settings.dns.threads != self.settings.dns.threads {
            warnings.push("dns.threads has changed, which takes a restart".into());
        }
        logging.configure(&settings.log);
        self.history.configure(settings.history);
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        self._lowered = limits::report(&lowered);
        self.sources.stop_outdated(&settings).await;
        self.directory.catalog.configure(layout(&settings)).await;
        self.resolver.set_upstreams(faces.upstreams.clone());
        self.sources.run(built, &settings);
        self.listeners.servers.dns.configure(faces.dns);
        self.listeners.certificate.set(faces.certificate);
        self.listeners.servers.http.configure(faces.http);
        #[cfg(feature = "xds")]
        self.listeners.servers.xds.configure(faces.xds);
        self.listeners.servers.http.set_kv(self.sources.kv());
        if let Err(error) = self.listeners.open(bound) {
            fatal::exit(format_args!("cannot start a new listener: {error}"));
        }
        faces.upstreams.resolver.start_upkeep();
        self.settings = settings;
        Ok(())
    }
}

impl Faces {
    fn build(settings: &Settings, own: &[std::net::SocketAddr], stats: &Arc<forward::Stats>) -> anyhow::Result<Self> {
        let upstreams = dns::Upstreams::new(&settings.dns, &settings.forward, own, stats)?;
        let encrypted = settings.dns.tls.as_ref();
        Ok(Self {
            dns: dns::Config::new(&settings.dns, settings.external.as_ref(), settings.log.queries, upstreams.clone()),
            upstreams,
            certificate: encrypted.map(|tls| Certificate::load(&tls.cert_file, &tls.key_file)).transpose()?,
            http: settings.http.check()?,
            xds: settings.xds.check()?,
        })
    }
}

fn layout(settings: &Settings) -> Layout<Judged> {
    Layout {
        sources: settings.sources.iter().map(|source| source.spec()).collect(),
        datacenter: settings.datacenter.clone(),
        rules: Rules {
            domains: settings.domains(),
            external_domain: settings.external.as_ref().map(|external| external.domain.clone()),
            cluster_domain: Some(settings.cluster_domain.clone()),
            cluster_pods: settings.cluster_pods,
            node: settings.host.node.to_string(),
            translate_wan_addrs: settings.translate_wan_addrs,
            tables: Tables::new(&settings.defaults, &settings.services),
            zones: Zones::new(settings.zone.as_deref(), &settings.zone_meta, &settings.zones, settings.host.ip),
            aliases: Aliases::new(&settings.aliases, &settings.domains()),
        },
    }
}

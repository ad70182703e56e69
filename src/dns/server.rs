//! What all DNS listeners share.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Context;
use arc_swap::ArcSwap;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Settings;
use super::rate_limit::RateLimit;
use super::stats::Stats;
use super::waiting::Queues;
use crate::directory::Directory;
use crate::forward::{self, Forwarder};
use crate::key::Domain;
use crate::misses::Misses;

/// Which zones a listener serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Face {
    Internal,
    /// The external domain alone, to anyone.
    External,
}

#[derive(Clone)]
pub struct Upstreams {
    /// For names outside our zones.
    pub resolver: Arc<Forwarder>,
    /// For the forms of our own names that only Consul's DNS knows.
    pub consul_dns: Arc<Forwarder>,
}

/// What a reload replaces.
pub struct Config {
    pub(super) settings: Settings,
    pub(super) upstreams: Upstreams,
    pub(super) is_forwarding: bool,
    pub(super) external_name_servers: Vec<Domain>,
    pub(super) logs_queries: bool,
}

pub struct Server {
    pub(super) directory: Arc<Directory>,
    pub(super) config: ArcSwap<Config>,
    pub(super) misses: Arc<Misses>,
    pub(super) stats: Arc<Stats>,
    pub(super) rate_limit: RateLimit,
    pub(super) queues: Queues,
    /// Listeners, connections and waiting queries: what shutdown waits for.
    pub(super) tasks: TaskTracker,
}

impl Upstreams {
    /// `own` is where we listen, which must not be an upstream.
    pub fn new(
        dns: &Settings,
        forward: &forward::Settings,
        own: &[SocketAddr],
        stats: &Arc<forward::Stats>,
    ) -> anyhow::Result<Self> {
        let upstreams = dns.consul_dns.iter().copied().map(forward::Upstream::Address).collect();
        let consul_dns = forward::Settings { upstreams, ..forward::Settings::default() };
        Ok(Self {
            resolver: Forwarder::new(forward, own, Arc::clone(stats))?,
            consul_dns: Forwarder::new(&consul_dns, own, Arc::clone(stats)).context("[dns] consul_dns")?,
        })
    }
}

impl Config {
    pub fn new(
        settings: &Settings,
        external: Option<&super::External>,
        logs_queries: bool,
        upstreams: Upstreams,
    ) -> Self {
        Self {
            settings: settings.clone(),
            is_forwarding: upstreams.resolver.is_enabled(),
            upstreams,
            external_name_servers: external.map(|external| external.name_servers.clone()).unwrap_or_default(),
            logs_queries,
        }
    }
}

impl Server {
    pub fn new(directory: Arc<Directory>, misses: Arc<Misses>, config: Config, tasks: TaskTracker) -> Arc<Self> {
        Arc::new(Self {
            directory,
            config: ArcSwap::from_pointee(config),
            misses,
            stats: Arc::default(),
            rate_limit: RateLimit::default(),
            queues: Queues::default(),
            tasks,
        })
    }

    pub fn configure(&self, config: Config) {
        self.config.store(Arc::new(config));
    }

    pub fn collector(&self) -> Box<dyn prometheus_client::collector::Collector> {
        Box::new(Arc::clone(&self.stats))
    }

    /// Answers on `socket` from a thread of its own, until `stop` fires.
    pub fn serve_udp(
        self: &Arc<Self>,
        socket: std::net::UdpSocket,
        face: Face,
        stop: CancellationToken,
    ) -> std::io::Result<()> {
        super::udp::start(self, socket, face, stop)
    }

    pub fn serve_tcp(self: &Arc<Self>, listener: tokio::net::TcpListener, face: Face, stop: CancellationToken) {
        self.tasks.spawn(super::tcp::serve(Arc::clone(self), listener, face, stop));
    }
}

//! What all DNS listeners share.

use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio_util::task::TaskTracker;

use super::config::Config;
use super::queues::Queues;
use super::rate_limit::RateLimit;
use super::stats::Stats;
use crate::directory::Directory;
use crate::misses::Misses;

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
}

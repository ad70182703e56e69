//! The HTTP face: the tree of keys, Consul's read API over it, and the operator's routes.

mod answers;
mod consul;
mod explain;
mod failure;
mod feed;
#[cfg(test)]
pub mod fixture;
mod operations;
mod parameters;
mod routes;
mod server;
mod settings;
mod tree;
mod ui;
mod unanswered;
mod views;

use std::sync::Arc;

use arc_swap::ArcSwap;
use prometheus_client::registry::Registry;

pub use explain::{Conclusion, Explanation};
pub use failure::{ErrorBody, Failure};
pub use operations::{SourceStatus, Status};
pub use server::{Listener, Permit, Streams};
pub use settings::{Checked, Listen, Settings, SocketMode};
pub use views::{AddrView, FolderView, InstanceView, NodeKeyView, ServiceView};

use crate::directory::Directory;
use crate::kv::Kv;
use crate::misses::Misses;
use crate::net::Connections;

/// What all listeners and handlers share.
pub struct Server {
    directory: Arc<Directory>,
    answers: Arc<answers::Answers>,
    outside: consul::Outside,
    misses: Arc<Misses>,
    registry: Registry,
    settings: ArcSwap<Checked>,
    /// The tokens or the allow-list may have changed.
    access_changed: tokio::sync::Notify,
    connections: Arc<Connections>,
    metrics: server::Metrics,
}

impl Server {
    /// `/metrics` encodes the registry, after the server has added its own metrics to it.
    pub fn new(directory: Arc<Directory>, misses: Arc<Misses>, mut registry: Registry, settings: Checked) -> Arc<Self> {
        let connections = Arc::default();
        Arc::new(Self {
            metrics: server::Metrics::register(&mut registry, &connections),
            settings: ArcSwap::from_pointee(settings),
            access_changed: tokio::sync::Notify::new(),
            answers: answers::Answers::new(Arc::clone(&directory)),
            outside: consul::Outside::default(),
            directory,
            misses,
            registry,
            connections,
        })
    }

    /// Called at start and on every reload.
    pub fn set_kv(&self, kv: Option<Arc<dyn Kv>>) {
        self.outside.set(kv);
    }

    /// Called on every reload. Open connections keep their certificate and time limits.
    pub fn configure(&self, settings: Checked) {
        self.settings.store(Arc::new(settings));
        self.access_changed.notify_waiters();
    }
}

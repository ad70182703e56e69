//! What all handlers share.

use std::sync::Arc;

use bytes::Bytes;
use prometheus_client::registry::Registry;

use super::access::Access;
use super::background::{Background, Batches};
use super::replies::Replies;
use super::unshared::Unshared;
use crate::directory::Directory;
use crate::drains::Drains;
use crate::history::History;
use crate::misses::Misses;
use crate::process::Process;
use crate::xds;

pub struct Context {
    pub directory: Arc<Directory>,
    pub drains: Arc<Drains>,
    pub replies: Arc<Replies>,
    pub background: Arc<Background>,
    /// Of `/status` and `/metrics`, which change by the moment and so are shared but not kept.
    pub reports: Batches<Option<Bytes>>,
    pub history: Arc<History>,
    /// A queue of their own, so that a slow disk holds up no listing of the catalog.
    pub history_reads: Arc<Background>,
    pub unshared: Unshared,
    pub misses: Arc<Misses>,
    pub xds_clients: Arc<xds::Clients>,
    pub process: Arc<Process>,
    pub registry: Registry,
    pub access: Arc<Access>,
}

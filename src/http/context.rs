//! What all handlers share.

use std::sync::Arc;

use prometheus_client::registry::Registry;

use super::access::Access;
use super::replies::Replies;
use crate::directory::Directory;
use crate::misses::Misses;

pub struct Context {
    pub directory: Arc<Directory>,
    pub replies: Arc<Replies>,
    pub misses: Arc<Misses>,
    pub registry: Registry,
    pub access: Arc<Access>,
}

//! The reply by which a follower gets an on-demand name from its gateway.

use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::catalog::{Delivery, Supply};

/// A digest of an answer, never 0. Gateways share no index, but the same content is the same on each.
type Version = u32;

#[derive(Debug, Deserialize, Serialize)]
pub struct Answer {
    pub version: Version,
    pub stale: bool,
    pub supply: Arc<Supply>,
}

impl From<Delivery> for Answer {
    fn from(Delivery { supply, stale }: Delivery) -> Self {
        let mut hasher = DefaultHasher::new();
        hasher.write(&serde_json::to_vec(&(stale, &supply)).unwrap_or_default());
        Self { version: (hasher.finish() as Version).max(1), stale, supply }
    }
}

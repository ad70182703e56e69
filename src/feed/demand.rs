//! The reply by which a follower gets an on-demand name from its gateway.

use std::hash::{DefaultHasher, Hasher};

use serde::{Deserialize, Serialize};

use crate::catalog::Delivery;
use crate::format;

#[derive(Debug, Deserialize, Serialize)]
pub struct DemandReply {
    /// A digest of the rest, never 0. Gateways share no index, but the same content is the same on each.
    pub version: u32,
    pub stale: bool,
    pub supply: format::Supply,
}

impl From<&Delivery> for DemandReply {
    fn from(delivery: &Delivery) -> Self {
        let (stale, supply) = (delivery.stale, format::Supply::from(&*delivery.supply));
        let mut hasher = DefaultHasher::new();
        hasher.write(&serde_json::to_vec(&(stale, &supply)).unwrap_or_default());
        Self { version: (hasher.finish() as u32).max(1), stale, supply }
    }
}

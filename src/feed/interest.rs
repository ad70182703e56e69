//! The request by which a follower tells its gateway which services are in use, and the reply, which
//! tells how far behind the gateway may be.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::catalog::{ServiceId, Text};

/// A follower repeats its list this often, and a gateway forgets one that is three times as old.
pub const INTEREST_INTERVAL: Duration = Duration::from_secs(5);
/// In each of a request's lists. A gateway ignores the rest.
pub const MOST_PASSED_UP: usize = 256;

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct InterestRequest {
    /// Random. It tells apart the followers at one address.
    pub follower: u32,
    /// The heaviest first. It replaces the follower's last list, which stands if this is absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub services: Option<Vec<PassedUp>>,
    /// Those that have just been asked for after a quiet spell.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub woken: Vec<PassedUp>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct PassedUp {
    pub name: Text,
    pub namespace: Text,
    #[serde(default)]
    pub datacenter: Option<Text>,
    #[serde(default)]
    pub weight: f32,
    /// How many keyways passed it up before this one.
    #[serde(default)]
    pub hops: u8,
}

impl PassedUp {
    pub fn id(&self) -> ServiceId {
        ServiceId::new(self.datacenter.as_deref(), &self.namespace, &self.name)
    }
}

/// In milliseconds. Null where the gateway cannot tell.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct InterestReply {
    pub behind_ms: Option<u64>,
    /// For each of the request's `services`.
    #[serde(default)]
    pub services_behind_ms: Vec<Option<u64>>,
}

//! What `/status` and the metrics say of the process itself.

use std::fmt;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, PoisonError};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::metrics::{gauge, gauges};
use crate::moment::Moment;
use crate::roster::Roster;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Debug)]
pub struct Process {
    pub started_at: Moment,
    pub followers: Arc<Roster<Follower>>,
    last_reload: Mutex<Option<Reload>>,
}

/// A reader of `/feed`.
#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Follower {
    /// Null on a unix socket.
    #[schema(value_type = Option<String>)]
    pub address: Option<IpAddr>,
    pub since: Moment,
}

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Reload {
    pub time: Moment,
    /// Why the old settings stayed. Null if the new ones are in force.
    pub error: Option<String>,
}

impl Default for Process {
    fn default() -> Self {
        Self { started_at: Moment::now(), followers: Arc::default(), last_reload: Mutex::default() }
    }
}

impl Process {
    pub fn note_reload(&self, error: Option<String>) {
        *self.last_reload.lock().unwrap_or_else(PoisonError::into_inner) = Some(Reload { time: Moment::now(), error });
    }

    pub fn last_reload(&self) -> Option<Reload> {
        self.last_reload.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Collector for Process {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let encoder = &mut encoder;
        gauges(encoder, "build_info", "1, with the version as a label", [([("version", VERSION)], 1.0)])?;
        let started = self.started_at.micros() as f64 / 1e6;
        gauge(encoder, "start_time_seconds", "When the process started, in seconds since 1970", started)?;
        gauge(encoder, "followers", "Open readers of /feed", self.followers.count() as f64)
    }
}

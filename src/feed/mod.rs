//! The feed protocol: a catalog and then its changes, as JSON lines. `http::feed` writes it,
//! `source::feed` reads it, and docs/sources/feed.md is its reference.

mod demand;
mod nodes;
mod parse;
mod subset;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

pub use demand::Answer;
pub use nodes::SharedNodes;
pub use parse::{Parsed, parse};
pub use subset::Subset;

use crate::catalog::{Node, Registration, ServiceId, Text, Topology};

/// Grows only for a change that an older reader would get wrong.
pub const VERSION: u32 = 1;

/// One line. Reading is more forgiving than writing, so it has [`parse`] in place of a derive.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Message {
    /// Starts a whole catalog, which replaces the last one at `Synced`. It tells the condition
    /// early, so that a reader can compare feeds without reading them.
    Reset {
        version: u32,
        #[serde(flatten)]
        condition: Condition,
    },
    Topology(Topology),
    Nodes {
        #[serde(skip_serializing_if = "Option::is_none")]
        datacenter: Option<Text>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        upsert: Vec<Arc<Node>>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        remove: Vec<Text>,
    },
    Upsert {
        #[serde(flatten, serialize_with = "service_keys")]
        id: ServiceId,
        #[serde(flatten)]
        registration: Registration,
    },
    Remove(#[serde(serialize_with = "service_keys")] ServiceId),
    Synced(Condition),
    Heartbeat(Condition),
}

/// How far the sender's own data can be trusted. The default is "whole and current".
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Condition {
    /// How long ago it was last known to be current. An age, since clocks differ.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stale_seconds: Option<f64>,
    /// Part of the catalog is missing, so a miss proves nothing.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub incomplete: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl Message {
    pub fn write_line(&self, output: &mut Vec<u8>) {
        // Neither these types nor a vector can fail.
        serde_json::to_writer(&mut *output, self).ok();
        output.push(b'\n');
    }
}

impl Condition {
    pub fn is_sound(&self) -> bool {
        *self == Self::default()
    }

    /// An error that is not about missing parts says that the data may be out of date.
    pub fn is_stale(&self) -> bool {
        self.stale_seconds.is_some() || (self.error.is_some() && !self.incomplete)
    }
}

fn service_keys<S: Serializer>(id: &ServiceId, serializer: S) -> Result<S::Ok, S::Error> {
    let datacenter = id.datacenter.as_ref().map(|name| ("datacenter", name));
    serializer.collect_map([("service", &id.name), ("namespace", &id.namespace)].into_iter().chain(datacenter))
}

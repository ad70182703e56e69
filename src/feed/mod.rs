//! The feed protocol: a catalog and then its changes, as JSON lines. `http::feed` writes it,
//! `source::feed` reads it, and docs/sources/feed.md is its reference.
//!
//! Every line makes sense to a reader that knows nothing of parts, and sees the merged catalog. The
//! `part` and `parts` keys let a newer reader take it apart again.
//!
//! A follower may ask for the feed *packed*: compressed, and without what it holds already.

mod demand;
mod digest;
mod interest;
mod nodes;
mod packing;
mod parse;
mod resume;
mod subset;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize, Serializer};

pub use demand::DemandReply;
pub use digest::{Digest, Digester, Entry, Position};
pub use interest::{INTEREST_INTERVAL, InterestReply, InterestRequest, MOST_PASSED_UP, PassedUp};
pub use nodes::SharedNodes;
pub use packing::{Effort, PACKED, Unpacker, pack, store};
pub use parse::{Message, Parsed, parse};
pub use resume::{Buckets, Kept, OFFER_HEADER, Offer};
pub use subset::Subset;

use crate::catalog::{ServiceId, Standing, Text};
use crate::format::{self, is_default, or_default};

/// Grows only for a change that an older reader would get wrong.
pub const VERSION: u32 = 1;

/// A line as it is written. Reading is more forgiving, and gives a [`Message`].
#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Line {
    /// Starts a whole catalog, which replaces the last one at `Synced`. It tells the condition
    /// early, so that a reader can compare feeds without reading them.
    Reset {
        version: u32,
        #[serde(flatten)]
        condition: Condition,
    },
    Topology(format::Topology),
    Kept(Kept),
    Nodes {
        #[serde(skip_serializing_if = "Option::is_none")]
        datacenter: Option<Text>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        upsert: Vec<format::Node>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        remove: Vec<Text>,
        #[serde(skip_serializing_if = "is_default")]
        part: format::PartName,
    },
    Upsert {
        #[serde(flatten, serialize_with = "service_keys")]
        id: ServiceId,
        /// A packed catalog leaves it out where there are `parts`.
        #[serde(flatten)]
        merged: Option<format::Registration>,
        /// The one part that knows the service, whose account is then `merged`.
        #[serde(skip_serializing_if = "is_default")]
        part: format::PartName,
        /// Each part's account, if there are several.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        parts: Vec<Account>,
    },
    Remove(#[serde(serialize_with = "service_keys")] ServiceId),
    Synced(Condition),
    Heartbeat(Condition),
}

#[derive(Debug, Serialize)]
pub struct Account {
    pub part: format::PartName,
    #[serde(flatten)]
    pub registration: format::Registration,
}

/// How far the sender's own data can be trusted. The default is "whole and current".
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Condition {
    /// How long ago it was last known to be current. An age, since clocks differ.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stale_seconds: Option<f64>,
    /// Some of the catalog is missing, so a miss proves nothing.
    #[serde(skip_serializing_if = "is_default")]
    pub incomplete: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The same for each part. The keys above are then only their sum.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_default")]
    pub parts: Vec<PartCondition>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct PartCondition {
    pub part: format::PartName,
    pub state: Standing,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stale_seconds: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(default)]
    pub topology: format::Topology,
}

impl Line {
    pub fn write(&self, output: &mut Vec<u8>) {
        // Neither these types nor a vector can fail.
        serde_json::to_writer(&mut *output, self).ok();
        output.push(b'\n');
    }
}

impl Condition {
    pub fn is_sound(&self) -> bool {
        self.stale_seconds.is_none() && !self.incomplete && self.error.is_none()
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

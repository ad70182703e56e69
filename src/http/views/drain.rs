//! A drain, as `/drains` and `/status` show it.

use humantime::format_rfc3339_seconds;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::drains::{Drain, matching};
use crate::lookup::Snapshot;

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct DrainView {
    pub service: String,
    pub namespace: String,
    /// Null for the local one.
    pub datacenter: Option<String>,
    /// An ID, a node or an address, as it was given.
    pub instance: String,
    /// How many instances have that now.
    pub matches: usize,
    /// In the form of RFC 3339, as is `Until`.
    pub since: String,
    pub until: String,
    pub reason: String,
    /// The caller's address. Null for a unix socket.
    pub by: Option<String>,
}

impl DrainView {
    pub fn all(snapshot: &Snapshot, drains: &[Drain]) -> Vec<Self> {
        let view = |drain: &Drain| Self {
            service: drain.service.name.to_string(),
            namespace: drain.service.namespace.to_string(),
            datacenter: drain.service.datacenter.as_deref().map(str::to_owned),
            instance: drain.instance.to_string(),
            matches: matching(snapshot, &drain.service, &drain.instance).map_or(0, |found| found.len()),
            since: format_rfc3339_seconds(drain.since).to_string(),
            until: format_rfc3339_seconds(drain.until).to_string(),
            reason: drain.reason.clone(),
            by: drain.by.map(|ip| ip.to_string()),
        };
        drains.iter().map(view).collect()
    }
}

//! What `/explain/` gives.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::http::operations::SourceStatus;
use crate::http::views::InstanceView;

#[derive(Clone, Debug, Default, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Explanation {
    /// Null if what was asked has the shape of no key.
    pub key: Option<String>,
    /// The key's DNS name. Null if DNS cannot spell it, which a note then says.
    pub domain_internal: Option<String>,
    pub outcome: Conclusion,
    /// The outcome and its cause, in a sentence.
    pub summary: String,
    pub stale: bool,
    /// Of the oldest data that the answer rests on: 0 while its sources are live.
    pub age_seconds: Option<u64>,
    /// How long a change to this name may have gone unread, rounded up. Null if that is not known.
    #[serde(default)]
    pub behind_seconds: Option<u64>,
    /// The client's zone, if it has one.
    #[serde(default)]
    pub zone: Option<String>,
    /// What aliases, zones, failover, drains, probes and hold-downs did, in the order that they apply.
    #[serde(default)]
    pub steps: Vec<String>,
    /// Served or not. After a failover, the local ones come first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = true)]
    pub instances: Vec<ExplainedInstance>,
    pub policy: Vec<PolicyKey>,
    /// The sources that know the service and any that have no data; all of them for other keys.
    pub sources: Vec<SourceStatus>,
    /// Anything else that bears on the answer.
    pub notes: Vec<String>,
    /// Existing names that may have been meant, as keys where they have no DNS name.
    pub near_misses: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Conclusion {
    Found,
    /// The service exists, but nothing is served.
    Empty,
    #[default]
    Unknown,
    CannotTell,
}

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct ExplainedInstance {
    pub served: bool,
    /// The check, tag or policy that decided it.
    pub reason: String,
    #[serde(flatten)]
    pub instance: InstanceView,
}

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct PolicyKey {
    pub key: String,
    /// As the settings spell it.
    pub value: serde_json::Value,
    pub set_by: String,
}

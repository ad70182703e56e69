//! Parameters, failures and the replies that are written in pieces, for `/openapi.json` alone.
#![expect(dead_code, reason = "these are described, never built")]

use std::collections::BTreeMap;

use utoipa::{IntoParams, IntoResponses, ToSchema};

use super::entries::{HealthEntry, NodeEntry, ServiceEntry};
use crate::http::failure::ErrorBody;

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Common {
    /// The datacenter, if not the local one.
    dc: Option<String>,
    /// The same, and it wins.
    datacenter: Option<String>,
    ns: Option<String>,
    /// The last reply's `X-Consul-Index`: wait until the result is another.
    index: Option<u64>,
    /// How long to wait: 5m, and at most 10m.
    wait: Option<String>,
    /// In place of `X-Consul-Token`.
    token: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Filtered {
    /// An expression in Consul's filter language.
    filter: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query, rename_all = "kebab-case")]
pub struct ByNode {
    /// `key:value` that the node must have.
    node_meta: Option<Vec<String>>,
    /// A node, or `_agent` for keyway's own, whose entries come first.
    near: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Tagged {
    tag: Option<Vec<String>>,
    partition: Option<String>,
    peer: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Passing {
    /// Only instances whose checks all pass; with `consul_policy`, those that DNS would serve.
    passing: Option<bool>,
}

#[derive(IntoResponses)]
pub enum Failures {
    /// A parameter or the filter is not valid.
    #[response(status = 400)]
    Invalid(ErrorBody),
    /// There is no such datacenter.
    #[response(status = 500)]
    NoDatacenter(ErrorBody),
    /// Only Consul can answer this.
    #[response(status = 501)]
    NotImplemented(ErrorBody),
    /// keyway cannot tell, because a source has no data.
    #[response(status = 503)]
    CannotTell(ErrorBody),
}

#[derive(ToSchema)]
#[schema(rename_all = "PascalCase")]
pub struct NodeWithMap<'a> {
    node: NodeEntry<'a>,
    services: BTreeMap<String, ServiceEntry<'a>>,
}

#[derive(ToSchema)]
#[schema(rename_all = "PascalCase")]
pub struct NodeWithList<'a> {
    node: Option<NodeEntry<'a>>,
    services: Option<Vec<ServiceEntry<'a>>>,
}

#[derive(ToSchema)]
#[schema(rename_all = "PascalCase")]
pub struct QueryResult<'a> {
    service: String,
    nodes: Vec<HealthEntry<'a>>,
    #[schema(rename = "DNS")]
    dns: BTreeMap<String, String>,
    /// The one that answered.
    datacenter: String,
    /// 1 if that is another than the one that was asked, else 0.
    failovers: u8,
}

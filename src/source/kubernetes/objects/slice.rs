//! An EndpointSlice: some of a Service's endpoints, with the ports that they share.

use std::net::IpAddr;
use std::sync::Arc;

use serde::Deserialize;
use smallvec::SmallVec;

use super::{Flaws, Port, ports};
use crate::catalog::{ClusterPort, Node, Text};

#[derive(PartialEq)]
pub struct Slice {
    pub ports: Vec<ClusterPort>,
    pub endpoints: Vec<Endpoint>,
}

#[derive(PartialEq)]
pub struct Endpoint {
    /// Never empty.
    pub addresses: SmallVec<[IpAddr; 1]>,
    pub hostname: Option<Text>,
    pub node: Arc<Node>,
    /// Empty if it has none.
    pub zone: Text,
    pub is_ready: bool,
    pub is_terminating: bool,
}

#[derive(Deserialize)]
struct Wire {
    endpoints: Option<Vec<WireEndpoint>>,
    ports: Option<Vec<Port>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireEndpoint {
    addresses: Option<Vec<Text>>,
    conditions: Option<Conditions>,
    hostname: Option<Text>,
    node_name: Option<Text>,
    zone: Option<Text>,
}

#[derive(Default, Deserialize)]
struct Conditions {
    ready: Option<bool>,
    terminating: Option<bool>,
}

impl Slice {
    pub(super) fn parse(json: &str, flaws: Flaws<'_>) -> serde_json::Result<Self> {
        let wire: Wire = serde_json::from_str(json)?;
        let ip = |text: &Text| text.parse().map_err(|_| flaws(format_args!("{text:?} is not an IP address"))).ok();
        let endpoints = wire.endpoints.into_iter().flatten().filter_map(|endpoint| {
            let addresses: SmallVec<_> = endpoint.addresses.iter().flatten().filter_map(ip).collect();
            let conditions = endpoint.conditions.unwrap_or_default();
            (!addresses.is_empty()).then(|| Endpoint {
                addresses,
                hostname: endpoint.hostname.filter(|name| !name.is_empty()),
                node: Arc::new(Node { name: endpoint.node_name.unwrap_or_default(), ..Node::default() }),
                zone: endpoint.zone.unwrap_or_default(),
                is_ready: conditions.ready.unwrap_or(true),
                is_terminating: conditions.terminating.unwrap_or(false),
            })
        });
        Ok(Self { endpoints: endpoints.collect(), ports: ports(wire.ports, flaws) })
    }
}

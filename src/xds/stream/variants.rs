//! The two variants of the protocol, state of the world and incremental, in one set of terms.

use envoy_types::pb::envoy::config::core::v3::Node;
use envoy_types::pb::envoy::service::discovery::v3::{
    self as wire, DeltaDiscoveryRequest, DeltaDiscoveryResponse, DiscoveryRequest, DiscoveryResponse,
};

use super::subscription::{Names, Update};
use crate::xds::resources::Kind;

pub struct Request {
    /// Only a stream's first request need have it.
    pub node: Option<Node>,
    pub type_url: String,
    pub names: Names,
    /// That of the update which it answers, if any.
    pub nonce: String,
    /// Why the client rejects that update.
    pub rejection: Option<String>,
}

/// Implemented by each variant's request.
pub trait Variant: Into<Request> + Send + 'static {
    type Response: Send + 'static;
    const IS_INCREMENTAL: bool;

    fn response(kind: Kind, update: Update) -> Self::Response;
}

impl From<DiscoveryRequest> for Request {
    fn from(request: DiscoveryRequest) -> Self {
        Self {
            node: request.node,
            type_url: request.type_url,
            names: Names::All { names: request.resource_names, holds_some: !request.version_info.is_empty() },
            nonce: request.response_nonce,
            rejection: request.error_detail.map(|status| status.message),
        }
    }
}

impl Variant for DiscoveryRequest {
    type Response = DiscoveryResponse;
    const IS_INCREMENTAL: bool = false;

    fn response(kind: Kind, Update { version, nonce, batch }: Update) -> DiscoveryResponse {
        DiscoveryResponse {
            version_info: version.to_string(),
            resources: batch.resources.iter().map(|resource| resource.message.clone()).collect(),
            type_url: kind.type_url().to_owned(),
            nonce,
            ..Default::default()
        }
    }
}

impl From<DeltaDiscoveryRequest> for Request {
    fn from(request: DeltaDiscoveryRequest) -> Self {
        Self {
            node: request.node,
            type_url: request.type_url,
            names: Names::Changes {
                added: request.resource_names_subscribe,
                dropped: request.resource_names_unsubscribe,
                held: request.initial_resource_versions.into_iter().collect(),
            },
            nonce: request.response_nonce,
            rejection: request.error_detail.map(|status| status.message),
        }
    }
}

impl Variant for DeltaDiscoveryRequest {
    type Response = DeltaDiscoveryResponse;
    const IS_INCREMENTAL: bool = true;

    fn response(kind: Kind, Update { version, nonce, batch }: Update) -> DeltaDiscoveryResponse {
        let resources = batch.resources.iter().map(|resource| wire::Resource {
            name: resource.name.to_string(),
            version: resource.version.to_string(),
            resource: Some(resource.message.clone()),
            ..Default::default()
        });
        DeltaDiscoveryResponse {
            system_version_info: version.to_string(),
            resources: resources.collect(),
            removed_resources: batch.removed.into_iter().map(String::from).collect(),
            type_url: kind.type_url().to_owned(),
            nonce,
            ..Default::default()
        }
    }
}

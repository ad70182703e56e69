//! The routes under `/v1/catalog/`.

use std::sync::Arc;

use axum::response::Response;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::datacenter::{Datacenters, Layout, NodeServices, Nodes, Services};
use super::entries::{CatalogEntry, NodeEntry};
use super::openapi::{ByNode, Common, Failures, Filtered, NodeWithList, NodeWithMap, Tagged};
use super::request::ApiRequest;
use super::service::{Form, ServiceRead};
use super::whole::answer_whole;
use crate::http::context::Context;
use crate::http::failure::Failure;
use crate::key::Group;

pub fn router() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::default()
        .routes(routes!(services))
        .routes(routes!(nodes))
        .routes(routes!(datacenters))
        .routes(routes!(catalog_service))
        .routes(routes!(catalog_connect))
        .routes(routes!(catalog_node))
        .routes(routes!(catalog_node_services))
}

/// Every service's name, with the tags of its instances.
#[utoipa::path(get, path = "/v1/catalog/services", tag = "consul",
    params(Common, Filtered, ByNode),
    responses((status = 200, description = "Tags by service", body = BTreeMap<String, Vec<String>>), Failures),
)]
async fn services(request: ApiRequest) -> Result<Response, Failure> {
    answer_whole(&request, Services::new(&request)?).await
}

/// Every node.
#[utoipa::path(get, path = "/v1/catalog/nodes", tag = "consul",
    params(Common, Filtered, ByNode),
    responses((status = 200, description = "The nodes", body = Vec<NodeEntry>), Failures),
)]
async fn nodes(request: ApiRequest) -> Result<Response, Failure> {
    answer_whole(&request, Nodes::new(&request)?).await
}

/// The datacenters, the local one first.
#[utoipa::path(get, path = "/v1/catalog/datacenters", tag = "consul",
    params(Common),
    responses((status = 200, description = "Their names", body = Vec<String>), Failures),
)]
async fn datacenters(request: ApiRequest) -> Result<Response, Failure> {
    request.answer(Datacenters).await
}

/// A service's instances, whatever their health.
#[utoipa::path(get, path = "/v1/catalog/service/{*service}", tag = "consul",
    params(("service" = String, Path), Common, Filtered, ByNode, Tagged),
    responses((status = 200, description = "Empty for an unknown service", body = Vec<CatalogEntry>), Failures),
)]
async fn catalog_service(request: ApiRequest) -> Result<Response, Failure> {
    let name = request.name("/v1/catalog/service/");
    request.answer(ServiceRead::new(&request, Group::Service, &name, Form::Catalog)?).await
}

/// A service's proxies and native instances, whatever their health.
#[utoipa::path(get, path = "/v1/catalog/connect/{*service}", tag = "consul",
    params(("service" = String, Path), Common, Filtered, ByNode, Tagged),
    responses((status = 200, description = "Empty for an unknown service", body = Vec<CatalogEntry>), Failures),
)]
async fn catalog_connect(request: ApiRequest) -> Result<Response, Failure> {
    let name = request.name("/v1/catalog/connect/");
    request.answer(ServiceRead::new(&request, Group::Connect, &name, Form::Catalog)?).await
}

/// A node, with its instances by ID.
#[utoipa::path(get, path = "/v1/catalog/node/{*node}", tag = "consul",
    params(("node" = String, Path), Common, Filtered),
    responses((status = 200, description = "Null for an unknown node", body = Option<NodeWithMap>), Failures),
)]
async fn catalog_node(request: ApiRequest) -> Result<Response, Failure> {
    answer_whole(&request, NodeServices::new(&request, &request.name("/v1/catalog/node/"), Layout::Map)?).await
}

/// A node, with a list of its instances.
#[utoipa::path(get, path = "/v1/catalog/node-services/{*node}", tag = "consul",
    params(("node" = String, Path), Common, Filtered),
    responses((status = 200, description = "Both are null for an unknown node", body = NodeWithList), Failures),
)]
async fn catalog_node_services(request: ApiRequest) -> Result<Response, Failure> {
    answer_whole(&request, NodeServices::new(&request, &request.name("/v1/catalog/node-services/"), Layout::List)?)
        .await
}

//! The routes under `/v1/health/`.

use std::sync::Arc;

use axum::response::Response;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::checks::{NodeChecks, StateChecks};
use super::entries::{CheckEntry, HealthEntry};
use super::openapi::{ByNode, Common, Failures, Filtered, Passing, Tagged};
use super::request::ApiRequest;
use super::service::{Form, ServiceRead};
use super::whole::answer_whole;
use crate::http::context::Context;
use crate::http::failure::Failure;
use crate::key::Group;

pub fn router() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::default()
        .routes(routes!(health))
        .routes(routes!(health_connect))
        .routes(routes!(health_ingress))
        .routes(routes!(health_checks))
        .routes(routes!(health_node))
        .routes(routes!(health_state))
}

/// A service's instances, with their nodes and checks.
#[utoipa::path(get, path = "/v1/health/service/{*service}", tag = "consul",
    params(("service" = String, Path), Common, Filtered, ByNode, Tagged, Passing),
    responses((status = 200, description = "Empty for an unknown service", body = Vec<HealthEntry>), Failures),
)]
async fn health(request: ApiRequest) -> Result<Response, Failure> {
    let name = request.name("/v1/health/service/");
    request.answer(ServiceRead::new(&request, Group::Service, &name, Form::Health)?).await
}

/// The proxies and native instances by which the mesh reaches a service.
#[utoipa::path(get, path = "/v1/health/connect/{*service}", tag = "consul",
    params(("service" = String, Path), Common, Filtered, ByNode, Tagged, Passing),
    responses((status = 200, description = "Empty for an unknown service", body = Vec<HealthEntry>), Failures),
)]
async fn health_connect(request: ApiRequest) -> Result<Response, Failure> {
    let name = request.name("/v1/health/connect/");
    request.answer(ServiceRead::new(&request, Group::Connect, &name, Form::Health)?).await
}

/// The ingress gateways in front of a service.
#[utoipa::path(get, path = "/v1/health/ingress/{*service}", tag = "consul",
    params(("service" = String, Path), Common, Filtered, ByNode, Tagged, Passing),
    responses((status = 200, description = "Empty for an unknown service", body = Vec<HealthEntry>), Failures),
)]
async fn health_ingress(request: ApiRequest) -> Result<Response, Failure> {
    let name = request.name("/v1/health/ingress/");
    request.answer(ServiceRead::new(&request, Group::Ingress, &name, Form::Health)?).await
}

/// The checks of a service's instances, without those of their nodes.
#[utoipa::path(get, path = "/v1/health/checks/{*service}", tag = "consul",
    params(("service" = String, Path), Common, Filtered, ByNode),
    responses((status = 200, description = "Empty for an unknown service", body = Vec<CheckEntry>), Failures),
)]
async fn health_checks(request: ApiRequest) -> Result<Response, Failure> {
    let name = request.name("/v1/health/checks/");
    request.answer(ServiceRead::new(&request, Group::Service, &name, Form::Checks)?).await
}

/// The checks of a node and of the instances on it.
#[utoipa::path(get, path = "/v1/health/node/{*node}", tag = "consul",
    params(("node" = String, Path), Common, Filtered),
    responses((status = 200, description = "Empty for an unknown node", body = Vec<CheckEntry>), Failures),
)]
async fn health_node(request: ApiRequest) -> Result<Response, Failure> {
    answer_whole(&request, NodeChecks::new(&request, &request.name("/v1/health/node/"))?).await
}

/// Every check that is `passing`, `warning` or `critical`, or with `any` all of them.
#[utoipa::path(get, path = "/v1/health/state/{state}", tag = "consul",
    params(("state" = String, Path), Common, Filtered, ByNode),
    responses((status = 200, description = "The checks", body = Vec<CheckEntry>), Failures),
)]
async fn health_state(request: ApiRequest) -> Result<Response, Failure> {
    answer_whole(&request, StateChecks::new(&request, &request.name("/v1/health/state/"))?).await
}

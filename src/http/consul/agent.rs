//! What Consul says of itself, which keyway says of itself: `/v1/agent/self` and `/v1/status/`.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, header};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::openapi::Failures;
use super::request::{ApiRequest, unanswered};
use crate::http::context::Context;
use crate::http::failure::Failure;
use crate::key::{DEFAULT_NAMESPACE, Key, Scope, Subject};
use crate::lookup::{Asker, Doubt, View};

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
struct Agent {
    config: AgentConfig,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
struct AgentConfig {
    /// Null until it is known.
    datacenter: Option<String>,
    node_name: String,
}

pub fn router() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::default().routes(routes!(agent)).routes(routes!(leader)).routes(routes!(peers))
}

/// keyway's own datacenter and node name, and nothing of any Consul agent.
#[utoipa::path(get, path = "/v1/agent/self", tag = "consul", responses(
    (status = 200, description = "Where keyway runs", body = Agent),
))]
async fn agent(State(context): State<Arc<Context>>) -> Json<Agent> {
    let snapshot = context.directory.catalog.load();
    let datacenter = snapshot.local.name.as_deref().map(str::to_owned);
    Json(Agent { config: AgentConfig { datacenter, node_name: snapshot.rules.node.clone() } })
}

/// keyway's own address, for as long as it can serve. Clients take it as a sign of life.
#[utoipa::path(get, path = "/v1/status/leader", tag = "consul", params(("dc" = Option<String>, Query)), responses(
    (status = 200, description = "The address at which the caller reached keyway",
        body = String, content_type = "application/json"),
    Failures,
))]
async fn leader(headers: HeaderMap, request: ApiRequest) -> Result<Json<String>, Failure> {
    own_address(&headers, &request).map(Json)
}

/// A list of the leader alone, since replicas know nothing of each other.
#[utoipa::path(get, path = "/v1/status/peers", tag = "consul", params(("dc" = Option<String>, Query)), responses(
    (status = 200, description = "The address at which the caller reached keyway", body = Vec<String>),
    Failures,
))]
async fn peers(headers: HeaderMap, request: ApiRequest) -> Result<Json<[String; 1]>, Failure> {
    own_address(&headers, &request).map(|address| Json([address]))
}

fn own_address(headers: &HeaderMap, request: &ApiRequest) -> Result<String, Failure> {
    let snapshot = request.context.directory.catalog.load();
    if !snapshot.is_ready() {
        return Err(Failure::cannot_tell(Doubt::Sources(&snapshot)));
    }
    let datacenter = Key { scope: Scope::new(request.scope.datacenter(), DEFAULT_NAMESPACE), subject: Subject::Scope };
    View::new(&snapshot).lookup(&datacenter, Asker::default()).map_err(unanswered(&datacenter))?;
    let host = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    Ok(host.map_or_else(|| snapshot.rules.node.clone(), |host| host.to_string()))
}

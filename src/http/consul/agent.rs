//! `/v1/agent/self`, without which `consul watch` does not start.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::http::context::Context;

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
    OpenApiRouter::default().routes(routes!(agent))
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

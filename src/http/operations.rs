//! The operator's routes: liveness, readiness, the sources' state, misses and metrics.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{ErrorBody, Failure, Server};
use crate::catalog::{self, Source};
use crate::misses::Miss;

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Status {
    /// Whether every required source has data to serve.
    pub ready: bool,
    pub version: String,
    /// The local datacenter, once it is known.
    pub datacenter: Option<String>,
    /// The DNS domains, the primary one first.
    pub domains: Vec<String>,
    pub sources: Vec<SourceStatus>,
}

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct SourceStatus {
    pub name: String,
    /// `syncing`, `live`, `stale` or `failed`.
    #[schema(value_type = String)]
    pub state: catalog::State,
    pub required: bool,
    /// Since its data was last known to be current: 0 while it is live, null before it has any.
    pub age_seconds: Option<u64>,
    pub services: usize,
    pub instances: usize,
    pub error: Option<String>,
}

impl From<&Source> for SourceStatus {
    fn from(source: &Source) -> Self {
        let (services, instances) = source.counts();
        let gap = source.served().and_then(|held| held.topology.incomplete.as_ref());
        let gap = gap.map(|cause| format!("its data is incomplete, so misses are failures: {cause}"));
        Self {
            name: source.spec.name.to_string(),
            state: source.state,
            required: source.spec.required,
            age_seconds: source.age().map(|age| age.as_secs()),
            services,
            instances,
            error: source.error.as_deref().map(str::to_owned).or(gap),
        }
    }
}

pub fn router() -> OpenApiRouter<Arc<Server>> {
    OpenApiRouter::default()
        .routes(routes!(healthz))
        .routes(routes!(readyz))
        .routes(routes!(status))
        .routes(routes!(misses))
        .routes(routes!(metrics))
}

/// Whether the process runs. Needs no token.
#[utoipa::path(get, path = "/healthz", tag = "operations", responses(
    (status = 200, description = "It runs", body = String),
))]
async fn healthz() -> &'static str {
    "ok\n"
}

/// Whether every required source has data to serve. Needs no token.
#[utoipa::path(get, path = "/readyz", tag = "operations", responses(
    (status = 200, description = "Ready", body = String),
    (status = 503, description = "Not ready", body = ErrorBody),
))]
async fn readyz(State(server): State<Arc<Server>>) -> Result<&'static str, Failure> {
    let snapshot = server.directory.catalog.load();
    if snapshot.is_ready() {
        return Ok("ready\n");
    }
    // Causes name addresses and files, and this route is open to callers without the token.
    let awaited = snapshot.sources_in(snapshot.unavailable).filter(|source| source.spec.required);
    let names: Vec<&str> = awaited.map(|source| source.spec.name.as_str()).collect();
    Err(Failure::cannot_tell(format_args!("no data from source {}", names.join(", "))))
}

/// Each source's state.
#[utoipa::path(get, path = "/status", tag = "operations", responses(
    (status = 200, description = "Ready or not", body = Status),
))]
async fn status(State(server): State<Arc<Server>>) -> Json<Status> {
    let snapshot = server.directory.catalog.load();
    Json(Status {
        ready: snapshot.is_ready(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        datacenter: snapshot.local.name.as_deref().map(str::to_owned),
        domains: snapshot.rules.domains.iter().map(ToString::to_string).collect(),
        sources: snapshot.sources.iter().map(SourceStatus::from).collect(),
    })
}

/// The names and keys that are most often asked for in vain, and by whom.
#[utoipa::path(get, path = "/misses", tag = "operations", responses(
    (status = 200, description = "The most frequent first", body = Vec<Miss>),
))]
async fn misses(State(server): State<Arc<Server>>) -> Json<Vec<Miss>> {
    Json(server.misses.top())
}

/// Metrics for Prometheus.
#[utoipa::path(get, path = "/metrics", tag = "operations", responses(
    (status = 200, description = "OpenMetrics text", body = String),
))]
async fn metrics(State(server): State<Arc<Server>>) -> Result<impl IntoResponse, Failure> {
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &server.registry)
        .map_err(|_| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, "cannot encode the metrics"))?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}

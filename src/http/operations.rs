//! The operator's routes: liveness, readiness, the sources' state, misses and metrics.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::context::Context;
use super::failure::{ErrorBody, Failure};
use super::replies::{JSON, to_json};
use super::streams::Streams;
use super::views::DrainView;
use crate::catalog::{Part, Source, Standing};
use crate::lag::{Lags, whole_seconds};
use crate::misses::Miss;
use crate::moment::Moment;
use crate::problems;
use crate::process::{Follower, Reload, VERSION};
use crate::xds::ClientStatus;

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
    /// What is wrong apart from the sources, such as a failed reload or a dead upstream.
    #[serde(default)]
    pub problems: Vec<Problem>,
    /// Those that were made on this keyway.
    #[serde(default)]
    pub drains: Vec<DrainView>,
    /// One for each open xDS stream.
    #[serde(default)]
    pub xds_clients: Vec<ClientStatus>,
    #[serde(default)]
    pub started_at: Option<Moment>,
    /// Null if there has been none since the start.
    #[serde(default)]
    pub last_reload: Option<Reload>,
    /// One for each open `/feed`, the oldest first.
    #[serde(default)]
    pub followers: Vec<Follower>,
}

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Problem {
    pub topic: String,
    pub subject: String,
    pub message: String,
}

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct SourceStatus {
    pub name: String,
    /// `syncing`, `live`, `stale` or `failed`.
    #[schema(value_type = String)]
    pub state: Standing,
    pub required: bool,
    /// The server that it last reached. Null before that, and for files.
    #[serde(default)]
    pub address: Option<String>,
    /// Since its data was last known to be current: 0 while it is live, null before it has any.
    pub age_seconds: Option<u64>,
    /// How long a change in the registry may have gone unread, rounded up. Null if it cannot tell.
    #[serde(default)]
    pub behind_seconds: Option<u64>,
    pub services: usize,
    pub instances: usize,
    pub error: Option<String>,
    /// Whether it serves some of its parts, and has no data for others.
    #[serde(default)]
    pub partial: bool,
    /// The files, datacenters, services or gateway's sources in it that are not live.
    #[serde(default)]
    pub parts: Vec<PartStatus>,
    /// The latest entries that it left out, and the like.
    #[serde(default)]
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct PartStatus {
    /// Such as `datacenter dc2`.
    pub name: String,
    #[schema(value_type = String)]
    pub state: Standing,
    pub age_seconds: Option<u64>,
    pub error: Option<String>,
}

impl SourceStatus {
    pub fn new(source: &Source, lags: &Lags) -> Self {
        let (services, instances) = source.counts();
        Self {
            name: source.name().to_string(),
            state: source.standing(),
            required: source.spec.required,
            address: source.address.as_deref().map(str::to_owned),
            age_seconds: source.age().map(|age| age.as_secs()),
            behind_seconds: lags.behind(source, None).map(whole_seconds),
            services,
            instances,
            error: source.fault(),
            partial: source.is_partial(),
            parts: source.troubled_parts().map(PartStatus::from).collect(),
            warnings: source.warnings.iter().map(|(_, text)| text.to_string()).collect(),
        }
    }
}

impl From<&Part> for PartStatus {
    fn from(part: &Part) -> Self {
        let (age_seconds, error) = (part.age().map(|age| age.as_secs()), part.fault.as_deref().map(str::to_owned));
        Self { name: part.name.to_string(), state: part.standing, age_seconds, error }
    }
}

pub fn router() -> OpenApiRouter<Arc<Context>> {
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
async fn readyz(State(context): State<Arc<Context>>) -> Result<&'static str, Failure> {
    let snapshot = context.directory.catalog.load();
    if snapshot.is_ready() {
        return Ok("ready\n");
    }
    // Causes name addresses and files, and this route is open to callers without the token.
    let names: Vec<&str> = snapshot.awaited_sources().map(|source| source.name().as_str()).collect();
    Err(Failure::cannot_tell(format_args!("no data from source {}", names.join(", "))))
}

/// Each source's state.
#[utoipa::path(get, path = "/status", tag = "operations", responses(
    (status = 200, description = "Ready or not", body = Status),
))]
async fn status(
    State(context): State<Arc<Context>>,
    Extension(streams): Extension<Streams>,
) -> Result<impl IntoResponse, Failure> {
    Ok(([(header::CONTENT_TYPE, JSON)], Report::Status.shared(&context, &streams).await?))
}

fn current_status(context: &Context) -> Status {
    let snapshot = context.directory.catalog.snapshot();
    let problem = |report: problems::Report| Problem {
        topic: report.topic.as_str().to_owned(),
        subject: report.subject.to_string(),
        message: report.message.to_string(),
    };
    Status {
        ready: snapshot.is_ready(),
        version: VERSION.to_owned(),
        datacenter: snapshot.local.name.as_deref().map(str::to_owned),
        domains: snapshot.rules.domains.iter().map(ToString::to_string).collect(),
        sources: snapshot.sources.iter().map(|source| SourceStatus::new(source, &context.directory.lags())).collect(),
        problems: problems::current().into_iter().map(problem).collect(),
        drains: DrainView::all(&snapshot, &context.drains.list()),
        xds_clients: context.xds_clients.streams.list(),
        started_at: Some(context.process.started_at),
        last_reload: context.process.last_reload(),
        followers: context.process.followers.list(),
    }
}

/// The names and keys that are most often asked for in vain, and by whom.
#[utoipa::path(get, path = "/misses", tag = "operations", responses(
    (status = 200, description = "The most frequent first", body = Vec<Miss>),
))]
async fn misses(State(context): State<Arc<Context>>) -> Json<Vec<Miss>> {
    Json(context.misses.top())
}

/// Metrics for Prometheus.
#[utoipa::path(get, path = "/metrics", tag = "operations", responses(
    (status = 200, description = "OpenMetrics text", body = String),
))]
async fn metrics(
    State(context): State<Arc<Context>>,
    Extension(streams): Extension<Streams>,
) -> Result<impl IntoResponse, Failure> {
    let text = Report::Metrics.shared(&context, &streams).await?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}

/// Both count every source's services and instances, so they are made in the background.
#[derive(Clone, Copy)]
enum Report {
    Status,
    Metrics,
}

impl Report {
    async fn shared(self, context: &Arc<Context>, streams: &Streams) -> Result<Bytes, Failure> {
        let (client, for_job) = (streams.caller.client, Arc::clone(context));
        let body = context.reports.run(client, self as u64, Duration::ZERO, move || self.render(&for_job)).await;
        context.background.pace(client).await;
        body.ok_or_else(|| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, "cannot encode the metrics"))
    }

    fn render(self, context: &Context) -> Option<Bytes> {
        let mut text = String::new();
        match self {
            Self::Status => text = to_json(&current_status(context)),
            Self::Metrics => prometheus_client::encoding::text::encode(&mut text, &context.registry).ok()?,
        }
        Some(text.into())
    }
}

//! `/usage`: who asks for each service.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderName, Request, Uri, header};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::background::give_way;
use super::context::Context;
use super::failure::{ErrorBody, Failure};
use super::parameters::{Parameters, invalid};
use super::replies::{JSON, to_json};
use super::streams::Streams;
use super::subject::key_after;
use super::unanswered::Unanswered;
use crate::catalog::ServiceId;
use crate::key::{Group, Key, Subject};
use crate::lookup::{Asker, Gap, Hit, Snapshot, View};
use crate::moment::Moment;
use crate::usage::{Reading, Usage, Watched};

/// A request with it counts neither as use of a service nor as a miss.
pub const UNCOUNTED_HEADER: HeaderName = HeaderName::from_static("x-keyway-uncounted");

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct ServiceUsage {
    /// The service's DNS name.
    pub name: String,
    /// False for one that has gone, or that is fetched on demand.
    pub is_mirrored: bool,
    /// The sum of the next three.
    pub count: u64,
    pub dns: u64,
    pub http: u64,
    pub xds: u64,
    /// Blocking queries, watches and xDS streams that are open.
    pub watchers: usize,
    /// Null if never. The present, while it has a watcher.
    pub last_asked: Option<Moment>,
    /// The last 32, the most recent first.
    #[schema(value_type = Vec<String>)]
    pub clients: Vec<IpAddr>,
    /// When each of those last asked.
    #[schema(value_type = BTreeMap<String, Moment>)]
    pub last_asked_by: BTreeMap<IpAddr, Moment>,
}

#[derive(Clone, Copy, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Watching {
    /// When keyway began to count.
    pub watching_since: Moment,
    /// How much of the time since then it was running.
    pub watched_seconds: u64,
}

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct UsageOfOne {
    #[serde(flatten)]
    pub service: ServiceUsage,
    #[serde(flatten)]
    pub watching: Watching,
}

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct UsageOfAll {
    #[serde(flatten)]
    pub watching: Watching,
    /// How long keyway was stopped between its runs, within the time given as `unused`, or else ever.
    pub stopped_seconds: u64,
    /// The most used first.
    pub services: Vec<ServiceUsage>,
}

pub fn is_counted<B>(request: &Request<B>) -> bool {
    !request.headers().contains_key(UNCOUNTED_HEADER)
}

pub fn router() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::default().routes(routes!(of_all)).routes(routes!(of_one))
}

/// How often each service has been asked for, when last, and by whom.
#[utoipa::path(get, path = "/usage", tag = "operations",
    params(("unused" = Option<String>, Query, description = "Only those that nobody asked for in this long, such as `7d`")),
    responses(
        (status = 200, description = "Every mirrored service, and any other that was asked for", body = UsageOfAll),
        (status = 400, description = "A parameter is not valid", body = ErrorBody),
    ),
)]
async fn of_all(
    State(context): State<Arc<Context>>,
    Extension(streams): Extension<Streams>,
    uri: Uri,
) -> Result<impl IntoResponse, Failure> {
    let parameters = Parameters::of(&uri)?;
    parameters.allow_only(&["unused"])?;
    let unused_for = parameters.get("unused").map(|text| {
        humantime::parse_duration(text).map_err(|_| invalid("unused", text, "a duration with a unit, such as 7d"))
    });
    let (unused_for, directory, client) =
        (unused_for.transpose()?, Arc::clone(&context.directory), streams.caller.client);
    let list = move || to_json(&UsageOfAll::new(&directory.catalog.snapshot(), &directory.usage, unused_for));
    let body = context.background.run(client, list).await;
    context.background.pace(client).await;
    Ok(([(header::CONTENT_TYPE, JSON)], context.unshared.admit(client, body)?))
}

/// The same for one service, under all of its names together.
#[utoipa::path(get, path = "/usage/{*name}", tag = "operations",
    params(("name" = String, Path, description = "A service's name, its DNS name or its key")),
    responses(
        (status = 200, description = "The service exists, or was once asked for", body = UsageOfOne),
        (status = 400, description = "The name is not that of one service", body = ErrorBody),
        (status = 404, description = "There is no such service", body = ErrorBody),
        (status = 503, description = "A source has no data", body = ErrorBody),
    ),
)]
async fn of_one(State(context): State<Arc<Context>>, uri: Uri) -> Result<Json<UsageOfOne>, Failure> {
    Parameters::of(&uri)?.allow_only(&[])?;
    let (snapshot, usage) = (context.directory.catalog.snapshot(), &context.directory.usage);
    let key = key_after(&uri, "/usage/", &snapshot)?;
    let id = service_behind(&key, &snapshot)?;
    let reading = match usage.read(&id) {
        Some(reading) => reading,
        None => match View::new(&snapshot).lookup_unaliased(&id.key(), Asker::default()) {
            Ok(_) | Err(Gap::NeedsFetch(_)) => Reading::default(),
            Err(gap) => return Err(Unanswered::about(&key)(gap).into()),
        },
    };
    Ok(Json(UsageOfOne { service: ServiceUsage::new(&snapshot, &id, reading), watching: usage.watched().into() }))
}

/// The service that a key names, or else the only one that it leads to.
fn service_behind(key: &Key<'_>, snapshot: &Snapshot) -> Result<ServiceId, Failure> {
    if let Subject::Instances { group: Group::Service | Group::Instance, name, .. } = &key.subject
        && snapshot.datacenter(key.scope.datacenter()).is_some()
    {
        let id = snapshot.relative(&ServiceId::new(key.scope.datacenter(), key.scope.namespace(), name));
        if snapshot.rules.aliases.find(key).is_none() || snapshot.service(&id).is_some() {
            return Ok(id);
        }
    }
    let services: Vec<_> = match View::new(snapshot).lookup(key, Asker::default()) {
        Ok(Hit::Instances(found)) => found.consulted().map(|judged| snapshot.relative(&judged.service.id)).collect(),
        Err(gap @ (Gap::Unknown(..) | Gap::CannotTell(_))) => return Err(Unanswered::about(key)(gap).into()),
        Ok(_) | Err(_) => Vec::new(),
    };
    <[ServiceId; 1]>::try_from(services).map(|[only]| only).map_err(|services| {
        let names: Vec<_> = services.iter().map(|id| snapshot.rules.name_of(&id.key())).collect();
        let example = if names.is_empty() { "one such as web.service.consul".to_owned() } else { names.join(" or ") };
        Failure::bad_request(format_args!("usage is counted for each service, so ask for {example}"))
    })
}

impl UsageOfAll {
    fn new(snapshot: &Snapshot, usage: &Usage, unused_for: Option<Duration>) -> Self {
        let mut readings: HashMap<_, _> = usage.read_all().into_iter().collect();
        for judged in snapshot.services() {
            readings.entry(Arc::new(snapshot.relative(&judged.service.id))).or_default();
        }
        let quiet_since = unused_for.map(|length| Moment::now().less(length));
        let is_wanted = |one: &ServiceUsage| {
            quiet_since.is_none_or(|since| one.is_mirrored && one.watchers == 0 && one.last_asked < Some(since))
        };
        let services = readings.into_iter().map(|(id, reading)| ServiceUsage::new(snapshot, &id, reading));
        let mut services: Vec<_> = services.inspect(|_| give_way()).filter(is_wanted).collect();
        services.sort_by(|a, b| b.count.cmp(&a.count).then_with(|| a.name.cmp(&b.name)));
        let stopped_seconds = usage.stopped_since(quiet_since.unwrap_or_default()).as_secs();
        Self { watching: usage.watched().into(), stopped_seconds, services }
    }
}

impl ServiceUsage {
    fn new(snapshot: &Snapshot, id: &ServiceId, reading: Reading) -> Self {
        let (count, Reading { dns, http, xds, watchers, last_asked, clients }) = (reading.count(), reading);
        Self {
            name: snapshot.rules.name_of(&id.key()),
            is_mirrored: snapshot.service(id).is_some(),
            count,
            dns,
            http,
            xds,
            watchers,
            last_asked,
            last_asked_by: clients.iter().map(|client| (client.address, client.last_asked)).collect(),
            clients: clients.iter().map(|client| client.address).collect(),
        }
    }
}

impl From<Watched> for Watching {
    fn from(Watched { since, total }: Watched) -> Self {
        Self { watching_since: since, watched_seconds: total.as_secs() }
    }
}

//! `/history`: what each name served, and why that changed.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use jiff::tz::TimeZone;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::context::Context;
use super::failure::{ErrorBody, Failure};
use super::parameters::{Parameters, invalid, path_after};
use super::replies::{JSON, to_json};
use super::streams::Streams;
use super::subject::key_after;
use crate::catalog::fold;
use crate::history::{Changes, History, Refusal, ServedAt};
use crate::key::{Key, is_host_name};
use crate::moment::Moment;

const PREFIX: &str = "/history/";
const USUAL_LIMIT: usize = 1000;
const HIGHEST_LIMIT: usize = 100_000;

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "it describes the parameters for OpenAPI")]
struct Range {
    /// How long ago, such as `1h`, or a time. One without an offset is in UTC. By default, all that is kept.
    since: Option<String>,
    /// The newest this many changes: 1,000 by default, 100,000 at most.
    limit: Option<usize>,
}

#[derive(ToSchema, serde::Serialize)]
#[serde(untagged)]
#[expect(dead_code, reason = "it describes the reply for OpenAPI")]
enum Past {
    Changes(Changes),
    ServedAt(ServedAt),
}

pub fn router() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::default().routes(routes!(of_all)).routes(routes!(of_one))
}

/// The latest changes to what any name serves.
#[utoipa::path(get, path = "/history", tag = "operations", params(Range), responses(
    (status = 200, description = "The oldest first", body = Changes),
    (status = 400, description = "A parameter is not valid", body = ErrorBody),
))]
async fn of_all(
    State(context): State<Arc<Context>>,
    Extension(streams): Extension<Streams>,
    uri: Uri,
) -> Result<impl IntoResponse, Failure> {
    let parameters = Parameters::of(&uri)?;
    if parameters.has("at") {
        return Err(Failure::bad_request("at needs a name, as in /history/web.service.consul?at=03:12"));
    }
    parameters.allow_only(&["since", "limit"])?;
    let (since, limit) = (time(&parameters, "since")?, limit(&parameters)?);
    read(&context, &streams, move |history| Ok(to_json(&history.changes(since, limit)))).await
}

/// The changes to what one name serves, or what it served at one time.
#[utoipa::path(get, path = "/history/{*name}", tag = "operations",
    params(
        ("name" = String, Path, description = "A service with or without a tag, or an alias: its DNS name or its key"),
        ("at" = Option<String>, Query, description = "A time, as for `since`. Gives the instances that were served then"),
        Range,
    ),
    responses(
        (status = 200, description = "With `at`, the instances; else the changes", body = Past),
        (status = 400, description = "A parameter is not valid, or such names are not recorded", body = ErrorBody),
        (status = 404, description = "No such name; or at that time keyway was not running, or it has forgotten", body = ErrorBody),
        (status = 503, description = "At that time keyway could not tell", body = ErrorBody),
    ),
)]
async fn of_one(
    State(context): State<Arc<Context>>,
    Extension(streams): Extension<Streams>,
    uri: Uri,
) -> Result<impl IntoResponse, Failure> {
    let parameters = Parameters::of(&uri)?;
    let at = time(&parameters, "at")?;
    parameters.allow_only(if at.is_some() { &["at"] } else { &["since", "limit", "at"] })?;
    let (since, limit) = (time(&parameters, "since")?, limit(&parameters)?);
    let key = key_after(&uri, PREFIX, &context.directory.catalog.load()).or_else(|failure| {
        // It may be an alias that the settings no longer have.
        let name = fold(path_after(&uri, PREFIX).trim().trim_end_matches('.'));
        is_host_name(&name).then(|| Key::alias(&name).into_owned()).ok_or(failure)
    })?;
    let report = move |history: &History| match at {
        Some(at) => history.served_at(&key, at).map(|served| to_json(&served)),
        None => history.changes_of(&key, since, limit).map(|changes| to_json(&changes)),
    };
    read(&context, &streams, report).await
}

async fn read(
    context: &Context,
    streams: &Streams,
    report: impl FnOnce(&History) -> Result<String, Refusal> + Send + 'static,
) -> Result<Response, Failure> {
    let (history, client) = (Arc::clone(&context.history), streams.caller.client);
    let body = context.history_reads.run(client, move || report(&history)).await.map_err(|refusal| {
        let status = match refusal {
            Refusal::NotRecorded(_) | Refusal::Future(_) => StatusCode::BAD_REQUEST,
            Refusal::NoSuchName(_) | Refusal::Forgotten(_) | Refusal::NotWatching(_) => StatusCode::NOT_FOUND,
            Refusal::Untold(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Failure::new(status, refusal)
    })?;
    context.background.pace(client).await;
    Ok(([(header::CONTENT_TYPE, JSON)], context.unshared.admit(client, body)?).into_response())
}

fn time(parameters: &Parameters, name: &str) -> Result<Option<Moment>, Failure> {
    let read = |text: &str| {
        // An unescaped `+` before an offset arrives as a space.
        let with_plus = text.rsplit_once(' ').and_then(|(time, offset)| format!("{time}+{offset}").parse().ok());
        let typed = with_plus.map_or_else(|| Moment::typed(text, Moment::now(), &TimeZone::UTC), Ok);
        typed.map_err(|remedy| Failure::bad_request(format_args!("{name}={text:?} is not valid: {remedy}")))
    };
    parameters.get(name).map(read).transpose()
}

fn limit(parameters: &Parameters) -> Result<usize, Failure> {
    parameters.get("limit").map_or(Ok(USUAL_LIMIT), |text| {
        let limit = text.parse().ok().filter(|limit| (1..=HIGHEST_LIMIT).contains(limit));
        limit.ok_or_else(|| invalid("limit", text, "a number from 1 to 100000"))
    })
}

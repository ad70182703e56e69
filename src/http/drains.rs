//! `/drains`: the only routes that change anything.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, IntoResponses, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::access::check_admin;
use super::context::Context;
use super::failure::{ErrorBody, Failure};
use super::parameters::{Parameters, invalid};
use super::streams::Streams;
use super::views::DrainView;
use crate::catalog::ServiceId;
use crate::drains::{Drain, Refusal};
use crate::key::{DEFAULT_NAMESPACE, Group, Key, Qualifier, Subject};
use crate::lookup::Snapshot;

const USUAL_LENGTH: Duration = Duration::from_hours(24);
const LONGEST: Duration = Duration::from_hours(24 * 366);
/// In bytes, for a reason and for an instance.
const MAX_TEXT: usize = 500;
const TAGS_NAMED: usize = 10;

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct DrainsChanged {
    /// Those that began or ended.
    pub drains: Vec<DrainView>,
    pub warnings: Vec<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct Subjects {
    /// Such as `web`, or `web.service.dc2.consul` for another datacenter or namespace.
    service: String,
    /// An ID, a node, or an address with or without the port.
    instance: String,
}

#[derive(IntoResponses)]
#[expect(dead_code, reason = "it describes the replies for OpenAPI")]
enum Failures {
    /// A parameter is not valid.
    #[response(status = 400)]
    Invalid(ErrorBody),
    /// The admin token is missing or wrong, or none is set.
    #[response(status = 403)]
    Forbidden(ErrorBody),
    /// There is no such service or instance.
    #[response(status = 404)]
    Unknown(ErrorBody),
    /// It is the last served instance, there are too many drains, or a wider drain covers it.
    #[response(status = 409)]
    Conflict(ErrorBody),
    /// A source has no data.
    #[response(status = 503)]
    CannotTell(ErrorBody),
    /// The change cannot be saved, and so is not made.
    #[response(status = 507)]
    NotSaved(ErrorBody),
}

pub fn router() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::default().routes(routes!(list)).routes(routes!(drain, undrain))
}

/// The drains that were made on this keyway and are in force.
#[utoipa::path(get, path = "/drains", tag = "drains", responses(
    (status = 200, description = "The oldest first", body = Vec<DrainView>),
))]
async fn list(State(context): State<Arc<Context>>, Extension(streams): Extension<Streams>) -> Json<Vec<DrainView>> {
    let (snapshot, drains) = (context.directory.catalog.snapshot(), context.drains.list());
    Json(context.background.run(streams.caller.client, move || DrainView::all(&snapshot, &drains)).await)
}

/// Takes instances out of every answer for a while. Needs the admin token.
#[utoipa::path(put, path = "/drains/{service}/{instance}", tag = "drains",
    params(
        Subjects,
        ("for" = Option<String>, Query, description = "How long, such as `1h`. A day by default"),
        ("reason" = Option<String>, Query),
        ("force" = Option<bool>, Query, description = "Allows it for the last served instance"),
    ),
    responses((status = 200, description = "It is saved and in force", body = DrainsChanged), Failures),
)]
async fn drain(
    State(context): State<Arc<Context>>,
    Extension(streams): Extension<Streams>,
    Path(subjects): Path<Subjects>,
    headers: HeaderMap,
    uri: Uri,
) -> Result<Json<DrainsChanged>, Failure> {
    let parameters = admit(&context, &streams, &headers, &uri, &["for", "reason", "force"])?;
    let length = parameters.get("for").map_or(Ok(USUAL_LENGTH), |text| {
        let length = humantime::parse_duration(text).ok().filter(|length| !length.is_zero() && *length <= LONGEST);
        length.ok_or_else(|| invalid("for", text, "a duration with a unit, above zero and at most a year, such as 1h"))
    })?;
    let reason = parameters.get("reason").unwrap_or_default().trim();
    if reason.len().max(subjects.instance.len()) > MAX_TEXT {
        return Err(Failure::bad_request(format_args!(
            "the reason and the instance take at most {MAX_TEXT} bytes each"
        )));
    }
    let since = SystemTime::now();
    let drain = Drain {
        service: service_id(&context.directory.catalog.load(), &subjects.service)?,
        instance: subjects.instance.trim().into(),
        since,
        until: since + length,
        reason: reason.to_owned(),
        by: streams.caller.client,
    };
    let (drains, added, is_forced) = (Arc::clone(&context.drains), drain.clone(), parameters.switch("force")?);
    let effect = finish_anyway(async move { drains.add(added, is_forced).await }).await?;

    let tags: Vec<_> = effect.emptied_tags.iter().take(TAGS_NAMED).map(|tag| format!("{tag:?}")).collect();
    let warnings = [
        effect.empties_service.then(|| format!("{:?} has no healthy instance left", drain.service.name)),
        (!effect.empties_service && !tags.is_empty())
            .then(|| format!("no healthy instance is left with the tag {}", tags.join(" or "))),
        (!context.drains.are_saved())
            .then(|| "the drain will not outlast a restart, since state_dir is not set".to_owned()),
    ];
    let drains = DrainView::all(&context.directory.catalog.snapshot(), &[drain]);
    Ok(Json(DrainsChanged { drains, warnings: warnings.into_iter().flatten().collect() }))
}

/// Ends the drains of these instances. Needs the admin token.
#[utoipa::path(delete, path = "/drains/{service}/{instance}", tag = "drains", params(Subjects),
    responses((status = 200, description = "They are not drained here any more", body = DrainsChanged), Failures),
)]
async fn undrain(
    State(context): State<Arc<Context>>,
    Extension(streams): Extension<Streams>,
    Path(Subjects { service, instance }): Path<Subjects>,
    headers: HeaderMap,
    uri: Uri,
) -> Result<Json<DrainsChanged>, Failure> {
    admit(&context, &streams, &headers, &uri, &[])?;
    let (service, drains) = (service_id(&context.directory.catalog.load(), &service)?, Arc::clone(&context.drains));
    let ended =
        finish_anyway(async move { drains.remove(&service, instance.trim(), streams.caller.client).await }).await?;
    let warnings = ended.is_empty().then(|| "it was not drained on this keyway".to_owned()).into_iter().collect();
    Ok(Json(DrainsChanged { drains: DrainView::all(&context.directory.catalog.snapshot(), &ended), warnings }))
}

fn admit(
    context: &Context,
    streams: &Streams,
    headers: &HeaderMap,
    uri: &Uri,
    known: &[&str],
) -> Result<Parameters, Failure> {
    check_admin(&context.access.settings.load(), headers).inspect_err(|failure| {
        tracing::debug!(caller = ?streams.caller.client, cause = failure.message, "refused a write");
    })?;
    let has_body = headers.contains_key(header::TRANSFER_ENCODING)
        || headers.get(header::CONTENT_LENGTH).is_some_and(|length| length != "0");
    if has_body {
        return Err(Failure::bad_request("this route takes no body; give for, reason and force in the query string"));
    }
    let parameters = Parameters::of(uri)?;
    parameters.allow_only(known)?;
    Ok(parameters)
}

/// A caller that hangs up must not leave a change saved but not in force.
async fn finish_anyway<T: Send + 'static>(
    change: impl Future<Output = Result<T, Refusal>> + Send + 'static,
) -> Result<T, Failure> {
    let finished = tokio::spawn(change).await.map_err(|_| Failure::cannot_tell("keyway is shutting down"))?;
    finished.map_err(|refusal| {
        let status = match refusal {
            Refusal::CannotTell(_) => StatusCode::SERVICE_UNAVAILABLE,
            Refusal::NoService(_) | Refusal::NoInstance { .. } => StatusCode::NOT_FOUND,
            Refusal::LastInstance(_) | Refusal::TooMany | Refusal::PartOfWider(_) => StatusCode::CONFLICT,
            Refusal::NotSaved(_) => StatusCode::INSUFFICIENT_STORAGE,
        };
        Failure::new(status, refusal)
    })
}

/// `text` is a service's name, its DNS name or its key.
fn service_id(snapshot: &Snapshot, text: &str) -> Result<ServiceId, Failure> {
    let text = text.trim();
    let Some(Key { scope, subject }) =
        Key::from_name(text, &snapshot.rules.domains).or_else(|| Key::from_path(text).ok())
    else {
        return Ok(ServiceId::new(None, DEFAULT_NAMESPACE, text));
    };
    match subject {
        Subject::Instances { group: Group::Service, name, tags, index: None }
            if tags.is_empty()
                && [Qualifier::Peer, Qualifier::SamenessGroup, Qualifier::Partition, Qualifier::Port]
                    .into_iter()
                    .all(|one| scope.get(one).is_none()) =>
        {
            let datacenter = scope.datacenter().filter(|name| !snapshot.is_local(Some(name)));
            Ok(ServiceId::new(datacenter, scope.namespace(), &name))
        }
        _ => Err(invalid("service", text, "a service's name, such as web or web.service.dc2.consul, without tags")),
    }
}

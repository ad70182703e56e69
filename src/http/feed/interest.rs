//! `/feed/interest`: a follower says which services are in use, and learns how far behind they may be.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::{Extension, Json};
use tokio::time::timeout;

use crate::feed::{InterestReply, InterestRequest, MOST_PASSED_UP};
use crate::http::context::Context;
use crate::http::failure::{ErrorBody, Failure};
use crate::http::streams::Streams;

const LARGEST_REQUEST: usize = 256 << 10;
const PATIENCE: Duration = Duration::from_secs(10);

/// The services that are in use at a follower, which this keyway then follows more closely.
#[utoipa::path(post, path = "/feed/interest", tag = "feed", request_body = Object,
    responses(
        (status = 200, description = "How far behind this keyway and each of those services may be", body = Object),
        (status = 400, description = "The body is malformed, slow or too large", body = ErrorBody),
        (status = 403, description = "A web page sent it", body = ErrorBody),
    ),
)]
pub async fn interest(
    State(context): State<Arc<Context>>,
    Extension(streams): Extension<Streams>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<InterestReply>, Failure> {
    // A browser adds a saved password to any page's requests.
    if headers.contains_key(header::ORIGIN) {
        return Err(Failure::new(StatusCode::FORBIDDEN, "this route is for followers, and not for web pages"));
    }
    let body = timeout(PATIENCE, to_bytes(body, LARGEST_REQUEST)).await.ok().and_then(Result::ok).ok_or_else(|| {
        Failure::bad_request(format_args!("send at most {} KiB, within {PATIENCE:?}", LARGEST_REQUEST >> 10))
    })?;
    let InterestRequest { follower, services, woken } = serde_json::from_slice(&body).map_err(|error| {
        Failure::bad_request(format_args!("the body is not a follower's list of services: {:.200}", error.to_string()))
    })?;

    let directory = &context.directory;
    let (snapshot, lags) = (directory.catalog.snapshot(), directory.lags());
    directory.usage.followers.wake(&snapshot, &woken);
    if let Some(services) = &services {
        directory.usage.take_followers_list(&snapshot, (streams.caller.client, follower), services);
    }
    let millis = |behind: Duration| u64::try_from(behind.as_micros().div_ceil(1000)).unwrap_or(u64::MAX);
    let each = services.iter().flatten().take(MOST_PASSED_UP);
    let each = each.map(|one| lags.of_service(&snapshot.sources, &snapshot.service(&one.id())?.service).map(millis));
    Ok(Json(InterestReply {
        behind_ms: lags.of_any(&snapshot.sources).map(millis),
        services_behind_ms: each.collect(),
    }))
}

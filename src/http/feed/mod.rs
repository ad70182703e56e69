//! `/feed`: the merged catalog and its changes, for other keyways to follow.

mod demand;
mod encode;
mod interest;
mod manifest;
mod packer;
mod stream;

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::http::{HeaderMap, Uri, header};
use axum::response::IntoResponse;
use futures_util::StreamExt;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::encode::Encoder;
use self::packer::{Packer, Pages};
use super::context::Context;
use super::failure::{ErrorBody, Failure};
use super::parameters::Parameters;
use super::streams::Streams;
use crate::feed::{OFFER_HEADER, Offer, PACKED, Subset};
use crate::lookup::Doubt;
use crate::moment::Moment;
use crate::process::Follower;

pub fn router() -> OpenApiRouter<Arc<Context>> {
    let feed = OpenApiRouter::default().routes(routes!(feed));
    feed.layer(Extension((Encoder::new(), Pages::new())))
        .routes(routes!(demand::demand))
        .routes(routes!(interest::interest))
}

/// The catalog, then its changes, as JSON lines: what a feed source reads.
#[utoipa::path(get, path = "/feed", tag = "feed",
    params(("service" = Option<Vec<String>>, Query, description = "Only this service, or those with a prefix that ends in *")),
    responses(
        (status = 200, description = "A stream without an end", body = String, content_type = "application/x-ndjson"),
        (status = 400, description = "A bad pattern", body = ErrorBody),
        (status = 429, description = "Too many watchers", body = ErrorBody),
        (status = 503, description = "No source has synced yet", body = ErrorBody),
    ),
)]
async fn feed(
    State(context): State<Arc<Context>>,
    Extension((encoder, pages)): Extension<(Encoder, Pages)>,
    Extension(streams): Extension<Streams>,
    uri: Uri,
    request: HeaderMap,
) -> Result<impl IntoResponse, Failure> {
    let parameters = Parameters::of(&uri)?;
    parameters.allow_only(&[Subset::PARAMETER])?;
    let subset = Subset::parse(parameters.all(Subset::PARAMETER)).map_err(Failure::bad_request)?;
    let snapshot = context.directory.catalog.snapshot();
    if snapshot.sources.iter().all(|source| !source.main().has_synced) {
        return Err(Failure::cannot_tell(Doubt::Sources(&snapshot)));
    }
    let is_packed = accepts_packed(&request);
    let (background, follower) = (Arc::clone(&context.background), streams.caller.client);
    let packer = is_packed.then_some(Packer { pages, background, follower });
    let offer = request.get(OFFER_HEADER).and_then(|header| Offer::parse(header.as_bytes()));
    let backlog = context.directory.catalog.backlog();
    let (permit, lines) = (streams.permit()?, stream::start(backlog, encoder, packer, offer, subset));
    let entry = context.process.followers.enter(Follower { address: streams.caller.client, since: Moment::now() });
    let body = permit.endless_body(lines.inspect(move |_| _ = &entry));
    // The last keeps nginx from holding lines back.
    let headers = [
        (header::CONTENT_TYPE.as_str(), "application/x-ndjson"),
        (header::CACHE_CONTROL.as_str(), "no-store"),
        ("x-accel-buffering", "no"),
    ];
    Ok((headers, is_packed.then_some([(header::CONTENT_ENCODING, PACKED)]), body))
}

fn accepts_packed(request: &HeaderMap) -> bool {
    let lists = request.get_all(header::ACCEPT_ENCODING).iter().filter_map(|value| value.to_str().ok());
    lists.flat_map(|list| list.split(',')).any(|coding| coding.trim().eq_ignore_ascii_case(PACKED))
}

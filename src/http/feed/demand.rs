//! `/feed/demand`: a name that is not mirrored, fetched on a follower's behalf.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::Json;
use axum::extract::State;
use axum::http::Uri;
use tokio::time::Instant;

use crate::catalog::{Delivery, Demand, Text, fold};
use crate::feed::DemandReply;
use crate::http::context::Context;
use crate::http::failure::{ErrorBody, Failure};
use crate::http::parameters::Parameters;
use crate::http::streams::Streams;
use crate::key::{Key, Scope};
use crate::lookup::Snapshot;

/// An on-demand name, for a follower. With `index`, waits until the answer's version is another.
#[utoipa::path(get, path = "/feed/demand", tag = "feed",
    params(
        ("wanted" = String, Query, description = "service, query, connect, ingress or node"),
        ("name" = String, Query),
        ("datacenter" = Option<String>, Query),
        ("namespace" = Option<String>, Query),
        ("partition" = Option<String>, Query),
        ("peer" = Option<String>, Query),
        ("index" = Option<u32>, Query, description = "The version that the caller has"),
        ("wait" = Option<String>, Query, description = "How long to wait for another: 5m, and at most 10m"),
    ),
    responses(
        (status = 200, description = "The version, whether it is stale, and the supply", body = Object),
        (status = 400, description = "A bad parameter", body = ErrorBody),
        (status = 429, description = "Too many watchers", body = ErrorBody),
        (status = 503, description = "It cannot be fetched", body = ErrorBody),
    ),
)]
pub async fn demand(
    State(context): State<Arc<Context>>,
    Extension(streams): Extension<Streams>,
    uri: Uri,
) -> Result<Json<DemandReply>, Failure> {
    let blocking = Parameters::of(&uri)?.blocking()?;
    let demand = serde_urlencoded::from_str(uri.query().unwrap_or_default()).map_err(Failure::bad_request)?;
    let directory = &context.directory;
    let demand = as_our_own(demand, &directory.catalog.load());
    let index = blocking.map(|blocking| blocking.index);
    let deadline = Instant::now() + blocking.map_or(Duration::ZERO, |blocking| blocking.wait);
    let permit = blocking.map(|_| streams.permit()).transpose()?;

    let mut wake_ups = directory.wake_ups(Some(&Key::service(Scope::default(), &demand.name)));
    let mut last: Option<(Delivery, DemandReply)> = None;
    loop {
        let (_, delivery) =
            directory.deliver(&directory.catalog.snapshot(), &demand).await.map_err(Failure::cannot_tell)?;
        // Any name's change wakes every waiter, so most rounds find nothing new to digest.
        let same = last.filter(|(last, _)| last.supply == delivery.supply && last.stale == delivery.stale);
        let reply = same.map_or_else(|| DemandReply::from(&delivery), |(_, reply)| reply);
        let is_unchanged = index == Some(reply.version.into());
        let Some(permit) = permit.as_ref().filter(|_| is_unchanged) else { return Ok(Json(reply)) };
        if permit.wait(deadline.saturating_duration_since(Instant::now()), wake_ups.next(true)).await.is_none() {
            return Ok(Json(reply));
        }
        last = Some((delivery, reply));
    }
}

/// Spells it as our own lookup would, so that both share one watch.
fn as_our_own(demand: Demand, snapshot: &Snapshot) -> Demand {
    let folded = |name: Option<Text>| name.as_deref().filter(|name| !name.is_empty()).map(fold);
    Demand {
        wanted: demand.wanted,
        name: fold(&demand.name),
        datacenter: folded(demand.datacenter).filter(|name| !snapshot.is_local(Some(name))),
        namespace: folded(demand.namespace),
        partition: folded(demand.partition),
        peer: folded(demand.peer),
    }
}

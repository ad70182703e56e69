//! The part of Consul's own HTTP API that keyway can answer, so that its clients only change
//! their address.

mod agent;
mod catalog;
mod kv;
mod outside;
mod store;

use std::sync::Arc;

use axum::http::{HeaderMap, HeaderValue};
use axum::response::Response;
use utoipa_axum::router::OpenApiRouter;

pub use outside::Outside;

use super::Server;
use crate::directory::OwnedView;
use crate::key::Key;

pub fn router() -> OpenApiRouter<Arc<Server>> {
    catalog::router().merge(kv::router()).merge(agent::router())
}

/// How long a reply's data has been out of touch with its registry. `None` while it is live.
type Lag = Option<std::time::Duration>;

fn lag(owned: &OwnedView, key: Option<&Key<'_>>) -> Lag {
    owned.view().certainty(key).age()
}

/// Consul's Go client rejects a reply without these.
fn add_contact(headers: &mut HeaderMap, lag: Lag) {
    headers.insert("x-consul-knownleader", HeaderValue::from_static(if lag.is_none() { "true" } else { "false" }));
    headers.insert("x-consul-lastcontact", (lag.unwrap_or_default().as_millis() as u64).into());
}

fn with_contact(mut response: Response, lag: Lag) -> Response {
    add_contact(response.headers_mut(), lag);
    response
}

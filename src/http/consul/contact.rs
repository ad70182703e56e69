//! The headers in which Consul says how current a reply is, and whose addresses it has.

use axum::http::{HeaderMap, HeaderValue};
use axum::response::Response;

use crate::directory::OwnedView;
use crate::key::Key;

/// How long a reply's data has been out of touch with its registry. `None` while it is live.
pub type Lag = Option<std::time::Duration>;

pub fn lag(owned: &OwnedView, key: Option<&Key<'_>>) -> Lag {
    owned.view().certainty(key).age()
}

/// Consul's Go client rejects a reply without these.
pub fn add_contact(headers: &mut HeaderMap, lag: Lag) {
    headers.insert("x-consul-knownleader", HeaderValue::from_static(if lag.is_none() { "true" } else { "false" }));
    headers.insert("x-consul-lastcontact", (lag.unwrap_or_default().as_millis() as u64).into());
}

pub fn with_contact(mut response: Response, lag: Lag) -> Response {
    add_contact(response.headers_mut(), lag);
    response
}

/// Tells a client that other datacenters' entries show their WAN addresses.
pub fn add_translation(headers: &mut HeaderMap, owned: &OwnedView) {
    if owned.snapshot.rules.translate_wan_addrs {
        headers.insert("x-consul-translate-addresses", HeaderValue::from_static("true"));
    }
}

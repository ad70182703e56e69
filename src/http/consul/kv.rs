//! `/v1/kv/`: reads of the tree, of Consul's own keys, and of prefixes that span both.

use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::Response;
use axum::routing::get;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::proxy::KvProxy;
use super::root;
use super::store::{Shape, StoreRead, TREE};
use crate::http::access::is_own_token;
use crate::http::context::Context;
use crate::http::failure::{ErrorBody, Failure};
use crate::http::parameters::{Blocking, Parameters, path_after};
use crate::http::streams::Streams;
use crate::kv::KvRead;
use crate::secret::Secret;

const PREFIX: &str = "/v1/kv/";
/// All that bears on a read. Nothing else is passed on to Consul.
const PASSED_ON: [&str; 9] = ["consistent", "dc", "keys", "ns", "partition", "raw", "recurse", "separator", "stale"];

pub fn router() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::default().routes(routes!(read)).route(PREFIX, get(read))
}

/// Consul's KV read API. Keys under `_consul/` are the tree; others are read from Consul.
#[utoipa::path(get, path = "/v1/kv/{*key}", tag = "consul",
    params(
        ("key" = String, Path, description = "Such as `_consul/service/web/0`. May be empty for a listing"),
        ("recurse" = Option<bool>, Query, description = "Every pair whose key starts this way"),
        ("keys" = Option<bool>, Query, description = "Those keys alone"),
        ("separator" = Option<String>, Query, description = "With `keys`: list only up to this"),
        ("raw" = Option<bool>, Query, description = "One key's value, without base64"),
        ("index" = Option<u64>, Query),
        ("wait" = Option<String>, Query),
        ("X-Consul-Token" = Option<String>, Header, description = "For keys outside the tree"),
    ),
    responses(
        (status = 200, description = "Pairs with base64 values, keys, or a raw value", body = serde_json::Value),
        (status = 404, description = "No such key. X-Consul-Index is set"),
        (status = 503, description = "A source has no data, or Consul is down", body = ErrorBody),
    ),
)]
async fn read(
    State(context): State<Arc<Context>>,
    Extension(proxy): Extension<Arc<KvProxy>>,
    Extension(streams): Extension<Streams>,
    request: Request,
) -> Result<Response, Failure> {
    let (request, _) = request.into_parts();
    let parameters = Parameters::of(&request.uri)?;
    let (path, shape, blocking) = (path_after(&request.uri, PREFIX), shape(&parameters), parameters.blocking()?);
    let path = path.trim_start_matches('/');

    if path.starts_with(TREE) {
        let mut response = context.replies.reply(StoreRead::new(path, shape), blocking, &streams).await?;
        if response.status() == StatusCode::NOT_FOUND {
            // Scripts take any body for a value, so Consul sends none.
            *response.body_mut() = Body::empty();
            response.headers_mut().remove(header::CONTENT_TYPE);
        }
        return Ok(response);
    }
    let passed_on = parameters.pairs().filter(|(name, _)| PASSED_ON.contains(name));
    let mut read = KvRead {
        key: path.to_owned(),
        parameters: passed_on.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
        token: callers_token(&context, &request.headers, &parameters),
    };
    read.parameters.sort();
    if shape.is_listing() && TREE.starts_with(path) {
        root::read(&context, &proxy, &streams, StoreRead::new(path, shape), &read, blocking).await
    } else if path.is_empty() {
        Err(Failure::bad_request("Missing key name; add one, or ?recurse or ?keys to list them"))
    } else {
        read_proxied(&proxy, &streams, &read, blocking, shape == Shape::Raw).await
    }
}

/// As in Consul, these count by being there, whatever their value.
fn shape(parameters: &Parameters) -> Shape {
    if parameters.has("keys") {
        Shape::Keys { separator: parameters.get("separator").unwrap_or_default().to_owned() }
    } else if parameters.has("recurse") {
        Shape::Pairs
    } else if parameters.has("raw") {
        Shape::Raw
    } else {
        Shape::Pair
    }
}

/// Never keyway's own token, which Consul's client may have had to send in the same header.
fn callers_token(context: &Context, headers: &HeaderMap, parameters: &Parameters) -> Option<Secret> {
    let in_header = headers.get("x-consul-token").and_then(|value| value.to_str().ok());
    let tokens = parameters.get("token").into_iter().chain(in_header).map(|token| Secret::from(token.to_owned()));
    let settings = context.access.settings.load();
    tokens.into_iter().find(|token| !token.expose().is_empty() && !is_own_token(&settings, token.expose().as_bytes()))
}

async fn read_proxied(
    proxy: &KvProxy,
    streams: &Streams,
    read: &KvRead,
    blocking: Option<Blocking>,
    is_raw: bool,
) -> Result<Response, Failure> {
    let mut proxied = proxy.read(read).await?;
    if let Some(blocking) = blocking.filter(|blocking| blocking.index == proxied.reply.index) {
        let changed = streams.permit()?.wait(blocking.wait, proxy.changed(read, &proxied.reply)).await;
        proxied = changed.unwrap_or(proxied);
    }
    Ok(proxied.into_response(is_raw))
}

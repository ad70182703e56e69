//! `/v1/kv/`: reads of the tree, of Consul's own keys, and of prefixes that span both.

use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures_util::stream;
use serde::Deserialize;
use serde_json::value::RawValue;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::contact::{lag, with_contact};
use super::proxy::{KvProxy, Proxied};
use super::store::{Shape, StoreRead, TREE};
use crate::http::access::is_own_token;
use crate::http::context::Context;
use crate::http::failure::{ErrorBody, Failure};
use crate::http::parameters::{Blocking, Parameters, path_after};
use crate::http::replies::{Document, Fragment, JSON, Prepared, with_index};
use crate::http::streams::{Permit, Streams};
use crate::kv::{KvRead, KvReply};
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
        read_both(&context, &proxy, &streams, StoreRead::new(path, shape), &read, blocking).await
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
    Ok(relay(proxied, is_raw))
}

fn relay(Proxied { reply: KvReply { status, index, body }, lag }: Proxied, is_raw: bool) -> Response {
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
    let content_type = if status == StatusCode::OK && !is_raw { JSON } else { "text/plain; charset=utf-8" };
    // A stored value must never run as a page of this origin.
    let headers = [(header::CONTENT_TYPE, content_type), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    with_contact(with_index((status, headers, body), index.max(1)), lag)
}

/// A listing from the root, which is what confd watches. Its index is the sum of both sides', so
/// it moves when either does.
async fn read_both(
    context: &Context,
    proxy: &KvProxy,
    streams: &Streams,
    tree: StoreRead,
    read: &KvRead,
    blocking: Option<Blocking>,
) -> Result<Response, Failure> {
    let permit = streams.permit()?;
    let tree = Arc::new(tree);
    let mut proxied = proxy.read(read).await?;
    let mut own = context.replies.evaluator.current(&tree).await;
    if let Some(blocking) = blocking.filter(|blocking| blocking.index == joint_index(&own, &proxied)) {
        let seen = own.revision();
        drop(own);
        let change = async {
            tokio::select! {
                _ = context.replies.evaluator.changed(&tree, seen) => None,
                proxied = proxy.changed(read, &proxied.reply) => Some(proxied),
            }
        };
        proxied = permit.wait(blocking.wait, change).await.flatten().unwrap_or(proxied);
        own = context.replies.evaluator.current(&tree).await;
    }
    if !matches!(proxied.reply.status, 200 | 404) {
        return Ok(relay(proxied, false));
    }
    let response = join(&tree, &own, &proxied, permit).into_response();
    let lag = proxied.lag.max(lag(&own.view, None));
    Ok(with_contact(with_index(response, joint_index(&own, &proxied)), lag))
}

fn joint_index(own: &Prepared, proxied: &Proxied) -> u64 {
    own.revision().index.saturating_add(proxied.reply.index)
}

/// The tree takes the place of anything that Consul holds under the same prefix.
fn join(tree: &StoreRead, own: &Prepared, proxied: &Proxied, permit: Permit) -> Result<Response, Failure> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Element {
        Key(String),
        Pair {
            #[serde(rename = "Key")]
            key: String,
        },
    }
    let garbled = |error| Failure::new(StatusCode::BAD_GATEWAY, format_args!("cannot read Consul's listing: {error}"));
    let elements: Option<Vec<&RawValue>> = match proxied.reply.status {
        200 => serde_json::from_slice(&proxied.reply.body).map_err(garbled)?,
        _ => None,
    };
    let (mut before, mut after) = (Vec::new(), Vec::new());
    for element in elements.into_iter().flatten() {
        let (Element::Key(key) | Element::Pair { key }) = serde_json::from_str(element.get()).map_err(garbled)?;
        if !key.starts_with(TREE) {
            let side = if key.as_str() < TREE { &mut before } else { &mut after };
            side.push(vec![Fragment::Text(element.get().to_owned())]);
        }
    }
    let document = Document::array(before.into_iter().chain(tree.rows(&own.view)?).chain(after));
    let body = permit.body(stream::iter(document.chunks(own.revision().index)));
    Ok(([(header::CONTENT_TYPE, JSON)], body).into_response())
}

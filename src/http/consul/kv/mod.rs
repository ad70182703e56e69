//! `/v1/kv/`: reads of the tree, of Consul's own keys, and of prefixes that span both.

mod file;
mod held;
mod proxy;
mod root;
mod saver;
mod store;

use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::Response;
use axum::routing::get;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use self::proxy::KvProxy;
pub use self::saver::KvSaver;
use self::store::{Shape, StoreRead, TREE};
use crate::http::access::is_own_token;
use crate::http::asker::OwnedAsker;
use crate::http::context::Context;
use crate::http::failure::{ErrorBody, Failure};
use crate::http::parameters::{Blocking, NAMESPACE_HEADER, PARTITION_HEADER, Parameters, path_after};
use crate::http::streams::Streams;
use crate::kv::{HOPS_PARAMETER, KvRead};
use crate::secret::Secret;

const PREFIX: &str = "/v1/kv/";
/// All that bears on a read, with the datacenter. Nothing else is passed on to Consul.
const PASSED_ON: [&str; 8] = ["consistent", "keys", "ns", "partition", "raw", "recurse", "separator", "stale"];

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
    let client = parameters.client(streams.caller.client)?;
    let tree = |shape| {
        StoreRead::new(path, shape, OwnedAsker::default().for_client(client, &context.directory.catalog.load()))
    };

    if path.starts_with(TREE) {
        let mut response = context.replies.reply(tree(shape), blocking, &streams).await?;
        if response.status() == StatusCode::NOT_FOUND {
            // Scripts take any body for a value, so Consul sends none.
            *response.body_mut() = Body::empty();
            response.headers_mut().remove(header::CONTENT_TYPE);
        }
        return Ok(response);
    }
    let read = passed_on(&context, path, &request.headers, &parameters);
    // A follower has a tree of its own, and wants only Consul's keys.
    if shape.is_listing() && TREE.starts_with(path) && read.hops == 0 {
        root::read(&context, &proxy, &streams, tree(shape), &read, blocking).await
    } else if path.is_empty() && !shape.is_listing() {
        Err(Failure::bad_request("Missing key name; add one, or ?recurse or ?keys to list them"))
    } else {
        read_proxied(&proxy, &streams, &read, blocking, shape == Shape::Raw).await
    }
}

fn passed_on(context: &Context, key: &str, headers: &HeaderMap, given: &Parameters) -> KvRead {
    let header =
        |name, parameter| Some((parameter, headers.get(name).filter(|_| !given.has(parameter))?.to_str().ok()?));
    let datacenter = given.get("datacenter").or_else(|| given.get("dc")).map(|name| ("dc", name));
    let pairs = given.pairs().filter(|(name, _)| PASSED_ON.contains(name)).chain(datacenter);
    let pairs = pairs.chain(header(NAMESPACE_HEADER, "ns")).chain(header(PARTITION_HEADER, "partition"));
    let mut parameters: Vec<_> = pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    parameters.sort();
    let hops = given.get(HOPS_PARAMETER).and_then(|hops| hops.parse().ok()).unwrap_or_default();
    KvRead { key: key.to_owned(), parameters, token: callers_token(context, headers, given), hops }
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
    let mut reply = proxy.read(read).await?;
    if let Some(blocking) = blocking.filter(|blocking| blocking.index == reply.index) {
        let changed = streams.permit()?.wait(blocking.wait, proxy.changed(read, &reply)).await;
        reply = changed.unwrap_or(reply);
    }
    Ok(proxy::response(reply, is_raw))
}

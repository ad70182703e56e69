//! The tree of keys as JSON: `/_consul/...`, and `/name/...` for the same by DNS name.

mod prometheus;
mod resource;
pub(super) mod value;
pub(super) mod walk;

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::response::Response;
use axum::routing::get;
use utoipa::{IntoParams, IntoResponses};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::resource::{Format, KeyResource};
use super::asker::OwnedAsker;
use super::context::Context;
use super::failure::{ErrorBody, Failure};
use super::parameters::{Parameters, invalid, path_after};
use super::streams::Streams;
use super::views::{AddrView, FolderView, InstanceView, NodeKeyView, ServiceView};
use crate::key::{Domain, Key, Kind, Subject};
use crate::lookup::Rules;

const PARAMETERS: [&str; 9] = ["health", "tag", "zone", "client", "recurse", "format", "index", "wait", "watch"];

/// On a reply: the key that was asked for in vain.
#[derive(Clone)]
pub struct Missed(pub String);

impl Missed {
    /// A path can be far longer than any DNS name, which the list of misses is sized for.
    const MAX_LEN: usize = 255;

    fn new(key: &Key<'_>) -> Self {
        Self(key.to_string().chars().take(Self::MAX_LEN).collect())
    }
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "it describes the parameters for OpenAPI")]
struct Described {
    /// The worst state served, in place of the policy's: `passing`, `warning` or `any`.
    health: Option<String>,
    /// A tag that instances must have. May be repeated.
    tag: Option<Vec<String>>,
    /// The client's zone, for `prefer = "zone"`. By default it follows from the caller's address.
    zone: Option<String>,
    /// Answers as for a client at this address.
    client: Option<String>,
    /// One flat object from every index key beneath to its instance.
    recurse: Option<bool>,
    /// `text` for `address:port` lines, `prometheus` for HTTP service discovery.
    format: Option<String>,
    /// Blocks while the result still has this index.
    index: Option<u64>,
    /// How long to block, such as `30s`: 5 minutes by default, 10 at most.
    wait: Option<String>,
    /// One JSON line now, and one on each change.
    watch: Option<bool>,
}

#[derive(utoipa::ToSchema, serde::Serialize)]
#[serde(untagged)]
#[expect(dead_code, reason = "it describes the reply for OpenAPI")]
enum KeyView {
    Service(ServiceView),
    Instance(InstanceView),
    Node(NodeKeyView),
    Addr(AddrView),
    Folder(FolderView),
    Datacenter(String),
}

#[derive(IntoResponses)]
#[expect(dead_code, reason = "it describes the replies for OpenAPI")]
enum Failures {
    /// A parameter is not valid.
    #[response(status = 400)]
    Invalid(ErrorBody),
    /// There is no such key.
    #[response(status = 404)]
    Unknown(ErrorBody),
    /// Too many watches and streams are open.
    #[response(status = 429)]
    Busy(ErrorBody),
    /// The key is not mirrored and cannot be listed.
    #[response(status = 501)]
    Unlistable(ErrorBody),
    /// keyway cannot tell, because a source has no data.
    #[response(status = 503)]
    CannotTell(ErrorBody),
}

pub fn router() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::default()
        .routes(routes!(by_key))
        .routes(routes!(by_name))
        .route("/_consul", get(by_key))
        .route("/_consul/", get(by_key))
}

/// A service, an instance, a node or a folder.
#[utoipa::path(get, path = "/_consul/{*key}", tag = "tree",
    params(("key" = String, Path, description = "Such as `service/web` or `dc1/service/db/primary/0`"), Described),
    responses(
        (status = 200, description = "The key exists. A service may have no instances", body = KeyView,
            headers(("X-Consul-Index" = u64, description = "For `?index=`"))),
        Failures,
    ),
)]
async fn by_key(
    State(context): State<Arc<Context>>,
    Extension(streams): Extension<Streams>,
    uri: Uri,
) -> Result<Response, Failure> {
    let key = Key::from_path(uri.path()).map_err(Failure::not_found)?;
    answer(&context, &streams, key, Some(uri.path()), &Parameters::of(&uri)?).await
}

/// The same as that DNS name's key. An alias is only here.
#[utoipa::path(get, path = "/name/{*name}", tag = "tree",
    params(("name" = String, Path, description = "Such as `web.service.consul`"), Described),
    responses((status = 200, description = "The name exists", body = KeyView), Failures),
)]
async fn by_name(
    State(context): State<Arc<Context>>,
    Extension(streams): Extension<Streams>,
    uri: Uri,
) -> Result<Response, Failure> {
    let key = parse_name(&path_after(&uri, "/name/"), &context.directory.catalog.load().rules)?;
    answer(&context, &streams, key, None, &Parameters::of(&uri)?).await
}

pub fn parse_name(name: &str, rules: &Rules) -> Result<Key<'static>, Failure> {
    rules.key_of(name).ok_or_else(|| {
        let domain = rules.domains.first().map(Domain::as_str).unwrap_or_default();
        Failure::not_found(format_args!(
            "{name:?} is not a name in the tree: names look like [<tag>.]<service>.service[.<datacenter>].{domain}"
        ))
    })
}

async fn answer(
    context: &Context,
    streams: &Streams,
    key: Key<'static>,
    spelling: Option<&str>,
    parameters: &Parameters,
) -> Result<Response, Failure> {
    let asker = parameters.asker(&context.directory.catalog.load(), streams.caller.client)?;
    let (resource, blocking) = (resource(key.clone(), spelling, asker, parameters)?, parameters.blocking()?);
    if parameters.switch("watch")? {
        if resource.format == Format::Text {
            return Err(Failure::bad_request("watch gives lines of JSON; for format=text use index and wait"));
        }
        return context.replies.watch(resource, streams);
    }
    let mut response = context.replies.reply(resource, blocking, streams).await?;
    if response.status() == StatusCode::NOT_FOUND {
        response.extensions_mut().insert(Missed::new(&key));
    }
    Ok(response)
}

fn resource(
    key: Key<'static>,
    spelling: Option<&str>,
    asker: OwnedAsker,
    parameters: &Parameters,
) -> Result<KeyResource, Failure> {
    parameters.allow_only(&PARAMETERS)?;
    let format = match parameters.get("format") {
        None | Some("json") if parameters.switch("recurse")? => {
            Format::Recursive(spelling.map_or_else(|| key.to_string(), str::to_owned))
        }
        None | Some("json") => Format::View,
        Some("text" | "prometheus") if is_about_nodes(&key) => {
            return Err(Failure::bad_request("nodes and addresses have no ports; leave format out"));
        }
        Some("text") => Format::Text,
        Some("prometheus") => Format::Prometheus,
        Some(other) => return Err(invalid("format", other, "json, text or prometheus")),
    };
    Ok(KeyResource { key, asker, format })
}

fn is_about_nodes(key: &Key<'_>) -> bool {
    matches!(key.subject, Subject::Node(_) | Subject::Addr(_) | Subject::Folder(Kind::Node))
}

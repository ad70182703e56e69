//! Every route, and the OpenAPI document that is made from them.

use std::sync::Arc;

use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use utoipa::openapi::{InfoBuilder, OpenApi};
use utoipa_axum::router::OpenApiRouter;

use super::context::Context;
use super::failure::Failure;
use super::{consul, drains, explain, feed, history, operations, tree, ui, usage};

pub fn router(context: Arc<Context>, kv_proxy: Arc<consul::KvProxy>) -> Router {
    let (router, api) = OpenApiRouter::default()
        .merge(tree::router())
        .merge(explain::router())
        .merge(consul::router(kv_proxy))
        .merge(drains::router())
        .merge(feed::router())
        .merge(operations::router())
        .merge(history::router())
        .merge(usage::router())
        .merge(ui::router())
        .split_for_parts();
    let api = Arc::new(finish(api));
    router
        .route("/openapi.json", get(async move || Json(api)))
        .fallback(unknown)
        .method_not_allowed_fallback(read_only)
        .with_state(context)
}

fn finish(mut api: OpenApi) -> OpenApi {
    api.info = InfoBuilder::new()
        .title(env!("CARGO_PKG_NAME"))
        .version(env!("CARGO_PKG_VERSION"))
        .description(Some(env!("CARGO_PKG_DESCRIPTION")))
        .build();
    // OpenAPI has no spelling for a parameter that spans segments.
    let paths = std::mem::take(&mut api.paths.paths);
    api.paths.paths = paths.into_iter().map(|(path, item)| (path.replace("{*", "{"), item)).collect();
    api
}

async fn unknown(method: Method, uri: Uri) -> Response {
    if uri.path().starts_with(consul::PREFIX) {
        return consul::refuse(&method, uri.path());
    }
    Failure::not_found(format_args!(
        "there is no route {}; keys start with /_consul, and /openapi.json lists the routes",
        uri.path()
    ))
    .into_response()
}

async fn read_only(method: Method, uri: Uri) -> Response {
    if uri.path().starts_with(consul::PREFIX) {
        return consul::refuse(&method, uri.path());
    }
    let message = format!("keyway is read-only and does not take {method}; send writes to the registry itself");
    Failure::new(StatusCode::METHOD_NOT_ALLOWED, message).into_response()
}

//! The page at `/ui`, and the routes that feed it. Its files are built into the binary as they are written.

mod condition;
mod detail;
mod needle;
mod node;
mod paged;
mod pulse;
mod search;
mod service;
mod target;

use std::sync::Arc;

use axum::http::header;
use axum::response::IntoResponse;
use axum::routing::get;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::context::Context;

/// Even if some text ever became markup, it could run and load nothing.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; frame-ancestors 'none'";

macro_rules! scripts {
    ($($name:literal),* $(,)?) => { [$((concat!("/ui/", $name), include_str!(concat!("scripts/", $name)))),*] };
}

/// Each with its path. `types.js` is left out, since only the type checker reads it.
const SCRIPTS: &[(&str, &str)] = &scripts![
    "page.js",
    "address.js",
    "contact.js",
    "dom.js",
    "keyboard.js",
    "patch.js",
    "reading.js",
    "spans.js",
    "words.js",
    "views/changes.js",
    "views/detail.js",
    "views/header.js",
    "views/list.js",
    "views/node.js",
    "views/overview.js",
    "views/service.js",
    "views/shared.js",
    "views/sources.js",
    "views/timeline.js",
];

pub fn router() -> OpenApiRouter<Arc<Context>> {
    let router = OpenApiRouter::default()
        .routes(routes!(page))
        .route("/ui/", get(page))
        .route("/ui/pulse", get(pulse::pulse))
        .route("/ui/services", get(search::services))
        .route("/ui/detail", get(detail::detail))
        .route("/ui/page.css", get(async || file("text/css; charset=utf-8", include_str!("page.css"))));
    SCRIPTS.iter().fold(router, |router, &(path, text)| {
        router.route(path, get(async move || file("text/javascript; charset=utf-8", text)))
    })
}

/// A page that shows what is wrong, and why each name answers as it does.
#[utoipa::path(get, path = "/ui", tag = "operations", responses((status = 200, description = "HTML", body = String)))]
async fn page() -> impl IntoResponse {
    file("text/html; charset=utf-8", include_str!("page.html"))
}

fn file(content_type: &'static str, text: &'static str) -> impl IntoResponse {
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    (headers, text)
}

//! The page at `/ui`. Its files are built into the binary as they are written.

mod search;

use std::sync::Arc;

use axum::http::header;
use axum::response::IntoResponse;
use axum::routing::get;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::context::Context;

/// Even if some text ever became markup, it could run and load nothing.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; frame-ancestors 'none'";

pub fn router() -> OpenApiRouter<Arc<Context>> {
    let script = |text| get(async move || file("text/javascript; charset=utf-8", text));
    OpenApiRouter::default()
        .routes(routes!(page))
        .route("/ui/", get(page))
        .route("/ui/services", get(search::services))
        .route("/ui/page.css", get(async || file("text/css; charset=utf-8", include_str!("page.css"))))
        .route("/ui/page.js", script(include_str!("page.js")))
        .route("/ui/views.js", script(include_str!("views.js")))
}

/// A page to browse and search the tree, and to watch health change.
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

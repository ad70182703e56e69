//! Requests under `/v1/` that no route takes. None gets 404, which Consul's clients read as "no data".

use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};

use crate::http::failure::Failure;

pub const PREFIX: &str = "/v1/";

/// The routes that end in a name.
const NEED_A_NAME: [&str; 10] = [
    "/v1/health/service/",
    "/v1/health/connect/",
    "/v1/health/ingress/",
    "/v1/health/checks/",
    "/v1/health/node/",
    "/v1/health/state/",
    "/v1/catalog/service/",
    "/v1/catalog/connect/",
    "/v1/catalog/node/",
    "/v1/catalog/node-services/",
];

pub fn refuse(method: &Method, path: &str) -> Response {
    if ![Method::GET, Method::HEAD].contains(method) {
        let message =
            format!("keyway is read-only and does not take {method}; send writes to a Consul agent's own HTTP address");
        return ([(header::ALLOW, "GET,HEAD")], Failure::new(StatusCode::METHOD_NOT_ALLOWED, message)).into_response();
    }
    if NEED_A_NAME.contains(&path) {
        return Failure::bad_request(format_args!("Missing name; add one after {path}")).into_response();
    }
    let message =
        format!("keyway does not answer {path}; ask a Consul agent, or see /openapi.json for the routes that it has");
    Failure::new(StatusCode::NOT_IMPLEMENTED, message).into_response()
}

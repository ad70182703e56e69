//! The HTTP face without sockets, for tests that run on a paused clock.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::http::Request;
use axum::response::Response;
use prometheus_client::registry::Registry;
use tower_service::Service;

use super::{Server, Settings, routes, tree};
use crate::directory::Directory;

pub struct Fixture {
    server: Arc<Server>,
    router: Router,
}

impl Fixture {
    pub fn new(directory: Arc<Directory>) -> Self {
        let settings = Settings::default().check().expect("the default settings are valid");
        let server = Server::new(directory, Arc::default(), Registry::default(), settings);
        Self { router: routes::router(Arc::clone(&server)), server }
    }

    /// Answers as a listener does once it has let the caller in.
    pub async fn get(&self, path_and_query: &str) -> Response {
        let request = Request::get(path_and_query).body(Body::empty()).expect("a valid path");
        match tree::kept(&self.server, request.method(), request.uri()) {
            Some(response) => response,
            None => self.router.clone().call(request).await.unwrap_or_else(|never| match never {}),
        }
    }
}

//! The HTTP face without sockets, for tests that run on a paused clock.

use std::sync::Arc;

use axum::body::Body;
use axum::http::Request;
use axum::response::Response;
use prometheus_client::registry::Registry;
use tokio_util::sync::CancellationToken;

use super::server::{Records, Server};
use super::settings::Settings;
use crate::directory::Directory;
use crate::drains::Drains;
use crate::history::History;

pub struct Fixture(Arc<Server>);

impl Fixture {
    pub fn new(directory: Arc<Directory>) -> Self {
        let settings = Settings::default().check().expect("the default settings are valid");
        let records = Records {
            drains: Drains::new(Arc::clone(&directory), None),
            history: History::new(&directory.catalog, None, Default::default()),
            misses: Arc::default(),
            xds_clients: Arc::default(),
            process: Arc::default(),
        };
        Self(Server::new(directory, records, Registry::default(), settings))
    }

    /// Answers as a listener does once it has let the caller in.
    pub async fn get(&self, path_and_query: &str) -> Response {
        self.get_with(path_and_query, &[]).await
    }

    pub async fn get_with(&self, path_and_query: &str, headers: &[(&str, &str)]) -> Response {
        let request =
            headers.iter().fold(Request::get(path_and_query), |request, (name, value)| request.header(*name, *value));
        let request = request.body(Body::empty()).expect("a valid path");
        self.0.dispatch(request, None, &CancellationToken::new()).await
    }
}

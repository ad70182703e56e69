//! An HTTP client bound to one server. It uses no proxy and trusts no system root.

use std::time::Duration;

use reqwest::Method;
use reqwest::blocking::{Client, ClientBuilder, RequestBuilder};
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::tls::install_provider;

#[derive(Clone)]
pub struct Http {
    base: String,
    client: Client,
    headers: Vec<(String, String)>,
}

impl Http {
    /// `base` is `http://host:port`, `https://host:port` or `unix:///path`.
    pub fn new(base: &str) -> Self {
        Self::with(base, |client| client)
    }

    /// With further client settings, such as `|client| ca.trusted_by(client)`.
    pub fn with(base: &str, adjust: impl FnOnce(ClientBuilder) -> ClientBuilder) -> Self {
        install_provider();
        let builder = Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .redirect(reqwest::redirect::Policy::none())
            // A kept connection would be dead after a test restarts the server.
            .pool_max_idle_per_host(0)
            .timeout(Duration::from_secs(60));
        let (base, builder) = match base.strip_prefix("unix://") {
            Some(path) => ("http://localhost", builder.unix_socket(path)),
            None => (base, builder),
        };
        let client = adjust(builder).build().unwrap();
        Self { base: base.to_owned(), client, headers: Vec::new() }
    }

    /// A copy of this client that sends one more header.
    pub fn header(&self, name: &str, value: &str) -> Self {
        let mut copy = self.clone();
        copy.headers.push((name.to_owned(), value.to_owned()));
        copy
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Response {
        self.try_get(path).unwrap()
    }

    pub fn try_get(&self, path: &str) -> reqwest::Result<Response> {
        Response::fetch(self.request(Method::GET, path))
    }

    /// Whether the server is up and gives 200.
    pub fn is_ok(&self, path: &str) -> bool {
        self.try_get(path).is_ok_and(|response| response.status == 200)
    }

    /// The body of a GET that must give 200.
    #[track_caller]
    pub fn json(&self, path: &str) -> Value {
        self.get(path).ok().json()
    }

    #[track_caller]
    pub fn put(&self, path: &str, body: &Value) -> Response {
        Response::fetch(self.request(Method::PUT, path).json(body)).unwrap()
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Response {
        Response::fetch(self.request(Method::POST, path).json(body)).unwrap()
    }

    #[track_caller]
    pub fn delete(&self, path: &str) -> Response {
        Response::fetch(self.request(Method::DELETE, path)).unwrap()
    }

    /// For anything else, such as a raw body or a streamed response.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.client.request(method, format!("{}{path}", self.base));
        self.headers.iter().fold(request, |request, (name, value)| request.header(name, value))
    }
}

#[derive(Clone, Debug)]
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Response {
    pub fn fetch(request: RequestBuilder) -> reqwest::Result<Self> {
        let response = request.send()?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Ok(Self { status, headers, body: response.text()? })
    }

    /// Asserts a 2xx status.
    #[track_caller]
    pub fn ok(self) -> Self {
        assert!((200..300).contains(&self.status), "status {}: {}", self.status, self.body);
        self
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.body) {
            Ok(value) => value,
            Err(error) => panic!("not JSON ({error}), status {}: {}", self.status, self.body),
        }
    }
}

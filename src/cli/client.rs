//! Asking a running keyway over HTTP.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{anyhow, bail, ensure};
use clap::ValueHint::FilePath;
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url, redirect};
use serde::de::DeserializeOwned;

use super::{Exit, output};
use crate::http::ErrorBody;
use crate::key::{ROOT, encode_segment};
use crate::net::tls::{self, Pem, Trust};
use crate::secret::SecretFile;
use crate::source::Origin;

const DEFAULT_ADDRESS: &str = "127.0.0.1:8680";
pub const MAX_REPLY: usize = 256 << 20;
const KEEPALIVE: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct Connection {
    /// The keyway to ask: host:port, https://host:port or unix:///path [default: 127.0.0.1:8680]
    #[arg(long, value_name = "ADDR", env = "KEYWAY_HTTP", hide_env_values = true)]
    http: Vec<String>,
    /// The file with the token, if keyway asks for one; for a drain, the admin token
    #[arg(long, alias = "admin-token-file", value_name = "FILE", value_hint = FilePath, env = "KEYWAY_TOKEN_FILE", hide_env_values = true)]
    token_file: Option<String>,
    /// The CA to trust for https, in PEM form [default: the system's]
    #[arg(long, value_name = "FILE", value_hint = FilePath, env = "KEYWAY_CA_FILE", hide_env_values = true)]
    ca_file: Option<String>,
    /// How long to wait for an answer
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = humantime::parse_duration)]
    pub timeout: Duration,
    /// Print JSON, as the HTTP API gives it
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub struct Query {
    /// A DNS name (web.service.consul), a key (/_consul/service/web) or just a service (web)
    #[arg(value_name = "NAME_OR_KEY", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    subject: String,
    /// Only instances with this tag; repeatable
    #[arg(long)]
    tag: Vec<String>,
    /// The worst state to include, in place of the policy's
    #[arg(long, value_name = "STATE", value_parser = ["passing", "warning", "any"])]
    health: Option<String>,
    /// Answer as for a client in this zone
    #[arg(long, value_name = "NAME", conflicts_with = "client")]
    zone: Option<String>,
    /// Answer as for a client at this address
    #[arg(long, value_name = "ADDR")]
    client: Option<String>,
    #[command(flatten)]
    pub connection: Connection,
}

pub struct Client {
    inner: reqwest::Client,
    origin: Origin,
    base: Url,
    token: Option<SecretFile>,
    timeout: Duration,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot reach keyway at {origin}: {cause}; check that it runs, and give its HTTP address with --http")]
pub struct Unreachable {
    origin: String,
    cause: String,
}

/// The path for a name or key as people type it. `for_key` or `for_name` is put before it.
pub fn subject_path(subject: &str, for_key: &str, for_name: &str) -> String {
    let subject = subject.trim();
    let path = subject.trim_start_matches('/');
    match path.split_once('/').map_or(path, |(first, _)| first) {
        ROOT => format!("{for_key}/{path}"),
        _ if subject.contains('/') => format!("{for_key}/{ROOT}/{path}"),
        _ if subject.contains('.') => format!("{for_name}/{}", encode_segment(subject)),
        _ => format!("{for_key}/{ROOT}/service/{}", encode_segment(subject)),
    }
}

impl Query {
    /// `for_key` or `for_name` is put before the subject.
    pub fn request(&self, client: &Client, for_key: &str, for_name: &str) -> RequestBuilder {
        let path = subject_path(&self.subject, for_key, for_name);
        let tags = self.tag.iter().map(|tag| ("tag", tag));
        let others = [("health", &self.health), ("zone", &self.zone), ("client", &self.client)];
        let others = others.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
        client.request(&path).query(&tags.chain(others).collect::<Vec<_>>())
    }
}

impl Connection {
    /// Never empty. KEYWAY_HTTP is also the server's list of listeners, which has commas.
    pub fn addresses(&self) -> Vec<&str> {
        let given: Vec<_> =
            self.http.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|one| !one.is_empty()).collect();
        if given.is_empty() { vec![DEFAULT_ADDRESS] } else { given }
    }
}

impl Client {
    /// For the first address.
    pub fn new(connection: &Connection) -> anyhow::Result<Self> {
        Self::at(connection.addresses()[0], connection)
    }

    pub fn at(address: &str, connection: &Connection) -> anyhow::Result<Self> {
        let origin: Origin = address.parse().map_err(|cause| anyhow!("--http: {cause}"))?;
        let given = |path: &Option<String>| path.as_deref().filter(|path| !path.is_empty()).map(PathBuf::from);
        let ca_file = given(&connection.ca_file);
        // Whoever names a CA means TLS, and a token must not go out in the clear.
        let origin = if ca_file.is_some() { origin.secured() } else { origin };

        let builder = reqwest::Client::builder().no_proxy().redirect(redirect::Policy::none()).tcp_keepalive(KEEPALIVE);
        let (builder, base) = match origin.socket_path() {
            Some(path) => (builder.unix_socket(path), Url::parse("http://localhost")?),
            None => (builder, Url::parse(&origin.to_string())?),
        };
        let builder = match (base.scheme(), ca_file) {
            ("http", _) => builder.tls_certs_only([]),
            ("https", file) => {
                let trust =
                    file.map_or(Trust::System, |file| Trust::Only { bundle: Some(Pem::File(file)), folder: None });
                builder.tls_backend_preconfigured(tls::Client { trust, ..Default::default() }.config()?)
            }
            _ => bail!("--http: write host:port, https://host:port or unix:///path"),
        };
        let token = given(&connection.token_file).map(|path| SecretFile::open_rotating(&path)).transpose()?;
        Ok(Self { inner: builder.build()?, origin, base, token, timeout: connection.timeout })
    }

    pub fn request(&self, path: &str) -> RequestBuilder {
        self.request_by(Method::GET, path)
    }

    pub fn request_by(&self, method: Method, path: &str) -> RequestBuilder {
        let mut url = self.base.clone();
        // A URL would take a backslash for a slash.
        url.set_path(&format!("{}{}", self.origin.prefix(), path.replace('\\', "%5C")));
        match &self.token {
            Some(token) => self.inner.request(method, url).bearer_auth(token.current().expose()),
            None => self.inner.request(method, url),
        }
    }

    /// Gives only replies that are about the catalog: 200, 404 and 503.
    pub async fn send(&self, request: RequestBuilder) -> anyhow::Result<Response> {
        let response = self.in_time(request.send()).await?;
        let status = response.status();
        match status {
            StatusCode::OK | StatusCode::NOT_FOUND | StatusCode::SERVICE_UNAVAILABLE => Ok(response),
            StatusCode::UNAUTHORIZED => bail!("keyway wants a valid token: give its file with --token-file"),
            _ => Err(self.refusal(response).await),
        }
    }

    /// A server that is full counts as unreachable: the same request may work later.
    pub async fn refusal(&self, response: Response) -> anyhow::Error {
        let status = response.status();
        let is_full = matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE);
        match self.body(response).await.and_then(|body| Ok(self.parse::<ErrorBody>(&body)?)) {
            Ok(body) if is_full => self.unreachable(body.error).into(),
            Ok(body) => anyhow::anyhow!("keyway answered {status}: {}", body.error),
            Err(error) => error,
        }
    }

    pub async fn body(&self, mut response: Response) -> anyhow::Result<Vec<u8>> {
        let mut body = Vec::new();
        while let Some(chunk) = self.in_time(response.chunk()).await? {
            ensure!(body.len() + chunk.len() <= MAX_REPLY, "the reply is over {} MiB: ask for less", MAX_REPLY >> 20);
            body.extend(chunk);
        }
        Ok(body)
    }

    /// The body as it came, and its meaning.
    pub async fn fetch<T: DeserializeOwned>(&self, request: RequestBuilder) -> anyhow::Result<(Vec<u8>, T)> {
        let response = self.send(request).await?;
        if response.status() != StatusCode::OK {
            return Err(self.refusal(response).await);
        }
        let body = self.body(response).await?;
        let value = self.parse(&body)?;
        Ok((body, value))
    }

    /// The body of a report. Where keyway says that there is none, this prints why and gives the exit code.
    pub async fn report(&self, request: RequestBuilder) -> anyhow::Result<Result<Vec<u8>, Exit>> {
        let response = self.send(request).await?;
        let (status, body) = (response.status(), self.body(response).await?);
        if status == StatusCode::OK {
            return Ok(Ok(body));
        }
        output::note("error", &self.parse::<ErrorBody>(&body)?.error);
        Ok(Err(if status == StatusCode::NOT_FOUND { Exit::Unknown } else { Exit::CannotTell }))
    }

    /// Another program's 404, or a proxy's 503, must not pass for keyway's word.
    pub fn parse<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T, Unreachable> {
        serde_json::from_slice(body).map_err(|_| self.unreachable("what answers there is not keyway"))
    }

    pub fn unreachable(&self, cause: impl std::fmt::Display) -> Unreachable {
        Unreachable { origin: self.origin.to_string(), cause: cause.to_string() }
    }

    pub async fn in_time<T>(&self, step: impl Future<Output = reqwest::Result<T>>) -> Result<T, Unreachable> {
        match tokio::time::timeout(self.timeout, step).await {
            Ok(result) => result.map_err(|error| self.unreachable(anyhow::Error::from(error).root_cause())),
            Err(_) => Err(self.unreachable(format!("no answer within {}", humantime::format_duration(self.timeout)))),
        }
    }
}

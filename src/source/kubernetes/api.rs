//! Requests to the API server, their bounds, and what their failures mean.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::header::{AUTHORIZATION, HeaderValue};
use hyper::{Request, Response, StatusCode};
use kube::Client;
use kube::client::Body;
use kube::core::Status;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::Settings;
use super::access::Access;
use super::connection::Connection;
use crate::secret::SecretFile;
use crate::source::{Fault, FaultKind};

/// For a credential plugin, a reply's head, and a whole page.
pub const PATIENCE: Duration = Duration::from_secs(30);
const MAX_PAGE_SIZE: usize = 128 << 20;
const PROBE_INTERVAL: Duration = Duration::from_secs(3);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const USUAL_PAUSE: Duration = Duration::from_secs(1);
const MAX_EXCERPT: usize = 300;

pub struct Api {
    connection: Connection,
    token: Option<SecretFile>,
    /// `host:port`.
    pub server: String,
}

/// Logging in may run a credential plugin, which cannot be interrupted. One that hangs is waited for
/// again, or each retry would cost a thread.
#[derive(Default)]
pub struct Login(Option<JoinHandle<Result<Api, Fault>>>);

impl Login {
    /// Reads the credentials anew, so that renewed ones take effect.
    pub async fn finish(&mut self, settings: Settings, patience: Duration) -> Result<Api, Fault> {
        let running = self.0.get_or_insert_with(|| tokio::task::spawn_blocking(move || Api::new(&settings)));
        let Ok(finished) = timeout(patience, running).await else {
            return Err(Fault::new("the kubeconfig's credential plugin has not finished; try it by hand"));
        };
        self.0 = None;
        finished.map_err(Fault::new)?
    }
}

impl Api {
    fn new(settings: &Settings) -> Result<Self, Fault> {
        let Access { config, token } = Access::read(settings).map_err(Fault::new)?;
        let authority = config.cluster_url.authority().map_or("", |authority| authority.as_str());
        let server = authority.rsplit('@').next().unwrap_or_default().to_owned();
        let connection = Connection::new(&config).map_err(|error| {
            Fault::new(format!("cannot log in to Kubernetes: {}; check the kubeconfig's user", cause(&*error)))
        })?;
        Ok(Self { connection, token, server })
    }

    /// The body of a successful reply.
    pub async fn open(&self, request: Request<Vec<u8>>) -> Result<Body, Fault> {
        let (head, body) = self.send(&self.connection.client, request, PATIENCE).await?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let status: Option<Status> = self.read(body).await.ok().and_then(|body| serde_json::from_slice(&body).ok());
        let fault = self.refusal(head.status, &status.map(|status| status.message).unwrap_or_default());
        let asked = head.headers.get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
        Err(match (fault.kind(), asked) {
            (FaultKind::Limited, Some(seconds)) => fault.retry_after(Duration::from_secs(seconds)),
            _ => fault,
        })
    }

    pub async fn read(&self, body: Body) -> Result<Bytes, Fault> {
        let read = timeout(PATIENCE, Limited::new(body, MAX_PAGE_SIZE).collect()).await;
        Ok(read.map_err(|_| self.silent(PATIENCE))?.map_err(|error| self.unreachable(&*error))?.to_bytes())
    }

    /// Returns when the server stops answering. A watch is silent whether or not its server lives.
    pub async fn until_silent(&self) -> Fault {
        loop {
            sleep(PROBE_INTERVAL).await;
            let mut request = Request::new(Vec::new());
            *request.uri_mut() = hyper::Uri::from_static("/version");
            match self.send(&self.connection.probe_client, request, PROBE_TIMEOUT).await {
                // A load balancer's word for a server that it cannot reach.
                Ok(reply) if reply.status().is_server_error() => return self.refusal(reply.status(), ""),
                // Reading the body frees the connection for the next probe.
                Ok(reply) => drop(timeout(PROBE_TIMEOUT, self.read(reply.into_body())).await),
                Err(fault) => return fault,
            }
        }
    }

    pub fn refusal(&self, status: StatusCode, message: &str) -> Fault {
        let (kind, remedy) = match status.as_u16() {
            401 => (FaultKind::Denied, "the credentials were rejected; renew the token or certificate"),
            403 => (FaultKind::Denied, "grant list and watch on services and endpointslices, or narrow `namespaces`"),
            404 => (FaultKind::NotFound, "check the address, and that it runs Kubernetes 1.21 or later"),
            429 => (FaultKind::Limited, "it is limiting requests; give keyway a higher priority level if this lasts"),
            _ => (FaultKind::Other, "check its health and its log"),
        };
        let message: String = message.chars().take(MAX_EXCERPT).collect();
        let fault =
            Fault::of(kind, format!("{self} answered {status} {message:?}: {remedy}")).with_status(status.as_u16());
        if kind == FaultKind::Limited { fault.retry_after(USUAL_PAUSE) } else { fault }
    }

    pub fn silent(&self, limit: Duration) -> Fault {
        Fault::of(
            FaultKind::Silent,
            format!("{self} was silent for {} s; check that it is not frozen or cut off", limit.as_secs()),
        )
    }

    async fn send(
        &self,
        client: &Client,
        mut request: Request<Vec<u8>>,
        limit: Duration,
    ) -> Result<Response<Body>, Fault> {
        if let Some(token) = &self.token {
            let mut value =
                HeaderValue::try_from(format!("Bearer {}", token.current().expose())).map_err(Fault::new)?;
            value.set_sensitive(true);
            request.headers_mut().insert(AUTHORIZATION, value);
        }
        let sent = timeout(limit, client.send(request.map(Body::from))).await;
        sent.map_err(|_| self.silent(limit))?.map_err(|error| self.unreachable(&error))
    }

    fn unreachable(&self, error: &(dyn Error + 'static)) -> Fault {
        let remedy = match chain(error).any(|error| error.is::<rustls::Error>()) {
            true => "check the certificate authority and the client certificate",
            false => "check that it is running, and its address",
        };
        Fault::of(FaultKind::Unreachable, format!("cannot reach {self}: {}; {remedy}", cause(error)))
    }
}

/// The error and its causes. An I/O error's `source` would skip the error that it wraps.
fn chain<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| match error.downcast_ref().and_then(std::io::Error::get_ref) {
        Some(wrapped) => Some(wrapped),
        None => error.source(),
    })
}

/// The root cause. A credential plugin's output is left out, since it holds secrets.
fn cause(error: &(dyn Error + 'static)) -> String {
    use kube::client::AuthError::{self, AuthExec, AuthExecParse, AuthExecRun};
    let mut text = String::new();
    for error in chain(error) {
        if let Some(AuthExecRun { .. } | AuthExecParse(_) | AuthExec(_)) = error.downcast_ref::<AuthError>() {
            return "the credential plugin failed".to_owned();
        }
        text = error.to_string();
    }
    text
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the Kubernetes API at {}", self.server)
    }
}

//! The connections to one server, and the watch on whether it is still alive.

use std::error::Error;
use std::fmt;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};
use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::{Client, Url, Version};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{Origin, Reply, Request, Scheme, streams};
use crate::source::{Fault, FaultKind};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// A blocking query is silent whether or not its server lives, so a quiet server is probed.
const PROBE_INTERVAL: Duration = Duration::from_millis(1500);
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
const IDLE_CONNECTIONS: usize = 4;
const KEEPALIVE: Duration = Duration::from_secs(15);

/// One alternative: an address as it was given, and one of the places that it resolves to.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Server {
    pub origin: Origin,
    /// `None` for a unix socket.
    pub address: Option<SocketAddr>,
}

/// What all links of one source have in common.
pub(super) struct Dialler {
    pub product: &'static str,
    pub probe: &'static str,
    pub tls: Option<rustls::ClientConfig>,
    pub server_name: Option<String>,
}

pub(super) struct Link {
    pub server: Server,
    dialler: Arc<Dialler>,
    /// The host in URLs, which is also the name that TLS announces.
    host: String,
    /// How many requests share a connection. Set only for HTTP/2.
    streams: OnceLock<usize>,
    lanes: Mutex<Vec<Arc<Lane>>>,
    was_heard: AtomicBool,
    fault: OnceLock<Fault>,
    abandoned: CancellationToken,
}

/// A pool of HTTP/1.1 connections, or a single HTTP/2 one. Each request in flight holds a reference.
pub(super) struct Lane(Client);

impl Link {
    /// Succeeds once the server has answered a probe.
    pub async fn open(server: Server, dialler: Arc<Dialler>) -> Result<Arc<Self>, Fault> {
        let announced = dialler
            .server_name
            .as_ref()
            .filter(|name| server.origin.scheme() == Scheme::Https && name.parse::<std::net::IpAddr>().is_err());
        let link = Arc::new(Self {
            host: announced.map_or_else(|| server.origin.host().to_owned(), |name| name.to_ascii_lowercase()),
            server,
            dialler,
            streams: OnceLock::new(),
            lanes: Mutex::default(),
            was_heard: AtomicBool::new(false),
            fault: OnceLock::new(),
            abandoned: CancellationToken::new(),
        });
        let reply = link.probe().await?;
        if matches!(reply.status(), 429 | 500..) {
            return Err(timeout(PROBE_TIMEOUT, reply.fault()).await.unwrap_or_else(|_| link.silent(PROBE_TIMEOUT)));
        }
        let is_multiplexed = reply.response.version() == Version::HTTP_2;
        // Reading the body frees the connection for the next request.
        timeout(PROBE_TIMEOUT, reply.bytes()).await.ok();
        if is_multiplexed {
            let limit = timeout(PROBE_TIMEOUT, link.stream_limit()).await.ok().flatten();
            link.streams.get_or_init(|| streams::usable(limit.unwrap_or(streams::ASSUMED_LIMIT)));
        }
        tokio::spawn(monitor(Arc::downgrade(&link)));
        Ok(link)
    }

    pub fn streams_per_connection(&self) -> Option<usize> {
        self.streams.get().copied()
    }

    async fn stream_limit(&self) -> Option<usize> {
        streams::ask_limit(self.server.address?, &self.host, self.dialler.tls.as_ref()?).await
    }

    pub fn is_abandoned(&self) -> bool {
        self.abandoned.is_cancelled()
    }

    /// Fails every request to this server, now and later.
    pub fn abandon(&self, fault: Fault) {
        // Whatever the cause was, it is not about any one of these requests.
        self.fault.get_or_init(|| Fault::of(FaultKind::Unreachable, &fault).retry_after(fault.pause()));
        self.abandoned.cancel();
    }

    pub async fn send(self: &Arc<Self>, request: &Request, mut headers: HeaderMap) -> Result<Reply, Fault> {
        headers.extend(request.headers.iter().cloned());
        let lane = self.lane()?;
        let sending = lane.0.get(self.url(request)?).headers(headers).send();
        let response = self.supervise(request.timeout, sending).await?;
        let (link, timeout, limit) = (Arc::clone(self), request.timeout, request.limit);
        Ok(Reply { response, link, _lane: lane, timeout, limit, received: 0, token: None })
    }

    /// Runs one step of an exchange, unless time runs out or the server is given up first.
    pub async fn supervise<T>(
        &self,
        limit: Duration,
        step: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T, Fault> {
        let result = tokio::select! {
            biased;
            () = self.abandoned.cancelled() => {
                return Err(self.fault.get().cloned().unwrap_or_else(|| self.silent(limit)));
            }
            result = timeout(limit, step) => result.map_err(|_| self.silent(limit))?,
        };
        self.was_heard.store(result.is_ok(), Ordering::Relaxed);
        result.map_err(|error| {
            let fault = self.unreachable(&error);
            if error.is_connect() {
                self.abandon(fault.clone());
            }
            fault
        })
    }

    async fn probe(self: &Arc<Self>) -> Result<Reply, Fault> {
        let request = Request { timeout: PROBE_TIMEOUT, ..Request::get(self.dialler.probe).limit(1 << 20) };
        self.send(&request, HeaderMap::new()).await
    }

    fn url(&self, request: &Request) -> Result<Url, Fault> {
        let origin = &self.server.origin;
        let scheme = if origin.scheme() == Scheme::Https { "https" } else { "http" };
        let url =
            Url::parse(&format!("{scheme}://{}:{}{}{}", self.host, origin.port(), origin.prefix(), request.target));
        // The parser resolves `.` and `..`, which would lead to another endpoint.
        url.ok()
            .filter(|url| url.path().strip_prefix(origin.prefix()) == Some(request.path()))
            .ok_or_else(|| Fault::new(format!("{:?} cannot be asked for over HTTP; use another name", request.path())))
    }

    fn lane(&self) -> Result<Arc<Lane>, Fault> {
        let mut lanes = self.lanes.lock().unwrap_or_else(PoisonError::into_inner);
        let has_room = |lane: &&Arc<Lane>| self.streams.get().is_none_or(|streams| Arc::strong_count(lane) <= *streams);
        if let Some(lane) = lanes.iter().find(has_room) {
            return Ok(Arc::clone(lane));
        }
        let lane = Arc::new(Lane(self.client().map_err(|error| self.unreachable(&error))?));
        lanes.push(Arc::clone(&lane));
        Ok(lane)
    }

    fn client(&self) -> reqwest::Result<Client> {
        let mut builder = Client::builder()
            .user_agent(concat!("keyway/", env!("CARGO_PKG_VERSION")))
            // Either would hand the token to someone else.
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .tcp_keepalive(KEEPALIVE)
            .pool_max_idle_per_host(IDLE_CONNECTIONS);
        builder = match &self.dialler.tls {
            Some(config) => builder.tls_backend_preconfigured(config.clone()),
            None => builder.tls_certs_only([]),
        };
        if self.streams.get().is_some() {
            // Otherwise each of the first requests would open a connection of its own.
            builder = builder.http2_prior_knowledge();
        }
        if let Some(address) = self.server.address {
            builder = builder.resolve(&self.host, address);
        }
        if let Some(path) = self.server.origin.socket_path() {
            builder = builder.unix_socket(path);
        }
        builder.build()
    }

    fn silent(&self, limit: Duration) -> Fault {
        let seconds = limit.as_secs();
        let message = format!("{self} did not answer within {seconds} s; check that it is not frozen or cut off");
        Fault::of(FaultKind::Silent, message)
    }

    /// Names the root cause only: the outer errors add nothing but the URL.
    fn unreachable(&self, error: &reqwest::Error) -> Fault {
        let causes = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        let remedy = if cause.to_ascii_lowercase().contains("certificate") {
            "check tls.ca_file, tls.server_name and the client certificate"
        } else {
            "check that it is running, and the address and its scheme"
        };
        let kind =
            if error.is_connect() || error.is_builder() { FaultKind::Unreachable } else { FaultKind::Interrupted };
        Fault::of(kind, format!("cannot reach {self}: {cause}; {remedy}"))
    }
}

async fn monitor(link: Weak<Link>) {
    loop {
        sleep(PROBE_INTERVAL).await;
        let Some(link) = link.upgrade().filter(|link| !link.is_abandoned()) else { return };
        if link.was_heard.swap(false, Ordering::Relaxed) {
            continue;
        }
        // One probe can time out merely because this process was itself held up.
        let probed = match link.probe().await {
            Err(_) => link.probe().await,
            answered => answered,
        };
        match probed {
            Ok(reply) => drop(reply.bytes().await),
            // A server that answered something else meanwhile is only busy.
            Err(_) if link.was_heard.load(Ordering::Relaxed) => {}
            Err(fault) => link.abandon(fault),
        }
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.dialler.product, self.server)
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { origin, address } = self;
        origin.fmt(f)?;
        address.filter(|_| origin.ip().is_none()).map_or(Ok(()), |address| write!(f, " ({})", address.ip()))
    }
}

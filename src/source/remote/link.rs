//! The connections to one server, and the watch on whether it is still alive.

use std::error::Error;
use std::fmt;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};
use std::time::Duration;

use axum::http;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue, USER_AGENT};
use reqwest::{Client, Method, Response, Url, Version};
use rustls::pki_types::ServerName;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::multiplexed::{self, CONNECT_TIMEOUT, Destination, Failure, KEEPALIVE, Multiplexed};
use super::{Credentials, Origin, Reply, Request, Scheme, streams};
use crate::source::{Fault, FaultKind};

/// A blocking query is silent whether or not its server lives, so a quiet server is probed.
const PROBE_INTERVAL: Duration = Duration::from_millis(1500);
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
const IDLE_CONNECTIONS: usize = 4;
const AGENT: &str = concat!("keyway/", env!("CARGO_PKG_VERSION"));
/// Of a request that an HTTP/2 server turns away unread.
const MOST_TRIES: u8 = 3;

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
    /// With how many requests share a connection. Set only for HTTP/2.
    multiplexing: OnceLock<(Arc<Destination>, usize)>,
    lanes: Mutex<Vec<Arc<Lane>>>,
    was_heard: AtomicBool,
    fault: OnceLock<Fault>,
    abandoned: CancellationToken,
}

/// Each request in flight holds a reference.
pub(super) enum Lane {
    /// Of HTTP/1.1 connections. It also finds out whether the server speaks HTTP/2.
    Pool(Client),
    Multiplexed(Multiplexed),
}

/// An error of either kind of lane.
pub(super) trait Broken: Error + 'static {
    /// No connection could be made, so other requests will fail too.
    fn is_connect(&self) -> bool;
}

impl Broken for reqwest::Error {
    fn is_connect(&self) -> bool {
        self.is_connect() || self.is_builder()
    }
}

impl Broken for Failure {
    fn is_connect(&self) -> bool {
        matches!(self, Self::Connecting(_))
    }
}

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
            multiplexing: OnceLock::new(),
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
        if let Some(destination) = link.destination().filter(|_| is_multiplexed) {
            let limit = timeout(PROBE_TIMEOUT, streams::ask_limit(&destination)).await.ok().flatten();
            link.multiplexing
                .get_or_init(|| (Arc::new(destination), streams::usable(limit.unwrap_or(streams::ASSUMED_LIMIT))));
            link.lanes.lock().unwrap_or_else(PoisonError::into_inner).clear();
        }
        tokio::spawn(monitor(Arc::downgrade(&link)));
        Ok(link)
    }

    pub fn streams_per_connection(&self) -> Option<usize> {
        self.multiplexing.get().map(|(_, streams)| *streams)
    }

    /// `None` without TLS.
    fn destination(&self) -> Option<Destination> {
        Some(Destination {
            address: self.server.address?,
            name: ServerName::try_from(self.host.trim_matches(['[', ']']).to_owned()).ok()?,
            tls: Arc::new(self.dialler.tls.clone()?),
            abandoned: self.abandoned.clone(),
        })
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

    pub async fn send(self: &Arc<Self>, request: &Request, credentials: Option<&Credentials>) -> Result<Reply, Fault> {
        let lane = self.lane()?;
        let response = match &*lane {
            Lane::Multiplexed(connection) => self.send_multiplexed(connection, request, credentials).await?,
            // Boxed, so that the thousands of watches over HTTP/2 have no room for it.
            Lane::Pool(client) => Box::pin(self.send_pooled(client, request, credentials)).await?,
        };
        let (link, timeout, limit) = (Arc::clone(self), request.timeout, request.limit);
        Ok(Reply { response, link, _lane: lane, timeout, limit, received: 0, token: None })
    }

    async fn send_pooled(
        &self,
        client: &Client,
        request: &Request,
        credentials: Option<&Credentials>,
    ) -> Result<Response, Fault> {
        let sending = client.request(method(request), self.url(request)?).headers(self.headers(request, credentials)?);
        let sending = request.body.iter().cloned().fold(sending, reqwest::RequestBuilder::body);
        self.judge_reply(request, self.within(request.timeout, sending.send()).await?)
    }

    async fn send_multiplexed(
        &self,
        connection: &Multiplexed,
        request: &Request,
        credentials: Option<&Credentials>,
    ) -> Result<Response, Fault> {
        let mut tries = 0;
        loop {
            tries += 1;
            let sent = Instant::now();
            // Boxed, so that a watch that is waiting has no room for connecting.
            let starting = Box::pin(connection.start(self.head(request, credentials)?, request.body.clone()));
            let exchange = async move {
                let waiting = starting.await?;
                waiting.await.map_err(Failure::Exchanging)
            };
            match self.within(request.timeout, exchange).await? {
                Err(failure) if failure.may_be_sent_again(sent.elapsed()) && tries < MOST_TRIES => {}
                result => return self.judge_reply(request, result).map(multiplexed::into_response),
            }
        }
    }

    fn head(&self, request: &Request, credentials: Option<&Credentials>) -> Result<http::Request<()>, Fault> {
        let mut head = http::Request::new(());
        *head.method_mut() = method(request);
        *head.uri_mut() = self.url(request)?.as_str().parse().map_err(|_| cannot_be_asked_for(request))?;
        *head.headers_mut() = self.headers(request, credentials)?;
        Ok(head)
    }

    fn headers(&self, request: &Request, credentials: Option<&Credentials>) -> Result<HeaderMap, Fault> {
        let own = credentials.map(|credentials| credentials.headers(&request.sender, &self.server.origin));
        let mut headers = own.transpose()?.unwrap_or_default();
        headers.insert(USER_AGENT, HeaderValue::from_static(AGENT));
        headers.insert(ACCEPT, HeaderValue::from_static("*/*"));
        headers.extend(request.headers.iter().cloned());
        if request.body.is_some() {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        }
        Ok(headers)
    }

    /// Runs one step of an exchange, unless time runs out or the server is given up first.
    pub async fn supervise<T>(
        &self,
        limit: Duration,
        step: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T, Fault> {
        self.judge(self.within(limit, step).await?)
    }

    async fn within<T>(&self, limit: Duration, step: impl Future<Output = T>) -> Result<T, Fault> {
        tokio::select! {
            biased;
            () = self.abandoned.cancelled() => Err(self.fault.get().cloned().unwrap_or_else(|| self.silent(limit))),
            result = timeout(limit, step) => result.map_err(|_| self.silent(limit)),
        }
    }

    fn judge_reply<T>(&self, request: &Request, result: Result<T, impl Broken>) -> Result<T, Fault> {
        match result {
            Err(error) if request.is_extra => Err(self.unreachable(&error)),
            result => self.judge(result),
        }
    }

    fn judge<T>(&self, result: Result<T, impl Broken>) -> Result<T, Fault> {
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
        self.send(&request, None).await
    }

    fn url(&self, request: &Request) -> Result<Url, Fault> {
        let origin = &self.server.origin;
        let scheme = if origin.scheme() == Scheme::Https { "https" } else { "http" };
        let url =
            Url::parse(&format!("{scheme}://{}:{}{}{}", self.host, origin.port(), origin.prefix(), request.target));
        // The parser resolves `.` and `..`, which would lead to another endpoint.
        url.ok()
            .filter(|url| url.path().strip_prefix(origin.prefix()) == Some(request.path()))
            .ok_or_else(|| cannot_be_asked_for(request))
    }

    fn lane(&self) -> Result<Arc<Lane>, Fault> {
        let mut lanes = self.lanes.lock().unwrap_or_else(PoisonError::into_inner);
        let streams = self.streams_per_connection();
        let has_room = |lane: &&Arc<Lane>| streams.is_none_or(|streams| Arc::strong_count(lane) <= streams);
        if let Some(lane) = lanes.iter().find(has_room) {
            return Ok(Arc::clone(lane));
        }
        let lane = Arc::new(match self.multiplexing.get() {
            Some((to, _)) => Lane::Multiplexed(Multiplexed::new(Arc::clone(to))),
            None => Lane::Pool(self.client().map_err(|error| self.unreachable(&error))?),
        });
        lanes.push(Arc::clone(&lane));
        Ok(lane)
    }

    fn client(&self) -> reqwest::Result<Client> {
        let mut builder = Client::builder()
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
    fn unreachable(&self, error: &impl Broken) -> Fault {
        let causes = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        let remedy = if cause.to_ascii_lowercase().contains("certificate") {
            "check tls.ca_file, tls.server_name and the client certificate"
        } else {
            "check that it is running, and the address and its scheme"
        };
        let kind = if error.is_connect() { FaultKind::Unreachable } else { FaultKind::Interrupted };
        Fault::of(kind, format!("cannot reach {self}: {cause}; {remedy}"))
    }
}

fn method(request: &Request) -> Method {
    if request.body.is_some() { Method::POST } else { Method::GET }
}

fn cannot_be_asked_for(request: &Request) -> Fault {
    Fault::new(format!("{:?} cannot be asked for over HTTP; use another name", request.path()))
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

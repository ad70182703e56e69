//! One of a feed's alternative addresses, and how to open it.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use tokio::net::{TcpStream, UnixStream};
use tokio::time::timeout;

use super::Settings;
use super::held::Held;
use super::lines::{Input, Lines};
use crate::feed::{OFFER_HEADER, Offer, PACKED, Subset};
use crate::source::remote::{Origin, Remote, Reply, Request, Scheme, Target};
use crate::source::{Fault, FaultKind, Resolver};

const USUAL_PATH: &str = "/feed";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Endpoint {
    pub origin: Origin,
    /// `None` for a bare stream.
    pub http: Option<Http>,
    resolver: Arc<dyn Resolver>,
    pub heartbeat_timeout: Duration,
}

pub struct Http {
    pub remote: Remote,
    pub path: String,
}

impl Endpoint {
    pub fn new(origin: &Origin, settings: &Settings, resolver: &Arc<dyn Resolver>) -> anyhow::Result<Self> {
        let is_http = match origin.scheme() {
            Scheme::Http | Scheme::Https => true,
            Scheme::Unix => settings.http_over_unix,
            Scheme::Tcp => false,
        };
        let http = is_http.then(|| Http::new(origin, settings, Arc::clone(resolver))).transpose()?;
        let (origin, resolver) = (origin.clone(), Arc::clone(resolver));
        Ok(Self { origin, http, resolver, heartbeat_timeout: settings.heartbeat_timeout })
    }

    pub async fn open(&self, subset: &Subset, held: &Arc<Held>) -> Result<Lines, Fault> {
        let input = match (&self.http, self.origin.socket_path()) {
            (Some(http), _) => {
                let offer = held.offer().await;
                let reply = match self.request(http, subset, offer.as_ref()).await {
                    Err(fault) if offer.is_some() && may_be_for_its_size(&fault) => {
                        self.request(http, subset, None).await
                    }
                    reply => reply,
                };
                Input::of(reply?)
            }
            (None, Some(path)) => Input::Bare(Box::new(self.connect(UnixStream::connect(path)).await?)),
            (None, None) => Input::Bare(Box::new(self.connect_tcp().await?)),
        };
        Ok(Lines::new(input, self.to_string(), self.heartbeat_timeout))
    }

    async fn request(&self, http: &Http, subset: &Subset, offer: Option<&Offer>) -> Result<Reply, Fault> {
        let request = Request::get(&http.path).silent_for(self.heartbeat_timeout).limit(u64::MAX);
        let request = subset.parameters().fold(request, |request, one| request.query(Subset::PARAMETER, one));
        // These are headers, since an older gateway refuses a parameter that it does not know.
        let mut request = request.header("accept-encoding", PACKED);
        if let Some(offer) = offer {
            request = request.header(OFFER_HEADER, &offer.header());
        }
        let reply = async { http.remote.send(&request).await?.success().await };
        let reply = timeout(self.heartbeat_timeout.max(RESOLVE_TIMEOUT), reply).await;
        reply.map_err(|_| self.unreachable("it did not answer in time"))?
    }

    /// Set if the address has the form of a keyway's, which serves more than its feed.
    pub fn gateway(&self) -> Option<&Remote> {
        self.http.as_ref().filter(|http| http.path == USUAL_PATH).map(|http| &http.remote)
    }

    /// Its host name may stand for several servers, of which the next attempt should try another.
    pub fn leave(&self, fault: &Fault) {
        if let Some(http) = &self.http {
            http.remote.try_another(fault);
        }
    }

    async fn connect_tcp(&self) -> Result<TcpStream, Fault> {
        let addresses = timeout(RESOLVE_TIMEOUT, self.origin.resolve(&*self.resolver)).await;
        let mut addresses: Vec<SocketAddr> = addresses.map_err(|_| self.unreachable("resolving it timed out"))??;
        // Or a first server that accepts and then says nothing would hide the others for good.
        fastrand::shuffle(&mut addresses);
        let mut connected = Err(self.unreachable("it has no address"));
        for address in addresses {
            if connected.is_err() {
                connected = self.connect(TcpStream::connect(address)).await;
            }
        }
        connected
    }

    async fn connect<T>(&self, connecting: impl Future<Output = std::io::Result<T>>) -> Result<T, Fault> {
        let connected = timeout(CONNECT_TIMEOUT, connecting).await;
        connected.map_err(|_| self.unreachable("connecting timed out"))?.map_err(|error| self.unreachable(error))
    }

    fn unreachable(&self, cause: impl fmt::Display) -> Fault {
        Fault::new(format!("cannot reach {self}: {cause}; check that it is running, and the address and its scheme"))
    }
}

/// Whether a proxy may have refused the request for the length of its headers. Some only hang up.
fn may_be_for_its_size(fault: &Fault) -> bool {
    fault.kind() == FaultKind::Interrupted || fault.status().is_some_and(|status| !matches!(status, 401 | 429 | 503))
}

impl Http {
    fn new(origin: &Origin, settings: &Settings, resolver: Arc<dyn Resolver>) -> anyhow::Result<Self> {
        // What stands before /feed is a proxy's prefix, which the probe needs too.
        let path = match origin.prefix() {
            path if path.is_empty() || path.ends_with(USUAL_PATH) => USUAL_PATH,
            path => path,
        };
        let credentials = settings.remote.keyway_credentials()?;
        ensure!(
            credentials.basic_auth.is_none() || credentials.token.current().is_none(),
            "a feed's token and its basic_auth go in the same header; keep one of them"
        );
        let target = Target {
            product: "the feed",
            addresses: vec![origin.clone().without_suffix(path)],
            tls: settings.remote.tls.clone(),
            credentials,
            probe: "/healthz",
        };
        Ok(Self { remote: Remote::new(target, resolver)?, path: path.to_owned() })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the feed at {}", self.origin)
    }
}

//! Chooses a server among a source's alternatives, and sends requests to it.

use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{bail, ensure};
use arc_swap::{ArcSwap, ArcSwapOption};
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::credentials::Sender;
use super::link::{Dialler, Link, Server};
use super::{Credentials, Origin, Reply, Request, Scheme, Tls};
use crate::catalog::{Sink, Update};
use crate::source::{Fault, Resolver};

/// How long one alternative has to itself before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(500);
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_LEARNED: usize = 16;

pub struct Target {
    /// What messages call it: "Consul".
    pub product: &'static str,
    /// Alternatives, in order of preference.
    pub addresses: Vec<Origin>,
    pub tls: Tls,
    pub credentials: Credentials,
    /// A cheap path that needs no credentials. Any reply shows that the server is not frozen, and
    /// a server is chosen only if the reply is neither 429 nor 5xx.
    pub probe: &'static str,
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Remote(Arc<Shared>);

struct Shared {
    addresses: Vec<Origin>,
    learned: ArcSwap<Vec<IpAddr>>,
    credentials: Credentials,
    dialler: Arc<Dialler>,
    resolver: Arc<dyn Resolver>,
    link: ArcSwapOption<Link>,
    generation: AtomicU64,
    /// Is told of each server that is chosen.
    sink: OnceLock<Sink>,
    /// Held during a search for a server, so that all who wait share its result.
    search: Mutex<Search>,
}

#[derive(Default)]
struct Search {
    failure: Option<(Instant, Fault)>,
    alternatives: usize,
}

impl Remote {
    /// Reads the TLS files if an address needs them, but contacts nothing.
    pub fn new(target: Target, resolver: Arc<dyn Resolver>) -> anyhow::Result<Self> {
        let Target { product, addresses, tls, credentials, probe } = target;
        ensure!(!addresses.is_empty(), "{product} has no address; add one to addresses");
        if let Some(origin) = addresses.iter().find(|origin| origin.scheme() == Scheme::Tcp) {
            bail!("{product} cannot be read from {origin}; write http:// or https:// in place of tcp://");
        }
        let needs_tls = addresses.iter().any(|origin| origin.scheme() == Scheme::Https);
        let config = needs_tls.then(|| tls.client_config()).transpose()?;
        Ok(Self(Arc::new(Shared {
            addresses,
            learned: ArcSwap::default(),
            credentials,
            dialler: Arc::new(Dialler { product, probe, tls: config, server_name: tls.server_name }),
            resolver,
            link: ArcSwapOption::empty(),
            generation: AtomicU64::new(0),
            sink: OnceLock::new(),
            search: Mutex::default(),
        })))
    }

    /// Has `/status` show the server in use as this source's address.
    pub fn reporting_to(self, sink: &Sink) -> Self {
        self.0.sink.get_or_init(|| sink.clone());
        self
    }

    /// Any status is a reply; see [`Reply::success`]. Nothing is retried.
    pub async fn send(&self, request: &Request) -> Result<Reply, Fault> {
        let link = self.link().await?;
        let token = match &request.sender {
            Sender::Source | Sender::Relay(_) => self.token(),
            Sender::Caller(token) => token.clone(),
        };
        Ok(Reply { token, ..link.send(request, Some(&self.0.credentials)).await? })
    }

    /// The source's own token, as its file now has it.
    pub fn token(&self) -> Option<crate::secret::Secret> {
        self.0.credentials.token.current()
    }

    /// Whether the server in use speaks HTTP/2, so that a watch does not cost a connection.
    pub fn is_multiplexed(&self) -> bool {
        self.streams_per_connection().is_some()
    }

    /// `None` unless the server in use speaks HTTP/2.
    pub fn streams_per_connection(&self) -> Option<usize> {
        self.0.link.load().as_ref()?.streams_per_connection()
    }

    /// Changes whenever a server is chosen anew.
    pub fn generation(&self) -> u64 {
        self.0.generation.load(Ordering::Relaxed)
    }

    /// Leaves a server that is alive but of no use, if there is another to try. Requests in flight
    /// then fail with `fault`.
    pub fn try_another(&self, fault: &Fault) {
        let has_another = self.0.search.try_lock().is_ok_and(|search| search.alternatives > 1);
        if let Some(link) = &*self.0.link.load()
            && (has_another || self.0.learned.load().len() > 1)
        {
            link.abandon(fault.clone());
        }
    }

    /// Sets further servers, which are reached like the first address that is not a unix socket.
    pub fn learn(&self, mut servers: Vec<IpAddr>) {
        servers.truncate(MAX_LEARNED);
        self.0.learned.store(Arc::new(servers));
    }

    async fn link(&self) -> Result<Arc<Link>, Fault> {
        match self.usable_link() {
            Some(link) => Ok(link),
            // Boxed, or every one of thousands of watches would have room for a search.
            None => Box::pin(self.search()).await,
        }
    }

    fn usable_link(&self) -> Option<Arc<Link>> {
        self.0.link.load_full().filter(|link| !link.is_abandoned())
    }

    async fn search(&self) -> Result<Arc<Link>, Fault> {
        let asked = Instant::now();
        let mut search = self.0.search.lock().await;
        if let Some(link) = self.usable_link() {
            return Ok(link);
        }
        if let Some((_, fault)) = search.failure.as_ref().filter(|(at, _)| *at > asked) {
            return Err(fault.clone());
        }
        let (servers, unresolved) = self.servers().await;
        search.alternatives = servers.len();
        let found = self.first_to_answer(servers, unresolved).await;
        match &found {
            Ok(link) => {
                tracing::debug!("connected to {link}");
                self.0.generation.fetch_add(1, Ordering::Relaxed);
                self.0.link.store(Some(Arc::clone(link)));
                if let Some(sink) = self.0.sink.get() {
                    sink.send([Update::Address(link.server.to_string())]).await;
                }
            }
            Err(fault) => search.failure = Some((Instant::now(), fault.clone())),
        }
        found
    }

    /// In the order to try them: the one that was given up last comes last.
    async fn servers(&self) -> (Vec<Server>, Option<Fault>) {
        let resolved = join_all(self.0.addresses.iter().map(|origin| self.resolve(origin))).await;
        let unresolved = resolved.iter().find_map(|result| result.as_ref().err().cloned());
        let mut servers: Vec<Server> = resolved.into_iter().flatten().flatten().collect();
        if let Some(model) = self.0.addresses.iter().find(|origin| origin.socket_path().is_none()) {
            for ip in self.0.learned.load().iter() {
                let address = Some(SocketAddr::new(*ip, model.port()));
                if servers.iter().all(|server| server.address != address) {
                    servers.push(Server { origin: model.moved_to(*ip), address });
                }
            }
        }
        if let Some(last) = &*self.0.link.load()
            && let Some(position) = servers.iter().position(|server| *server == last.server)
        {
            servers.rotate_left(position + 1);
        }
        (servers, unresolved)
    }

    async fn resolve(&self, origin: &Origin) -> Result<Vec<Server>, Fault> {
        let server = |address| Server { origin: origin.clone(), address };
        if origin.socket_path().is_some() {
            return Ok(vec![server(None)]);
        }
        let addresses = timeout(RESOLVE_TIMEOUT, origin.resolve(&*self.0.resolver)).await.map_err(|_| {
            Fault::new(format!("resolving {} timed out; check the resolvers, or give an IP address", origin.host()))
        })??;
        Ok(addresses.into_iter().map(Some).map(server).collect())
    }

    async fn first_to_answer(&self, servers: Vec<Server>, mut fault: Option<Fault>) -> Result<Arc<Link>, Fault> {
        let mut waiting = servers.into_iter().enumerate();
        let mut trying = FuturesUnordered::new();
        let mut blamed = usize::MAX;
        loop {
            if let Some((rank, server)) = waiting.next() {
                trying.push(async move { (rank, Link::open(server, Arc::clone(&self.0.dialler)).await) });
            }
            tokio::select! {
                tried = trying.next() => match tried {
                    Some((_, Ok(link))) => return Ok(link),
                    // Blaming the same one each time keeps the log quiet during an outage.
                    Some((rank, Err(cause))) if rank < blamed => (blamed, fault) = (rank, Some(cause)),
                    Some(_) => {}
                    None => return Err(fault.unwrap_or_else(|| Fault::new("no address is left to try"))),
                },
                () = sleep(HEAD_START), if waiting.len() > 0 => {}
            }
        }
    }
}

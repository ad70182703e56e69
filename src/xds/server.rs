//! From a socket to a stream: who is let in, HTTP/2, and the gRPC service.

use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use arc_swap::ArcSwap;
use envoy_types::pb::envoy::service::discovery::v3::aggregated_discovery_service_server::{
    AggregatedDiscoveryService, AggregatedDiscoveryServiceServer,
};
use envoy_types::pb::envoy::service::discovery::v3::{
    DeltaDiscoveryRequest, DeltaDiscoveryResponse, DiscoveryRequest, DiscoveryResponse,
};
use futures_util::stream::BoxStream;
use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::{Request, Response, Status, Streaming};

use super::clients::Clients;
use super::settings::Checked;
use super::stream::{Caller, Session, Variant};
use super::topics::Topics;
use crate::directory::Directory;
use crate::net::shares::Shares;
use crate::net::tls::handshake;
use crate::net::{Connections, Ticket, accept};
use crate::source::Resolver;

/// Pings find the clients whose host has gone, since nothing else is sent while nothing changes.
const PING_INTERVAL: Duration = Duration::from_mins(1);
/// How long a client that has stopped reading may hold up a shutdown.
const DRAIN: Duration = Duration::from_secs(1);
/// gRPC opens a stream for each name that a program dials, and may put them all on one connection.
const STREAMS_PER_CONNECTION: u32 = 256;
const LARGEST_REQUEST: usize = 4 << 20;

pub struct Server {
    topics: Arc<Topics>,
    clients: Arc<Clients>,
    settings: Arc<ArcSwap<Checked>>,
    streams: ArcSwap<Shares<IpAddr>>,
    connections: Arc<Connections>,
}

#[derive(Clone)]
struct Connection {
    server: Arc<Server>,
    address: IpAddr,
    ticket: Arc<Ticket>,
    stop: CancellationToken,
}

type Responses<T> = BoxStream<'static, Result<T, Status>>;

impl Server {
    pub fn new(
        directory: Arc<Directory>,
        resolver: Arc<dyn Resolver>,
        clients: Arc<Clients>,
        settings: Checked,
    ) -> Arc<Self> {
        Arc::new(Self {
            topics: Topics::new(directory, resolver, Arc::clone(&clients)),
            clients,
            streams: ArcSwap::from_pointee(Shares::new(settings.plain.max_streams.get())),
            settings: Arc::new(ArcSwap::from_pointee(settings)),
            connections: Arc::default(),
        })
    }

    /// Called on every reload. Open connections keep their certificate.
    pub fn configure(&self, settings: Checked) {
        if settings.plain.max_streams != self.settings.load().plain.max_streams {
            self.streams.store(Arc::new(Shares::new(settings.plain.max_streams.get())));
        }
        self.settings.store(Arc::new(settings));
    }

    /// Once `stop` fires: stops accepting, and ends the streams.
    pub async fn serve(self: Arc<Self>, listener: TcpListener, stop: CancellationToken) {
        let open = TaskTracker::new();
        while let Some((socket, peer)) = stop.run_until_cancelled(accept(|| listener.accept())).await {
            let (address, settings) = (peer.ip().to_canonical(), self.settings.load());
            // The allow-list comes first, so that a stranger cannot push out a client's connection.
            let is_allowed = settings.plain.allow.allows(address);
            match is_allowed.then(|| self.connections.admit(settings.plain.max_streams.get())).flatten() {
                Some(ticket) => {
                    let (server, ticket) = (Arc::clone(&self), Arc::new(ticket));
                    open.spawn(Connection { server, address, ticket, stop: stop.child_token() }.run(socket));
                }
                None => {
                    self.clients.refusals.fetch_add(1, Relaxed);
                    let key = if is_allowed { "xds.max_streams" } else { "xds.allow" };
                    tracing::debug!(client = %address, "refused an xDS connection because of {key}");
                }
            }
        }
        open.close();
        open.wait().await;
    }
}

impl Connection {
    async fn run(self, socket: TcpStream) {
        // This fails only on a connection that is already gone.
        socket.set_nodelay(true).ok();
        let tls = self.server.settings.load().tls.clone();
        let conversation = async {
            let Some(tls) = tls else { return self.converse(socket).await };
            if let Some(socket) = handshake(tls, socket, &self.stop).await {
                Box::pin(self.converse(socket)).await;
            }
        };
        tokio::select! {
            () = conversation => {}
            () = self.ticket.evicted() => {}
        }
    }

    async fn converse(&self, socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let service = AggregatedDiscoveryServiceServer::new(self.clone()).max_decoding_message_size(LARGEST_REQUEST);
        let mut connection = pin!(
            http2::Builder::new(TokioExecutor::new())
                .timer(TokioTimer::new())
                .keep_alive_interval(PING_INTERVAL)
                .max_concurrent_streams(STREAMS_PER_CONNECTION)
                .serve_connection(TokioIo::new(socket), TowerToHyperService::new(service))
        );
        match self.stop.run_until_cancelled(connection.as_mut()).await {
            Some(Ok(())) => {}
            Some(Err(error)) => tracing::debug!(%error, client = %self.address, "an xDS connection ended"),
            None => {
                connection.as_mut().graceful_shutdown();
                timeout(DRAIN, connection).await.ok();
            }
        }
    }

    fn open<V: Variant>(&self, request: Request<Streaming<V>>) -> Result<Response<Responses<V::Response>>, Status> {
        let Self { server, address, ticket, stop } = self;
        let caller = Caller::of(*address, request.metadata(), Arc::clone(&server.settings));
        let no_room = || Status::resource_exhausted("this address has its share of streams; raise xds.max_streams");
        let permit = caller.check().and_then(|()| server.streams.load().take(*address).ok_or_else(no_room));
        let permit = permit.inspect_err(|_| {
            server.clients.refusals.fetch_add(1, Relaxed);
        })?;
        let session = Session::new(caller, Arc::clone(&server.topics), V::IS_INCREMENTAL);
        Ok(Response::new(session.run(request.into_inner(), stop.clone(), (permit, ticket.busy()))))
    }
}

#[tonic::async_trait]
impl AggregatedDiscoveryService for Connection {
    type StreamAggregatedResourcesStream = Responses<DiscoveryResponse>;
    type DeltaAggregatedResourcesStream = Responses<DeltaDiscoveryResponse>;

    async fn stream_aggregated_resources(
        &self,
        request: Request<Streaming<DiscoveryRequest>>,
    ) -> Result<Response<Responses<DiscoveryResponse>>, Status> {
        self.open(request)
    }

    async fn delta_aggregated_resources(
        &self,
        request: Request<Streaming<DeltaDiscoveryRequest>>,
    ) -> Result<Response<Responses<DeltaDiscoveryResponse>>, Status> {
        self.open(request)
    }
}

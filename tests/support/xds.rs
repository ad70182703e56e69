//! An xDS client that shows each message, for what Envoy and gRPC cannot be made to do.

use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};

use envoy_types::pb::envoy::config::core::v3::socket_address::PortSpecifier;
use envoy_types::pb::envoy::config::core::v3::{Address, Locality, Node, address};
use envoy_types::pb::envoy::config::endpoint::v3::lb_endpoint::HostIdentifier;
use envoy_types::pb::envoy::config::endpoint::v3::{ClusterLoadAssignment, LbEndpoint};
use envoy_types::pb::envoy::service::discovery::v3::aggregated_discovery_service_client::AggregatedDiscoveryServiceClient;
pub use envoy_types::pb::envoy::service::discovery::v3::{
    DeltaDiscoveryRequest, DeltaDiscoveryResponse, DiscoveryRequest, DiscoveryResponse,
};
use envoy_types::pb::google::protobuf::Any;
use hyper_util::rt::TokioIo;
use prost::Message;
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status, Streaming};

use super::wait::DEADLINE;

pub const CLUSTER: &str = "type.googleapis.com/envoy.config.cluster.v3.Cluster";
pub const ENDPOINTS: &str = "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment";
pub const LISTENER: &str = "type.googleapis.com/envoy.config.listener.v3.Listener";
pub const ROUTE: &str = "type.googleapis.com/envoy.config.route.v3.RouteConfiguration";

/// Connections make progress only while some thread waits in it.
pub static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap());

/// Each stream that it opens has a connection of its own.
#[derive(Clone)]
pub struct Client {
    pub server: SocketAddr,
    pub token: Option<&'static str>,
    pub tls: Option<Arc<rustls::ClientConfig>>,
}

pub struct Stream<Sent, Received> {
    requests: mpsc::UnboundedSender<Sent>,
    pub responses: Streaming<Received>,
}

/// A state-of-the-world stream for one name's endpoints.
pub struct Following {
    name: String,
    pub stream: Stream<DiscoveryRequest, DiscoveryResponse>,
}

impl Client {
    pub fn to(server: SocketAddr) -> Self {
        Self { server, token: None, tls: None }
    }

    pub fn state_of_the_world(&self) -> Result<Stream<DiscoveryRequest, DiscoveryResponse>, Status> {
        let (requests, opening) = self.opening();
        let opened = wait(async { self.connect().await?.stream_aggregated_resources(opening).await });
        Ok(Stream { requests, responses: opened?.into_inner() })
    }

    pub fn incremental(&self) -> Result<Stream<DeltaDiscoveryRequest, DeltaDiscoveryResponse>, Status> {
        let (requests, opening) = self.opening();
        let opened = wait(async { self.connect().await?.delta_aggregated_resources(opening).await });
        Ok(Stream { requests, responses: opened?.into_inner() })
    }

    pub fn following(&self, name: &str) -> Following {
        let stream = self.state_of_the_world().unwrap();
        stream.send(asking(ENDPOINTS, &[name]));
        Following { name: name.to_owned(), stream }
    }

    fn opening<T: Send>(&self) -> (mpsc::UnboundedSender<T>, Request<impl futures_util::Stream<Item = T> + use<T>>) {
        let (requests, mut queue) = mpsc::unbounded_channel();
        let mut opening = Request::new(futures_util::stream::poll_fn(move |context| queue.poll_recv(context)));
        if let Some(token) = self.token {
            opening.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
        }
        (requests, opening)
    }

    async fn connect(&self) -> Result<AggregatedDiscoveryServiceClient<Channel>, Status> {
        let (server, endpoint) = (self.server, Endpoint::from_shared(format!("http://{}", self.server)).unwrap());
        let channel = match self.tls.clone() {
            None => endpoint.connect().await,
            Some(config) => {
                let connector = tokio_rustls::TlsConnector::from(config);
                let connect = move |_| {
                    let connector = connector.clone();
                    async move {
                        let socket = TcpStream::connect(server).await?;
                        connector.connect(server.ip().into(), socket).await.map(TokioIo::new)
                    }
                };
                endpoint.connect_with_connector(tower::service_fn(connect)).await
            }
        };
        channel.map(AggregatedDiscoveryServiceClient::new).map_err(|error| Status::unavailable(error.to_string()))
    }
}

impl<Sent, Received> Stream<Sent, Received> {
    pub fn send(&self, request: Sent) {
        assert!(self.requests.send(request).is_ok(), "the stream has ended");
    }

    #[track_caller]
    pub fn receive(&mut self) -> Received {
        wait(self.responses.message()).unwrap().expect("the stream has ended")
    }

    /// Why the stream ends, which must be the next thing that happens.
    #[track_caller]
    pub fn refusal(&mut self) -> Status {
        wait(self.responses.message()).err().expect("the stream went on")
    }
}

impl Following {
    /// Acknowledges the next update, and gives its endpoints.
    pub async fn next(&mut self) -> Vec<String> {
        let update = self.stream.responses.message().await.unwrap().expect("the stream has ended");
        self.stream.send(DiscoveryRequest { response_nonce: update.nonce, ..asking(ENDPOINTS, &[&self.name]) });
        addresses(&update.resources[0])
    }

    #[track_caller]
    pub fn wait_for_endpoints(&mut self, expected: &[&str]) {
        wait(async { while self.next().await != expected {} });
    }
}

#[track_caller]
pub fn wait<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(async { tokio::time::timeout(DEADLINE, future).await }).expect("keyway sent nothing in time")
}

pub fn node(zone: &str) -> Option<Node> {
    let locality = Some(Locality { zone: zone.to_owned(), ..Default::default() });
    Some(Node { id: "tester".into(), locality, ..Default::default() })
}

pub fn asking(type_url: &str, names: &[&str]) -> DiscoveryRequest {
    let resource_names = names.iter().map(|name| (*name).to_owned()).collect();
    DiscoveryRequest { type_url: type_url.into(), resource_names, ..Default::default() }
}

pub fn assignment(resource: &Any) -> ClusterLoadAssignment {
    ClusterLoadAssignment::decode(&*resource.value).unwrap()
}

/// Sorted.
pub fn addresses(resource: &Any) -> Vec<String> {
    let localities = assignment(resource).endpoints;
    let mut all: Vec<_> = localities.iter().flat_map(|locality| &locality.lb_endpoints).map(place).collect();
    all.sort();
    all
}

/// Its address, with any additional one after a `+`.
pub fn place(endpoint: &LbEndpoint) -> String {
    let Some(HostIdentifier::Endpoint(endpoint)) = &endpoint.host_identifier else { panic!("{endpoint:?}") };
    let socket = |given: &Address| {
        let Some(address::Address::SocketAddress(socket)) = &given.address else { panic!("{given:?}") };
        let Some(PortSpecifier::PortValue(port)) = socket.port_specifier else { panic!("{socket:?}") };
        SocketAddr::new(socket.address.parse().unwrap(), port.try_into().unwrap()).to_string()
    };
    let additional = endpoint.additional_addresses.iter().flat_map(|one| &one.address);
    endpoint.address.iter().chain(additional).map(socket).collect::<Vec<_>>().join("+")
}

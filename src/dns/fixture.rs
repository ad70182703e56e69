//! A server without sockets, for tests and fuzz targets.

use std::net::IpAddr;
use std::sync::Arc;

use hickory_proto::op::{Edns, Message, Query};
use hickory_proto::rr::{Name, RecordType};
use tokio_util::task::TaskTracker;

use super::client::Client;
pub use super::client::Transport;
use super::worker::{Handled, Worker};
use super::{Config, Face, Server, Settings, Upstreams};
use crate::catalog::Instance;
use crate::directory::Directory;
use crate::lookup::{Catalog, fixture};

pub struct Fixture {
    pub server: Arc<Server>,
}

impl Fixture {
    pub async fn serving(instances: impl IntoIterator<Item = Instance>) -> Self {
        Self::new(fixture::catalog("", instances).await)
    }

    pub fn new(catalog: Catalog) -> Self {
        let directory = Arc::new(Directory::new(catalog));
        let settings = Settings::default();
        let upstreams = Upstreams::new(&settings, &Default::default(), &[], &Arc::default()).unwrap();
        let config = Config::new(&settings, None, false, upstreams);
        Self { server: Server::new(directory, Arc::default(), config, TaskTracker::new()) }
    }

    pub fn catalog(&self) -> &Catalog {
        &self.server.directory.catalog
    }

    #[cfg(test)]
    pub fn directory(&self) -> &Arc<Directory> {
        &self.server.directory
    }

    /// Also gives whether the query had to wait.
    #[cfg(test)]
    pub async fn reply_after_waiting(&self, packet: &[u8], face: Face) -> (Vec<u8>, bool) {
        match self.handle(packet, Transport::Udp, face) {
            (Handled::Waiting(waiting), _) => (waiting.reply().await.unwrap(), true),
            (_, reply) => (reply, false),
        }
    }

    /// `None` if the packet is ignored or must wait.
    pub fn reply(&self, packet: &[u8], transport: Transport) -> Option<Vec<u8>> {
        let (handled, reply) = self.handle(packet, transport, Face::Internal);
        matches!(handled, Handled::Replied).then_some(reply)
    }

    fn handle(&self, packet: &[u8], transport: Transport, face: Face) -> (Handled, Vec<u8>) {
        let ip = IpAddr::from([127, 0, 0, 1]);
        let client = Client { ip, local: ip, transport, face };
        let mut worker = Worker::new(Arc::clone(&self.server), Arc::default());
        let mut reply = Vec::new();
        let handled = worker.batch().handle(packet, &client, &mut reply);
        (handled, reply)
    }
}

pub fn question(name: &str, kind: RecordType, size: Option<u16>) -> Vec<u8> {
    let mut message = Message::query();
    message.add_query(Query::query(Name::from_labels(name.split_terminator('.').map(str::as_bytes)).unwrap(), kind));
    if let Some(size) = size {
        message.set_edns(Edns::new().set_max_payload(size).clone());
    }
    message.to_vec().unwrap()
}

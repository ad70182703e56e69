//! DNS over TLS and over HTTPS, served by hickory-server.
//!
//! hickory accepts connections without any limit, so it listens on a private loopback port, and
//! clients reach it through our own bounded accept loop, which passes the encrypted bytes along.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use async_trait::async_trait;
use foldhash::HashMap;
use hickory_proto::op::{Header, HeaderCounts, Message, Metadata, ResponseCode};
use hickory_server::net::runtime::Time;
use hickory_server::server::{Request, RequestHandler, ResponseHandler, ResponseInfo};
use hickory_server::zone_handler::MessageResponseBuilder;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::client::{Client, Face, Transport};
use super::server::Server;
use super::tcp::admit;
use super::worker::{Handled, Worker};
use crate::net::Ticket;
use crate::net::tls::Certificate;

const HTTPS_PATH: &str = "/dns-query";
/// Longer than any query waits, so that shutdown lets those in flight finish.
const LAST_CALL: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Protocol {
    Tls,
    Https,
}

/// The certificate in force, which a reload may replace with other files.
#[derive(Debug, Default)]
pub struct ServerCertificate(ArcSwapOption<Certificate>);

struct Session {
    client: Client,
    ticket: Ticket,
    queried: Notify,
}

#[derive(Clone)]
struct Handler {
    server: Arc<Server>,
    /// By the address from which each reaches hickory.
    sessions: Arc<Mutex<HashMap<SocketAddr, Arc<Session>>>>,
}

impl ServerCertificate {
    pub fn set(&self, certificate: Option<Arc<Certificate>>) {
        self.0.store(certificate);
    }
}

impl ResolvesServerCert for ServerCertificate {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.load().as_ref()?.resolve(hello)
    }
}

impl Server {
    pub fn serve_encrypted(
        self: &Arc<Self>,
        listener: TcpListener,
        protocol: Protocol,
        certificate: Arc<ServerCertificate>,
        stop: CancellationToken,
    ) -> io::Result<()> {
        let private = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        private.set_nonblocking(true)?;
        let (inner, private) = (private.local_addr()?, TcpListener::from_std(private)?);
        let handler = Handler { server: Arc::clone(self), sessions: Arc::default() };
        let mut hickory = hickory_server::Server::new(handler.clone());
        let timeout = self.config.load().settings.idle_timeout;
        match protocol {
            Protocol::Tls => hickory.register_tls_listener(private, timeout, certificate)?,
            Protocol::Https => {
                hickory.register_https_listener(private, timeout, certificate, None, HTTPS_PATH.into())?
            }
        }
        self.tasks.spawn(async move {
            let server = &handler.server;
            let relays = tokio_util::task::TaskTracker::new();
            while let Some((stream, client, ticket)) =
                stop.run_until_cancelled(admit(server, &listener, Face::Internal, Transport::Encrypted)).await
            {
                let session = Arc::new(Session { client, ticket, queried: Notify::new() });
                relays.spawn(handler.clone().relay(stream, inner, session));
            }
            drop(listener);
            relays.close();
            tokio::time::timeout(LAST_CALL, relays.wait()).await.ok();
            hickory.shutdown_gracefully().await.ok();
        });
        Ok(())
    }
}

impl Handler {
    async fn relay(self, mut outer: TcpStream, hickory: SocketAddr, session: Arc<Session>) -> io::Result<()> {
        let mut inner = TcpStream::connect(hickory).await?;
        inner.set_nodelay(true)?;
        let address = inner.local_addr()?;
        self.sessions().insert(address, Arc::clone(&session));
        let idle_timeout = self.server.config.load().settings.idle_timeout.max(LAST_CALL);
        let idle = async { while tokio::time::timeout(idle_timeout, session.queried.notified()).await.is_ok() {} };
        tokio::select! {
            _ = tokio::io::copy_bidirectional(&mut outer, &mut inner) => {}
            () = session.ticket.evicted() => {}
            () = idle => {}
        }
        self.sessions().remove(&address);
        Ok(())
    }

    fn sessions(&self) -> MutexGuard<'_, HashMap<SocketAddr, Arc<Session>>> {
        self.sessions.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` for a request that did not come through the accept loop.
    async fn answer(&self, request: &Request) -> Option<Message> {
        let session = Arc::clone(self.sessions().get(&request.src())?);
        let _busy = session.ticket.busy();
        session.queried.notify_one();
        let mut worker = Worker::new(Arc::clone(&self.server), Arc::clone(&self.server.stats.shared));
        let mut reply = Vec::new();
        let handled = worker.batch().handle(request.as_slice(), &session.client, &mut reply);
        if let Handled::Waiting(waiting) = handled {
            reply = waiting.reply().await?;
        }
        let mut message = Message::from_vec(&reply).ok()?;
        // hickory sets TC even when only additional records overflow.
        if Message::from_vec(&message.to_vec().ok()?).ok()?.metadata.truncation {
            message.additionals.clear();
        }
        Some(message)
    }
}

#[async_trait]
impl RequestHandler for Handler {
    async fn handle_request<R: ResponseHandler, T: Time>(&self, request: &Request, mut responder: R) -> ResponseInfo {
        let message = self.answer(request).await.unwrap_or_else(|| {
            let mut refusal = Message::response(request.metadata.id, request.metadata.op_code);
            refusal.metadata = Metadata::response_from_request(&request.metadata);
            refusal.metadata.response_code = ResponseCode::Refused;
            refusal
        });
        let mut builder = MessageResponseBuilder::from_message_request(request);
        if let Some(edns) = &message.edns {
            builder.edns(edns);
        }
        let response =
            builder.build(message.metadata, &message.answers, &message.authorities, [], &message.additionals);
        let unsent = Header { metadata: message.metadata, counts: HeaderCounts::default() };
        responder.send_response(response).await.unwrap_or_else(|_| unsent.into())
    }
}

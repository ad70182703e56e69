//! DNS over HTTPS, served by hickory-server.
//!
//! hickory accepts connections without any limit, so it listens on a private loopback port, and
//! clients reach it through our own bounded accept loop, which passes the encrypted bytes along.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use foldhash::HashMap;
use hickory_proto::op::{Header, HeaderCounts, Message, Metadata, ResponseCode};
use hickory_proto::rr::RecordType;
use hickory_proto::serialize::binary::BinDecodable;
use hickory_server::net::runtime::Time;
use hickory_server::server::{Request, RequestHandler, ResponseHandler, ResponseInfo};
use hickory_server::zone_handler::MessageResponseBuilder;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::client::{Client, Face, Transport};
use super::server::Server;
use super::tcp::admit;
use super::tls::ServerCertificate;
use super::worker::{Handled, Worker};
use crate::net::Ticket;
use crate::{fatal, forward};

const HTTPS_PATH: &str = "/dns-query";
/// Longer than any query waits, so that shutdown lets those in flight finish.
const LAST_CALL: Duration = Duration::from_secs(5);
/// hickory closes a connection that brings no new request, even while a query waits, so its
/// timeout must outlast the longest `forward.timeout`.
const LONGEST_WAIT: Duration = Duration::from_secs(65);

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

pub fn serve_https(
    server: &Arc<Server>,
    listener: TcpListener,
    certificate: Arc<ServerCertificate>,
    stop: CancellationToken,
) -> io::Result<()> {
    let private = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    private.set_nonblocking(true)?;
    let (inner, private) = (private.local_addr()?, TcpListener::from_std(private)?);
    let handler = Handler { server: Arc::clone(server), sessions: Arc::default() };
    let mut hickory = hickory_server::Server::new(handler.clone());
    let timeout = server.config.load().settings.idle_timeout.max(LONGEST_WAIT);
    hickory.register_https_listener(private, timeout, certificate, None, HTTPS_PATH.into())?;
    server.tasks.spawn(async move {
        let relays = TaskTracker::new();
        let accepting = async {
            loop {
                let (stream, client, ticket) =
                    admit(&handler.server, &listener, Face::Internal, Transport::Https).await;
                let session = Arc::new(Session { client, ticket, queried: Notify::new() });
                relays.spawn(handler.clone().relay(stream, inner, session));
            }
        };
        tokio::select! {
            () = stop.cancelled() => {}
            () = accepting => {}
            _ = hickory.block_until_done() => fatal::exit("the listener for DNS over HTTPS has stopped"),
        }
        drop(listener);
        relays.close();
        tokio::time::timeout(LAST_CALL, relays.wait()).await.ok();
        hickory.shutdown_gracefully().await.ok();
    });
    Ok(())
}

impl Handler {
    async fn relay(self, mut outer: TcpStream, hickory: SocketAddr, session: Arc<Session>) -> io::Result<()> {
        let mut inner = TcpStream::connect(hickory).await?;
        inner.set_nodelay(true)?;
        let address = inner.local_addr()?;
        self.sessions().insert(address, Arc::clone(&session));
        let idle_timeout = self.server.config.load().settings.idle_timeout.max(LAST_CALL);
        let was_queried = async || tokio::time::timeout(idle_timeout, session.queried.notified()).await.is_ok();
        let idle = async { while was_queried().await || session.ticket.is_busy() {} };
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
            session.queried.notify_one();
        }
        let mut message = forward::decode_message(&reply).ok()?;
        // hickory sets TC even when only additional records overflow.
        if Header::from_bytes(&message.to_vec().ok()?).ok()?.truncation {
            message.additionals.retain(|record| record.record_type() == RecordType::OPT);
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
        let builder = MessageResponseBuilder::from_message_request(request);
        let response =
            builder.build(message.metadata, &message.answers, &message.authorities, [], &message.additionals);
        let unsent = Header { metadata: message.metadata, counts: HeaderCounts::default() };
        responder.send_response(response).await.unwrap_or_else(|_| unsent.into())
    }
}

//! Asks one server one question: over UDP, then over TCP if the reply is truncated.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use hickory_proto::op::{Edns, Header, Message, MessageType, OpCode, Query, ResponseCode};
use hickory_proto::serialize::binary::{BinDecodable, BinDecoder};
use nix::errno::Errno;
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::{TcpStream, UdpSocket};

use super::answer::has_soa;
use super::decode::{Explanation, Response};
use super::question::Request;

/// Small enough to cross any path without fragments, which are easier to forge.
const ANNOUNCED_SIZE: u16 = 1232;
/// Some servers send more than was announced.
const RECEIVE_SIZE: usize = 4096;
const FIRST_RESEND: Duration = Duration::from_millis(700);

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    #[error("did not answer in time")]
    Timeout,
    #[error("cannot be reached: {0}")]
    Unreachable(String),
    #[error("answered \"{}\"", .0.code)]
    Code(ErrorReply),
    #[error("does not resolve names for others")]
    NotRecursive,
    #[error("sent a malformed reply")]
    Malformed,
    /// Our own shortage, which says nothing about the upstream.
    #[error("was not asked, because this server has run out of sockets")]
    NoSocket,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ErrorReply {
    code: ResponseCode,
    explanation: Option<Arc<Explanation>>,
}

impl Failure {
    pub(super) fn is_silence(&self) -> bool {
        matches!(self, Self::Timeout | Self::Unreachable(_))
    }

    pub(super) fn explanation(&self) -> Option<&Explanation> {
        match self {
            Self::Code(reply) => reply.explanation.as_deref(),
            _ => None,
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.raw_os_error().map(Errno::from_raw) {
            Some(Errno::EMFILE | Errno::ENFILE | Errno::ENOBUFS | Errno::ENOMEM) => Self::NoSocket,
            _ => Self::Unreachable(error.to_string()),
        }
    }
}

/// Gives a NOERROR or NXDOMAIN reply. It waits for ever, so the caller sets the deadline.
pub(super) async fn exchange(server: SocketAddr, request: &Request) -> Result<Response, Failure> {
    use ResponseCode::{FormErr, NXDomain, NoError, NotImp};

    let mut reply = ask(server, request, true).await?;
    // RFC 6891, section 7. Some old servers echo the OPT record that they reject.
    if matches!(reply.message.response_code, FormErr | NotImp) {
        reply = ask(server, request, false).await?;
    }
    match reply.message.response_code {
        NoError if is_referral(&reply.message) => Err(Failure::NotRecursive),
        NoError | NXDomain => Ok(reply),
        code => Err(Failure::Code(ErrorReply { code, explanation: reply.explanation })),
    }
}

/// Passed on with RA set, a referral would read as "this name has no such record".
fn is_referral(reply: &Message) -> bool {
    reply.answers.is_empty() && !reply.authoritative && !reply.recursion_available && !has_soa(reply)
}

async fn ask(server: SocketAddr, request: &Request, edns: bool) -> Result<Response, Failure> {
    let sent = Sent::new(request, edns)?;
    let reply = match over_udp(server, &sent).await? {
        Some(reply) => reply,
        None => over_tcp(server, &sent).await?,
    };
    super::decode::response(&reply).map_err(|_| Failure::Malformed)
}

/// Gives `None` if the reply was truncated.
async fn over_udp(server: SocketAddr, sent: &Sent<'_>) -> io::Result<Option<Vec<u8>>> {
    let any: IpAddr = match server {
        SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    // A new socket gets a random port from the kernel. Connected, it hears only this server.
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(server).await?;
    let mut patience = FIRST_RESEND;
    loop {
        socket.send(&sent.packet).await?;
        match tokio::time::timeout(patience, receive(&socket, sent)).await {
            Ok(reply) => return reply,
            Err(_) => patience = patience.saturating_mul(2),
        }
    }
}

async fn receive(socket: &UdpSocket, sent: &Sent<'_>) -> io::Result<Option<Vec<u8>>> {
    loop {
        // Waiting for errors too reports a closed port at once.
        let ready = socket.ready(Interest::READABLE | Interest::ERROR).await?;
        if ready.is_error() {
            let error = socket.take_error()?;
            return Err(error.unwrap_or_else(|| io::ErrorKind::ConnectionRefused.into()));
        }
        let mut reply = Vec::with_capacity(RECEIVE_SIZE);
        match socket.try_recv_buf(&mut reply) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => continue,
            result => result?,
        };
        if let Some(header) = sent.answered_by(&reply) {
            let whole = !header.truncation && reply.len() < RECEIVE_SIZE;
            return Ok(whole.then_some(reply));
        }
    }
}

async fn over_tcp(server: SocketAddr, sent: &Sent<'_>) -> Result<Vec<u8>, Failure> {
    let mut stream = TcpStream::connect(server).await?;
    let length = (sent.packet.len() as u16).to_be_bytes();
    stream.write_all(&[&length, &*sent.packet].concat()).await?;
    let mut reply = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut reply).await?;
    sent.answered_by(&reply).ok_or(Failure::Malformed)?;
    Ok(reply)
}

/// A query on its way, and what a reply must repeat of it.
struct Sent<'a> {
    id: u16,
    query: &'a Query,
    packet: Vec<u8>,
}

impl<'a> Sent<'a> {
    fn new(request: &'a Request, edns: bool) -> io::Result<Self> {
        let id = super::unpredictable() as u16;
        let mut message = Message::new(id, MessageType::Query, OpCode::Query);
        message.metadata.recursion_desired = true;
        message.metadata.checking_disabled = request.checking_disabled;
        // RFC 6840, section 5.7: asks for AD, so one cached answer suits clients that want it too.
        message.metadata.authentic_data = edns;
        message.add_query(request.query.clone());
        if edns {
            let mut options = Edns::new();
            options.set_max_payload(ANNOUNCED_SIZE);
            options.set_dnssec_ok(request.dnssec_ok);
            message.set_edns(options);
        }
        Ok(Self { id, query: &request.query, packet: message.to_vec().map_err(io::Error::other)? })
    }

    /// Reads no further than the question, because a truncated reply may end inside a record.
    fn answered_by(&self, reply: &[u8]) -> Option<Header> {
        let mut decoder = BinDecoder::new(reply);
        let header = Header::read(&mut decoder).ok()?;
        let has_data = matches!(header.response_code, ResponseCode::NoError | ResponseCode::NXDomain);
        let same_question = match header.counts.queries {
            // Errors often come as a bare header. Nothing from such a reply is cached.
            0 => !has_data,
            1 => Query::read(&mut decoder).is_ok_and(|query| query == *self.query),
            _ => false,
        };
        let is_reply = header.message_type == MessageType::Response;
        (is_reply && header.id == self.id && same_question).then_some(header)
    }
}

//! Putting a question to one of the two DNS servers.

use std::fmt;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpStream, UdpSocket};
use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::anyhow;
use hickory_proto::op::{Edns, Message};
use hickory_proto::rr::RecordType;
use hickory_proto::rr::rdata::opt::EdnsOption;

use super::pace::Pace;
use super::parity::{Form, Outcome, Packet, Question};
use crate::dns::UNCOUNTED_OPTION;

/// The size offered to a Consul that answers only over UDP.
const LARGE_DATAGRAM: u16 = 60_000;
/// A server may have left records out of a reply of this many bytes.
const NEARLY_FULL: usize = 55_000;
const UDP_TRIES: u32 = 3;
/// After this long, Consul is told that no further query will come.
const USUAL_REPLY_TIME: Duration = Duration::from_millis(300);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    Consul,
    Keyway,
}

#[derive(Clone, Copy)]
enum Transport {
    Tcp,
    Udp,
}

pub struct Server {
    side: Side,
    pub address: SocketAddr,
    /// A container often publishes Consul's port for one transport alone.
    pub has_tcp: bool,
    has_udp: bool,
    pace: Pace,
    timeout: Duration,
}

/// One thread's way to a server.
pub struct Resolver<'a> {
    server: &'a Server,
    stream: Option<TcpStream>,
}

#[derive(Default)]
pub struct Reply {
    pub outcome: Outcome,
    /// Whether records may be missing for lack of room.
    pub is_full: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("keyway does not answer DNS at {0}: {1}; check that it runs, and give its DNS address with --dns")]
pub struct KeywayIsSilent(SocketAddr, String);

/// Over TCP, where an answer is whole. The judge works out the form, and only if the replies differ.
pub fn question(name: &str, domain: &str, kind: RecordType) -> Question {
    Question { name: name.to_owned(), domain: domain.to_owned(), kind, form: Form::Nonsense, packet: Packet::Tcp }
}

/// Any reply to it shows that a server is there.
fn greeting() -> Question {
    question("consul.", "consul.", RecordType::SOA)
}

impl Server {
    /// Clients need both of keyway's transports. Of Consul's, one will do.
    pub fn reach(side: Side, address: SocketAddr, rate: NonZeroU32, timeout: Duration) -> anyhow::Result<Self> {
        let server = Self { side, address, has_tcp: true, has_udp: true, pace: Pace::new(rate), timeout };
        let greet = |transport| server.resolver().exchange(&greeting(), transport);
        match (side, greet(Transport::Udp), greet(Transport::Tcp)) {
            (_, Err(error), Err(_)) => Err(server.silence(error)),
            (Side::Keyway, Err(error), _) => Err(server.silence(format!("over UDP, {error}"))),
            (Side::Keyway, _, Err(error)) => Err(server.silence(format!("over TCP, {error}"))),
            (_, udp, tcp) => Ok(Self { has_udp: udp.is_ok(), has_tcp: tcp.is_ok(), ..server }),
        }
    }

    pub fn resolver(&self) -> Resolver<'_> {
        Resolver { server: self, stream: None }
    }

    fn silence(&self, cause: impl fmt::Display) -> anyhow::Error {
        match self.side {
            Side::Keyway => KeywayIsSilent(self.address, cause.to_string()).into(),
            Side::Consul => anyhow!(
                "Consul does not answer DNS at {}: {cause}; check that it runs, and give its DNS address with --with",
                self.address
            ),
        }
    }

    fn transport_for(&self, question: &Question) -> Transport {
        let wants_udp = question.packet != Packet::Tcp;
        if !self.has_tcp || wants_udp && self.has_udp { Transport::Udp } else { Transport::Tcp }
    }

    fn query(&self, question: &Question, transport: Transport) -> Option<Message> {
        let mut message = question.message()?;
        if matches!((question.packet, transport), (Packet::Tcp, Transport::Udp)) {
            message.edns.get_or_insert_with(Edns::new).set_max_payload(LARGE_DATAGRAM);
        }
        if self.side == Side::Keyway {
            let edns = message.edns.get_or_insert_with(Edns::new);
            edns.options_mut().insert(EdnsOption::Unknown(UNCOUNTED_OPTION, Vec::new()));
        }
        Some(message)
    }
}

impl Resolver<'_> {
    /// Silence is an outcome while the server answers other questions, and otherwise an error.
    pub fn ask(&mut self, question: &Question) -> anyhow::Result<Reply> {
        let (server, greeting) = (self.server, greeting());
        self.exchange(question, server.transport_for(question)).or_else(|_| {
            self.exchange(&greeting, server.transport_for(&greeting)).map_err(|error| server.silence(error))?;
            Ok(Reply::default())
        })
    }

    fn exchange(&mut self, question: &Question, transport: Transport) -> io::Result<Reply> {
        let query = self.server.query(question, transport).ok_or(ErrorKind::InvalidInput)?;
        let packet = query.to_vec().map_err(io::Error::other)?;
        let bytes = match transport {
            Transport::Udp => self.over_udp(&packet),
            Transport::Tcp => self.over_tcp(&packet),
        };
        let bytes = bytes.map_err(|error| match error.kind() {
            _ if is_timeout(&error) => {
                io::Error::other(format!("no answer within {}", humantime::format_duration(self.server.timeout)))
            }
            ErrorKind::UnexpectedEof => io::Error::other("it closed the connection"),
            _ => error,
        })?;
        let Some(reply) = Message::from_vec(&bytes).ok().filter(|reply| reply.metadata.id == query.metadata.id) else {
            self.stream = None;
            return Err(io::Error::other("its reply is not DNS"));
        };
        Ok(Reply { outcome: Outcome::of(&reply), is_full: reply.metadata.truncation || bytes.len() >= NEARLY_FULL })
    }

    fn over_udp(&self, packet: &[u8]) -> io::Result<Vec<u8>> {
        let Server { address, pace, timeout, .. } = self.server;
        let any: IpAddr = if address.is_ipv6() { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() };
        let socket = UdpSocket::bind((any, 0))?;
        socket.connect(address)?;
        socket.set_read_timeout(Some(*timeout / UDP_TRIES))?;
        let mut reply = vec![0; u16::MAX.into()];
        for _ in 0..UDP_TRIES {
            pace.wait();
            socket.send(packet)?;
            match socket.recv(&mut reply) {
                Err(error) if is_timeout(&error) || error.kind() == ErrorKind::Interrupted => {}
                size => return Ok(reply[..size?].to_vec()),
            }
        }
        Err(ErrorKind::TimedOut.into())
    }

    fn over_tcp(&mut self, packet: &[u8]) -> io::Result<Vec<u8>> {
        self.server.pace.wait();
        // Servers close a connection that is idle or has had its share of queries.
        if let Some(stream) = self.stream.take() {
            match self.on_stream(stream, packet) {
                Err(error) if !is_timeout(&error) => self.server.pace.wait(),
                result => return result,
            }
        }
        let stream = TcpStream::connect_timeout(&self.server.address, self.server.timeout)?;
        stream.set_nodelay(true)?;
        stream.set_write_timeout(Some(self.server.timeout))?;
        self.on_stream(stream, packet)
    }

    /// Keeps the stream if it can carry another query.
    fn on_stream(&mut self, mut stream: TcpStream, packet: &[u8]) -> io::Result<Vec<u8>> {
        stream.write_all(&[&(packet.len() as u16).to_be_bytes(), packet].concat())?;
        // Consul sends nothing when it cannot encode a reply. Once our half is closed, it closes its own as
        // soon as it is done with the query, which tells silence from slowness without the whole timeout.
        stream.set_read_timeout(Some(USUAL_REPLY_TIME))?;
        let is_late = self.server.side == Side::Consul && stream.peek(&mut [0]).is_err_and(|error| is_timeout(&error));
        if is_late {
            stream.shutdown(Shutdown::Write)?;
        }
        stream.set_read_timeout(Some(self.server.timeout))?;
        let mut length = [0; 2];
        stream.read_exact(&mut length)?;
        let mut reply = vec![0; u16::from_be_bytes(length).into()];
        stream.read_exact(&mut reply)?;
        self.stream = (!is_late).then_some(stream);
        Ok(reply)
    }
}

fn is_timeout(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut)
}

impl Side {
    pub fn other(self) -> Self {
        if self == Self::Consul { Self::Keyway } else { Self::Consul }
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Consul { "Consul" } else { "keyway" })
    }
}

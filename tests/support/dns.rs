//! A small DNS client, and ways to read a reply that suit assertions.

use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, UdpSocket};
use std::time::Duration;
use std::{fmt, ops::Deref};

use hickory_proto::op::{Edns, Message, Query, ResponseCode};
use hickory_proto::rr::rdata::opt::{EdnsCode, EdnsOption};
use hickory_proto::rr::{Name, RData, Record, RecordType};
use socket2::{Domain, Socket, Type};

const EXTENDED_ERROR: u16 = 15;

/// Asks over UDP without EDNS unless told otherwise, and never retries.
#[derive(Clone, Copy, Debug)]
pub struct Dns {
    pub server: SocketAddr,
    tcp: bool,
    edns: Option<u16>,
    source: Option<IpAddr>,
    timeout: Duration,
}

impl Dns {
    pub fn new(server: SocketAddr) -> Self {
        let timeout = Duration::from_secs(15);
        Self { server, tcp: false, edns: None, source: None, timeout }
    }

    pub fn tcp(self) -> Self {
        Self { tcp: true, ..self }
    }

    pub fn edns(self, size: u16) -> Self {
        Self { edns: Some(size), ..self }
    }

    /// Sends from this address. On Linux all of 127.0.0.0/8 is available.
    pub fn source(self, address: &str) -> Self {
        Self { source: Some(address.parse().unwrap()), ..self }
    }

    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    #[track_caller]
    pub fn ask(&self, name: &str, kind: RecordType) -> Reply {
        match self.try_ask(name, kind) {
            Ok(reply) => reply,
            Err(error) => panic!("{name} {kind} to {}: {error}", self.server),
        }
    }

    /// The sorted answers to an A query.
    #[track_caller]
    pub fn addresses(&self, name: &str) -> Vec<String> {
        self.ask(name, RecordType::A).addresses()
    }

    pub fn try_ask(&self, name: &str, kind: RecordType) -> io::Result<Reply> {
        let query = self.query(name, kind);
        let reply = Reply::parse(self.raw(&query.to_vec().unwrap())?);
        assert_eq!(reply.metadata.id, query.metadata.id, "the reply's ID");
        Ok(reply)
    }

    /// The message that `ask` would send. Letter case is kept, and a label may hold any byte but a dot.
    pub fn query(&self, name: &str, kind: RecordType) -> Message {
        let labels = name.split('.').filter(|label| !label.is_empty());
        let name = Name::from_labels(labels.map(str::as_bytes)).unwrap();
        let mut message = Message::query();
        message.metadata.recursion_desired = true;
        message.add_query(Query::query(name, kind));
        if let Some(size) = self.edns {
            let mut edns = Edns::new();
            edns.set_max_payload(size);
            message.set_edns(edns);
        }
        message
    }

    #[track_caller]
    pub fn send(&self, message: &Message) -> Reply {
        Reply::parse(self.raw(&message.to_vec().unwrap()).expect("a reply"))
    }

    /// Sends any bytes as one message, and gives the bytes of the reply.
    pub fn raw(&self, packet: &[u8]) -> io::Result<Vec<u8>> {
        if self.tcp {
            let mut stream = self.connect()?;
            write_frame(&mut stream, packet)?;
            return read_frame(&mut stream);
        }
        let socket = UdpSocket::bind(self.local())?;
        socket.set_read_timeout(Some(self.timeout))?;
        socket.connect(self.server)?;
        socket.send(packet)?;
        let mut reply = vec![0; 65_535];
        let size = loop {
            match socket.recv(&mut reply) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => break result?,
            }
        };
        Ok(reply[..size].to_vec())
    }

    /// A TCP connection, for use with [`write_frame`] and [`read_frame`].
    pub fn connect(&self) -> io::Result<TcpStream> {
        let socket = Socket::new(Domain::for_address(self.server), Type::STREAM, None)?;
        if self.source.is_some() {
            socket.bind(&self.local().into())?;
        }
        socket.connect_timeout(&self.server.into(), self.timeout)?;
        socket.set_read_timeout(Some(self.timeout))?;
        socket.set_tcp_nodelay(true)?;
        Ok(socket.into())
    }

    fn local(&self) -> SocketAddr {
        let loopback = match self.server {
            SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
            SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
        };
        SocketAddr::new(self.source.unwrap_or(loopback), 0)
    }
}

pub fn write_frame(stream: &mut impl Write, packet: &[u8]) -> io::Result<()> {
    let length = u16::try_from(packet.len()).unwrap();
    stream.write_all(&[&length.to_be_bytes(), packet].concat())
}

pub fn read_frame(stream: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 2];
    stream.read_exact(&mut length)?;
    let mut packet = vec![0; u16::from_be_bytes(length).into()];
    stream.read_exact(&mut packet)?;
    Ok(packet)
}

/// A decoded reply. It dereferences to hickory's message, which has the records in wire order.
#[derive(Clone)]
pub struct Reply {
    pub message: Message,
    pub bytes: Vec<u8>,
}

impl Reply {
    #[track_caller]
    pub fn parse(bytes: Vec<u8>) -> Self {
        match Message::from_vec(&bytes) {
            Ok(message) => Self { message, bytes },
            Err(error) => panic!("a malformed reply ({error}): {bytes:02x?}"),
        }
    }

    pub fn code(&self) -> ResponseCode {
        self.metadata.response_code
    }

    pub fn truncated(&self) -> bool {
        self.metadata.truncation
    }

    /// NOERROR, no answers, and an SOA.
    pub fn is_nodata(&self) -> bool {
        self.code() == ResponseCode::NoError && self.answers.is_empty() && self.has_soa()
    }

    /// NXDOMAIN, no answers, and an SOA.
    pub fn is_nxdomain(&self) -> bool {
        self.code() == ResponseCode::NXDomain && self.answers.is_empty() && self.has_soa()
    }

    fn has_soa(&self) -> bool {
        self.authorities.iter().any(|record| record.record_type() == RecordType::SOA)
    }

    /// The A and AAAA answers, in numeric order.
    pub fn addresses(&self) -> Vec<String> {
        let mut addresses: Vec<_> = self.answers.iter().filter_map(address).collect();
        addresses.sort();
        addresses.iter().map(IpAddr::to_string).collect()
    }

    /// The address that a client which takes the first would use.
    pub fn first_address(&self) -> Option<String> {
        self.answers.iter().find_map(address).map(|ip| ip.to_string())
    }

    /// The SRV answers as (priority, weight, port, target), sorted.
    pub fn srv(&self) -> Vec<(u16, u16, u16, String)> {
        let fields = |record: &Record| match &record.data {
            RData::SRV(srv) => Some((srv.priority, srv.weight, srv.port, srv.target.to_ascii())),
            _ => None,
        };
        let mut records: Vec<_> = self.answers.iter().filter_map(fields).collect();
        records.sort();
        records
    }

    /// The ports of the SRV answers, sorted.
    pub fn ports(&self) -> Vec<u16> {
        let mut ports: Vec<_> = self.srv().iter().map(|srv| srv.2).collect();
        ports.sort();
        ports
    }

    /// The answers as sorted lines such as `web.service.consul. 0 IN A 10.0.0.1`.
    pub fn answer_lines(&self) -> Vec<String> {
        sorted_lines(&self.answers)
    }

    pub fn authority_lines(&self) -> Vec<String> {
        sorted_lines(&self.authorities)
    }

    pub fn additional_lines(&self) -> Vec<String> {
        sorted_lines(&self.additionals)
    }

    /// The code of the Extended DNS Error (RFC 8914), if there is one.
    pub fn extended_error(&self) -> Option<u16> {
        Some(u16::from_be_bytes(*self.extended_error_data()?.first_chunk()?))
    }

    pub fn extended_error_text(&self) -> Option<String> {
        Some(String::from_utf8_lossy(self.extended_error_data()?.get(2..)?).into_owned())
    }

    fn extended_error_data(&self) -> Option<&[u8]> {
        match self.edns.as_ref()?.option(EdnsCode::from(EXTENDED_ERROR))? {
            EdnsOption::Unknown(_, data) => Some(data),
            _ => None,
        }
    }
}

impl Deref for Reply {
    type Target = Message;

    fn deref(&self) -> &Message {
        &self.message
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let truncated = if self.truncated() { ", truncated" } else { "" };
        writeln!(f, "{:?}, {} bytes{truncated}", self.code(), self.bytes.len())?;
        for (section, records) in
            [("answer", &self.answers), ("authority", &self.authorities), ("additional", &self.additionals)]
        {
            for record in records {
                writeln!(f, "  {section}: {}", line(record))?;
            }
        }
        Ok(())
    }
}

pub fn address(record: &Record) -> Option<IpAddr> {
    match &record.data {
        RData::A(a) => Some(a.0.into()),
        RData::AAAA(aaaa) => Some(aaaa.0.into()),
        _ => None,
    }
}

/// A record in zone-file notation, with each string of a TXT record in quotes.
pub fn line(record: &Record) -> String {
    let data = match &record.data {
        RData::TXT(txt) => {
            let quoted = txt.txt_data.iter().map(|text| format!("{:?}", String::from_utf8_lossy(text)));
            quoted.collect::<Vec<_>>().join(" ")
        }
        other => other.to_string(),
    };
    let Record { name, ttl, dns_class, .. } = record;
    format!("{} {ttl} {dns_class} {} {data}", name.to_ascii(), record.record_type())
}

fn sorted_lines(records: &[Record]) -> Vec<String> {
    let mut lines: Vec<_> = records.iter().map(line).collect();
    lines.sort();
    lines
}

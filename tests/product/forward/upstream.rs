//! An upstream resolver that a test can stall, break or turn into a loop.
//!
//! A name's first label picks the reply: `missing` does not exist, `brief` has a TTL of 1,
//! `alias` is a CNAME, and `slow…` waits for [`Upstream::release`]. `large` has 750 bytes of TXT,
//! `forged` has an extended error, and `to-NAME` leads by two CNAMEs to that service.
//! Others have A, AAAA and PTR.

use std::collections::HashSet;
use std::net::{SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hickory_proto::op::{Edns, Message, OpCode, Query};
use hickory_proto::rr::{Name, RData, Record, rdata};

use crate::support::*;

pub const V4: &str = "192.0.2.1";
/// The data of every HTTPS record. It ends inside a name, so hickory cannot decode it.
pub const ODD_DATA: &[u8] = b"\0\x01\x3fodd";
pub const V6: &str = "2001:db8::1";

#[derive(Clone, Copy, Default)]
pub enum Mode {
    #[default]
    Answer,
    Silent,
    Fail(ResponseCode),
    Relay(SocketAddr),
}

#[derive(Default)]
struct State {
    mode: Mode,
    released: bool,
    held: Vec<(Message, SocketAddr)>,
    /// With the ID and the sender, so that a resent packet counts once.
    seen: HashSet<(Query, u16, SocketAddr)>,
}

pub struct Upstream {
    pub address: SocketAddr,
    socket: Arc<UdpSocket>,
    state: Arc<Mutex<State>>,
}

impl Upstream {
    pub fn start() -> Self {
        let socket = Arc::new(UdpSocket::bind("127.0.0.1:0").unwrap());
        let state = Arc::<Mutex<State>>::default();
        let tick = Duration::from_millis(200);
        socket.set_read_timeout(Some(tick)).unwrap();
        let (listener, alive) = (Arc::clone(&socket), Arc::downgrade(&state));
        std::thread::spawn(move || {
            let mut packet = [0; 512];
            while let Some(state) = alive.upgrade() {
                if let Ok((length, client)) = listener.recv_from(&mut packet) {
                    let query = Message::from_vec(&packet[..length]).unwrap();
                    state.lock().unwrap().handle(&listener, query, client);
                }
            }
        });
        Self { address: socket.local_addr().unwrap(), socket, state }
    }

    pub fn set(&self, mode: Mode) {
        self.state.lock().unwrap().mode = mode;
    }

    /// Answers the `slow` names, now and from now on.
    pub fn release(&self) {
        let mut state = self.state.lock().unwrap();
        state.released = true;
        for (query, client) in state.held.drain(..) {
            send(&self.socket, &answer(&query), client);
        }
    }

    /// The forwards so far as sorted lines such as `www.example. A`, without the loop probes.
    pub fn questions(&self) -> Vec<String> {
        let state = self.state.lock().unwrap();
        let mut lines: Vec<_> = (state.seen.iter())
            .map(|(query, ..)| format!("{} {}", query.name.to_ascii(), query.query_type))
            .filter(|line| !line.starts_with("keyway-probe-"))
            .collect();
        lines.sort();
        lines
    }

    #[track_caller]
    pub fn wait_for_questions(&self, count: usize) {
        eventually_eq("forwards", || self.questions().len(), count);
    }
}

impl State {
    fn handle(&mut self, socket: &Arc<UdpSocket>, query: Message, client: SocketAddr) {
        let question = query.queries[0].clone();
        let slow = question.name.to_ascii().starts_with("slow");
        self.seen.insert((question, query.id, client));
        match self.mode {
            Mode::Answer if slow && !self.released => self.held.push((query, client)),
            Mode::Answer => send(socket, &answer(&query), client),
            Mode::Silent => {}
            Mode::Fail(code) => send(socket, &empty(&query, code), client),
            Mode::Relay(server) => {
                let socket = Arc::clone(socket);
                std::thread::spawn(move || {
                    if let Ok(reply) = Dns::new(server).raw(&query.to_vec().unwrap()) {
                        socket.send_to(&reply, client).unwrap();
                    }
                });
            }
        }
    }
}

fn send(socket: &UdpSocket, reply: &Message, client: SocketAddr) {
    socket.send_to(&reply.to_vec().unwrap(), client).unwrap();
}

fn empty(query: &Message, code: ResponseCode) -> Message {
    let mut reply = Message::error_msg(query.id, OpCode::Query, code);
    reply.add_queries(query.queries.clone());
    reply
}

/// With AA and AD set and RA clear, none of which may reach a client as it is.
fn answer(query: &Message) -> Message {
    let name = |text| Name::from_ascii(text).unwrap();
    let mut owner = query.queries[0].name.clone();
    let text = owner.to_ascii();
    let label = text.split('.').next().unwrap();

    let mut reply = empty(query, if label == "missing" { NXDomain } else { NoError });
    reply.metadata.authoritative = true;
    reply.metadata.authentic_data = true;
    if label == "alias" {
        let data = RData::CNAME(rdata::CNAME(name("www.example.")));
        reply.add_answer(Record::from_rdata(owner, 300, data));
        owner = name("www.example.");
    }
    if label == "forged" {
        let mut edns = Edns::new();
        edns.options_mut().insert(rdata::opt::EdnsOption::Unknown(15, b"\0\x04by policy".to_vec()));
        reply.set_edns(edns);
    }
    if label == "large" {
        let data = RData::Unknown { code: TXT, rdata: rdata::NULL::with(vec![249; 750]) };
        reply.add_answer(Record::from_rdata(owner, 300, data));
        return reply;
    }
    if let Some(service) = label.strip_prefix("to-") {
        let (hop, ours) = (name("hop.example."), Name::from_ascii(format!("{service}.service.consul.")).unwrap());
        reply.add_answer(Record::from_rdata(owner, 300, RData::CNAME(rdata::CNAME(hop.clone()))));
        reply.add_answer(Record::from_rdata(hop, 300, RData::CNAME(rdata::CNAME(ours.clone()))));
        owner = ours;
    }
    let data = match query.queries[0].query_type {
        _ if label == "missing" => None,
        RecordType::HTTPS => {
            Some(RData::Unknown { code: RecordType::HTTPS, rdata: rdata::NULL::with(ODD_DATA.into()) })
        }
        A => Some(RData::A(V4.parse().unwrap())),
        AAAA => Some(RData::AAAA(V6.parse().unwrap())),
        PTR => Some(RData::PTR(rdata::PTR(name("www.example.")))),
        _ => None,
    };
    let ttl = if label == "brief" { 1 } else { 300 };
    let soa = rdata::SOA::new(name("ns.example."), name("x.example."), 1, 1, 1, 1, 120);
    match data {
        Some(data) => reply.add_answer(Record::from_rdata(owner, ttl, data)),
        None => reply.add_authority(Record::from_rdata(name("example."), 300, RData::SOA(soa))),
    };
    reply
}

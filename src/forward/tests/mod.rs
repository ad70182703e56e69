//! Unit tests of the forwarder, and the scripted loopback upstream that they share.

mod answers;
mod caching;
mod upstreams;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hickory_proto::op::{Message, OpCode, ResponseCode};
use hickory_proto::rr::{Name, RData, Record, RecordType, rdata};
use tokio::net::UdpSocket;

use super::question::wire_name;
use super::{Answer, Error, Forwarder, Question, Settings, Stats, Upstream};

const NAME: &str = "www.example.";

fn name(text: &str) -> Name {
    Name::from_ascii(text).unwrap()
}

fn a(owner: &str, ttl: u32, host: u16) -> Record {
    let ip = Ipv4Addr::from_bits(0xC612_0000 | u32::from(host));
    Record::from_rdata(name(owner), ttl, RData::A(ip.into()))
}

fn soa(ttl: u32, minimum: u32) -> Record {
    let data = rdata::SOA::new(name("ns.example."), name("x.example."), 1, 1, 1, 1, minimum);
    Record::from_rdata(name("example."), ttl, RData::SOA(data))
}

fn reply(query: &Message, code: ResponseCode) -> Message {
    let mut reply = Message::error_msg(query.id, OpCode::Query, code);
    reply.metadata.recursion_available = true;
    reply.add_queries(query.queries.clone());
    reply
}

fn reply_with_a(query: &Message, ttl: u32, host: u16) -> Message {
    let mut reply = reply(query, ResponseCode::NoError);
    reply.add_answer(a(&query.queries[0].name.to_ascii(), ttl, host));
    reply
}

/// Answers each UDP query with what its script gives for it and for its number, counted from 0.
struct Scripted {
    address: SocketAddr,
    seen: Arc<Mutex<Vec<(Message, SocketAddr)>>>,
}

impl Scripted {
    async fn start(script: impl Fn(&Message, usize) -> Vec<Message> + Send + 'static) -> Self {
        Self::on(UdpSocket::bind("127.0.0.1:0").await.unwrap(), script)
    }

    fn on(socket: UdpSocket, script: impl Fn(&Message, usize) -> Vec<Message> + Send + 'static) -> Self {
        let address = socket.local_addr().unwrap();
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&seen);
        tokio::spawn(async move {
            let mut packet = [0; 512];
            for number in 0.. {
                let (length, client) = socket.recv_from(&mut packet).await.unwrap();
                let query = Message::from_vec(&packet[..length]).unwrap();
                log.lock().unwrap().push((query.clone(), client));
                for reply in script(&query, number) {
                    let bytes = reply.to_vec().unwrap();
                    socket.send_to(&bytes, client).await.unwrap();
                }
            }
        });
        Self { address, seen }
    }

    async fn answering(ttl: u32, host: u16) -> Self {
        Self::start(move |query, _| vec![reply_with_a(query, ttl, host)]).await
    }

    async fn silent() -> Self {
        Self::start(|_, _| Vec::new()).await
    }

    /// How many forwards arrived. A resent packet does not count again.
    fn asked(&self) -> usize {
        let seen = self.seen.lock().unwrap();
        let forwards = seen.iter().map(|(query, from)| (query.id, *from));
        forwards.collect::<std::collections::HashSet<_>>().len()
    }
}

fn settings(upstreams: &[&Scripted]) -> Settings {
    let addresses = upstreams.iter().map(|u| Upstream::Address(u.address));
    Settings { upstreams: addresses.collect(), ..Settings::default() }
}

fn start(settings: &Settings) -> (Arc<Forwarder>, Arc<Stats>) {
    let stats = Arc::<Stats>::default();
    (Forwarder::new(settings, &[], stats.clone()).unwrap(), stats)
}

async fn ask(forwarder: &Arc<Forwarder>, text: &str) -> Result<Arc<Answer>, Error> {
    let name = wire_name(text).unwrap();
    let question = Question::plain(&name, RecordType::A);
    forwarder.resolve(question).await
}

/// The number that [`a`] put in the first address.
fn host(answer: &Answer) -> u16 {
    match answer.answers()[0].data {
        RData::A(address) => address.to_bits() as u16,
        ref other => panic!("not an address: {other}"),
    }
}

async fn until(mut condition: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    let limit = Duration::from_secs(30);
    tokio::time::timeout(limit, waiting).await.unwrap();
}

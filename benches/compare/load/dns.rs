//! DNS load: as fast as the server answers, or at a fixed rate whether it answers or not.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use super::Tally;
use super::queries::{COUNT, Queries};
use super::transport::{BATCH, Tcp, Transport, Udp};
use crate::support::{Reply, eventually};

/// A query is lost once this many later ones have been sent, and its ID is about to be used again.
const HORIZON: usize = COUNT - BATCH;
/// How long the last replies of a turn are waited for.
const DRAIN: Duration = Duration::from_secs(1);
/// Queries go out in batches of at least this many.
const BURST: usize = 32;

/// How the queries travel, and how many are in flight.
#[derive(Clone, Copy)]
pub enum Pipe {
    /// As many as a socket with the kernel's default buffer holds.
    Udp,
    /// Milliseconds of work, so that the server stays busy while a registry has the client's core.
    DeepUdp,
    Tcp,
}

pub fn flood(server: SocketAddr, queries: &Queries, pipe: Pipe, length: Duration) -> Tally {
    match pipe {
        Pipe::Udp => Flow::new(Udp::connect(server, queries.length), queries).flood(160, Duration::ZERO, length),
        Pipe::DeepUdp => {
            let udp = Udp::connect(server, queries.length);
            let window = udp.capacity().min(4096);
            Flow::new(udp, queries).flood(window, Duration::from_nanos(100) * window as u32, length)
        }
        Pipe::Tcp => Flow::new(Tcp::connect(server, queries.length), queries).flood(256, Duration::ZERO, length),
    }
}

/// Asks until every service has been answered, which fills any cache. A wrong reply is fatal.
pub fn warm_up(server: SocketAddr, queries: &Queries) {
    let mut length = Duration::from_millis(50);
    eventually("an answer for every service", || {
        length = (length * 2).min(Duration::from_secs(5));
        let tally = flood(server, queries, Pipe::Udp, length);
        assert_eq!(tally.wrong, 0, "{server} gives wrong replies");
        tally.lost == 0 && tally.correct >= queries.pass.into()
    });
}

/// The delay of each query in microseconds, from when it was due, so a stall cannot hide by holding
/// queries back. Without a correct reply it is infinite.
pub fn paced(server: SocketAddr, queries: &Queries, rate: f64, length: Duration) -> (Tally, Vec<f64>) {
    let mut flow = Flow::new(Udp::connect(server, queries.length), queries);
    let mut delays = vec![f64::INFINITY; (rate * length.as_secs_f64()) as usize];
    let started = Instant::now();
    while (flow.sent < delays.len() || flow.in_flight > 0) && started.elapsed() < length + DRAIN {
        let due = ((started.elapsed().as_secs_f64() * rate) as usize + 1).min(delays.len());
        if due > flow.sent {
            flow.send(due - flow.sent);
        }
        flow.receive(|sequence| delays[sequence] = (started.elapsed().as_secs_f64() - sequence as f64 / rate) * 1e6);
    }
    (flow.finish(length), delays)
}

/// Offers a rate that the server need not keep up with, and sleeps between batches.
pub fn offer(server: SocketAddr, queries: &Queries, rate: f64, length: Duration) -> Tally {
    let mut flow = Flow::new(Udp::connect(server, queries.length), queries);
    let started = Instant::now();
    while started.elapsed() < length {
        let is_due = started.elapsed().as_secs_f64() * rate >= (flow.sent + BATCH) as f64;
        if is_due {
            flow.send(BATCH);
        }
        let before = flow.in_flight;
        flow.receive(|_| {});
        if !is_due && flow.in_flight == before {
            std::thread::sleep(Duration::from_micros(500));
        }
    }
    flow.finish(length)
}

/// Keeps account of the queries in flight.
struct Flow<'a, T> {
    transport: T,
    queries: &'a Queries,
    /// By ID.
    is_pending: Vec<bool>,
    sent: usize,
    in_flight: usize,
    tally: Tally,
}

impl<'a, T: Transport> Flow<'a, T> {
    fn new(transport: T, queries: &'a Queries) -> Self {
        Self { transport, queries, is_pending: vec![false; COUNT], sent: 0, in_flight: 0, tally: Tally::default() }
    }

    /// With nothing to do it sleeps for `rest`, or spins if that is zero.
    fn flood(mut self, window: usize, rest: Duration, length: Duration) -> Tally {
        let started = Instant::now();
        let mut last_reply = length;
        loop {
            let now = started.elapsed();
            while now < length && window - self.in_flight >= BURST {
                self.send(window - self.in_flight);
            }
            if self.in_flight == 0 || now > length + DRAIN {
                return self.finish(last_reply);
            }
            let before = self.in_flight;
            self.receive(|_| {});
            if self.in_flight < before {
                last_reply = last_reply.max(now);
            }
            if before - self.in_flight < BATCH && !rest.is_zero() {
                std::thread::sleep(rest);
            }
        }
    }

    /// Sends one batch of at most `wanted` queries.
    fn send(&mut self, wanted: usize) {
        let first = self.sent % COUNT;
        let ids = first..(first + wanted.min(BATCH)).min(COUNT);
        for id in ids.clone() {
            self.is_pending[id] = true;
            if std::mem::take(&mut self.is_pending[(id + COUNT - HORIZON) % COUNT]) {
                self.in_flight -= 1;
                self.tally.lost += 1;
            }
        }
        self.sent += ids.len();
        self.in_flight += ids.len();
        self.transport.send(self.queries.packets(ids));
    }

    /// Tells `on_correct` how many queries were sent before each one that is answered.
    fn receive(&mut self, mut on_correct: impl FnMut(usize)) {
        self.transport.receive(|reply| {
            let id = reply.first_chunk().map(|id| usize::from(u16::from_be_bytes(*id)));
            let Some(id) = id.filter(|&id| std::mem::take(&mut self.is_pending[id])) else { return };
            self.in_flight -= 1;
            if self.queries.is_answered_by(id, reply) {
                self.tally.correct += 1;
                on_correct(self.sent - 1 - (self.sent - 1 - id) % COUNT);
            } else {
                if self.tally.wrong == 0 {
                    eprintln!("a wrong reply:\n{}", Reply::parse(reply.to_vec()).message);
                }
                self.tally.wrong += 1;
            }
        });
    }

    fn finish(self, elapsed: Duration) -> Tally {
        Tally { lost: self.tally.lost + self.in_flight as u64, elapsed, ..self.tally }
    }
}

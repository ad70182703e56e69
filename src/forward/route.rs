//! The upstreams of one zone, and the order and pace in which a question tries them.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use hickory_proto::rr::Name;
use tokio::time::{Instant, sleep, timeout_at};

use super::decode::Response;
use super::exchange::{Failure, exchange};
use super::peer::{Blame, Peer};
use super::question::Request;
use super::servers::Servers;
use super::settings::{Upstream, Zone, sockets_for};
use super::{Error, Stats};

/// How long an upstream has to itself before the next is asked as well.
const HEAD_START: Duration = Duration::from_millis(500);

pub(super) struct Route {
    pub zone: Zone,
    pub servers: Servers,
    /// One for each of the servers, as they were last read.
    peers: ArcSwap<Vec<Arc<Peer>>>,
    /// How many upstreams one question may be waiting for. The bound on descriptors counts on it.
    most_at_once: usize,
}

impl Route {
    pub fn new(zone: Zone, upstreams: &[Upstream], own: &[SocketAddr]) -> anyhow::Result<Self> {
        let servers = Servers::open(upstreams, own)?;
        let route = Self { zone, servers, peers: ArcSwap::default(), most_at_once: sockets_for(upstreams) };
        route.set_peers(&route.servers.current());
        Ok(route)
    }

    /// `false` if the settings give an empty list. A resolv.conf counts even before it lists a server.
    pub fn is_forwarded(&self) -> bool {
        self.most_at_once > 0
    }

    pub fn peers(&self) -> Arc<Vec<Arc<Peer>>> {
        self.peers.load_full()
    }

    /// Says whether that is a change. A server that stays keeps its history.
    pub fn set_peers(&self, addresses: &[SocketAddr]) -> bool {
        let old = self.peers();
        if old.iter().map(|peer| &peer.address).eq(addresses) {
            return false;
        }
        let peer = |&address| match old.iter().find(|peer| peer.address == address) {
            Some(known) => Arc::clone(known),
            None => Arc::new(Peer::new(address)),
        };
        self.peers.store(Arc::new(addresses.iter().map(peer).collect()));
        true
    }

    pub fn is_down(&self) -> bool {
        self.peers().iter().all(|peer| peer.is_down())
    }

    /// For example `10.1.0.2:53, 10.1.0.3:53 for corp.example`.
    pub fn describe(&self) -> String {
        let addresses: Vec<_> = self.peers().iter().map(|peer| peer.address.to_string()).collect();
        let servers = match addresses.is_empty() {
            true if self.is_forwarded() => "none yet".to_owned(),
            true => "none".to_owned(),
            false => addresses.join(", "),
        };
        if self.zone == Zone::root() { servers } else { format!("{servers} for {}", self.zone) }
    }

    /// The first usable reply. A slow upstream can still win after the next has been asked.
    pub async fn ask(&self, request: &Request, timeout: Duration, stats: &Stats) -> Result<Response, Error> {
        let all = self.peers();
        let peers = in_order(&all);
        let deadline = Instant::now() + timeout;
        let head_start = HEAD_START.min(timeout / (peers.len() as u32).max(1));
        let mut waiting = peers.iter().copied();
        let mut running = FuturesUnordered::new();
        let mut failures: Vec<(&Peer, Failure)> = Vec::new();

        let winner = loop {
            running.extend(waiting.next().map(|peer| async move {
                let reply = timeout_at(deadline, exchange(peer.address, request)).await;
                (peer, reply.unwrap_or(Err(Failure::Timeout)))
            }));
            let may_ask_another = waiting.len() > 0 && running.len() < self.most_at_once;
            tokio::select! {
                finished = running.next() => match finished {
                    Some((peer, Ok(reply))) => break Some((peer, reply)),
                    Some((peer, Err(failure))) => failures.push((peer, failure)),
                    None => break None,
                },
                () = sleep(head_start), if may_ask_another => {}
            }
        };

        if let Some((winner, _)) = winner {
            winner.note_answer();
            for &overtaken in peers.iter().take_while(|peer| peer.address != winner.address) {
                if failures.iter().all(|(peer, _)| peer.address != overtaken.address) {
                    failures.push((overtaken, Failure::Timeout));
                }
            }
        }
        note_misses(&failures, &request.query.name, winner.is_some(), stats);

        // An upstream's own explanation tells the client more than another's silence.
        failures.sort_by_key(|(_, failure)| failure.explanation().is_none());
        match (winner, failures.into_iter().next(), all.first()) {
            (Some((_, reply)), ..) => Ok(reply),
            (None, Some((peer, failure)), _) => Err(Error::Upstream(peer.address, failure)),
            (None, None, Some(looping)) => Err(Error::Loop(looping.address)),
            (None, None, None) => Err(Error::NoServerYet),
        }
    }
}

/// As configured, with failing upstreams last and looping ones left out.
fn in_order(peers: &[Arc<Peer>]) -> Vec<&Peer> {
    let mut ranked: Vec<_> = peers.iter().filter_map(|peer| Some((peer.rank()?, &**peer))).collect();
    ranked.sort_by_key(|&(rank, _)| rank);
    ranked.into_iter().map(|(_, peer)| peer).collect()
}

fn note_misses(failures: &[(&Peer, Failure)], name: &Name, has_another_answered: bool, stats: &Stats) {
    for (peer, failure) in failures.iter().filter(|(_, failure)| *failure != Failure::NoSocket) {
        stats.upstream_errors.inc();
        let blame = if has_another_answered || failure.is_silence() { Blame::Server } else { Blame::Name };
        peer.note_miss(name, failure, blame);
    }
}

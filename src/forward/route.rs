//! The upstreams of one zone, and the order and pace in which a question tries them.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use hickory_proto::op::Message;
use tokio::time::{Instant, sleep, timeout_at};

use super::exchange::{Failure, exchange};
use super::peer::Peer;
use super::question::Request;
use super::settings::Zone;
use super::{Error, Stats};

/// How long an upstream has to itself before the next is asked as well.
const HEAD_START: Duration = Duration::from_millis(500);

pub(super) struct Route {
    pub zone: Zone,
    pub peers: Vec<Arc<Peer>>,
}

impl Route {
    pub fn new(zone: Zone, servers: Vec<SocketAddr>) -> Self {
        let peers = servers.into_iter().map(Peer::new).map(Arc::new).collect();
        Self { zone, peers }
    }

    pub fn is_down(&self) -> bool {
        self.peers.iter().all(|peer| peer.is_troubled())
    }

    /// The first usable reply. A slow upstream can still win after the next has been asked.
    pub async fn ask(&self, request: &Request, timeout: Duration, stats: &Stats) -> Result<Message, Error> {
        let peers = self.in_order();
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
            tokio::select! {
                finished = running.next() => match finished {
                    Some((peer, Ok(reply))) => break Some((peer, reply)),
                    Some((peer, Err(failure))) => failures.push((peer, failure)),
                    None => break None,
                },
                () = sleep(head_start), if waiting.len() > 0 => {}
            }
        };

        if let Some((winner, _)) = winner {
            winner.note_answer();
            for &peer in peers.iter().take_while(|p| p.address != winner.address) {
                if failures.iter().all(|(p, _)| p.address != peer.address) {
                    failures.push((peer, Failure::Timeout));
                }
            }
        }
        stats.upstream_errors.inc_by(failures.len() as u64);
        for (peer, failure) in &failures {
            // An error reply that no other upstream can better is the name's fault.
            if winner.is_some() || matches!(failure, Failure::Timeout | Failure::Unreachable(_)) {
                peer.note_failure(failure);
            }
        }

        match (winner, failures.into_iter().next(), self.peers.first()) {
            (Some((_, reply)), ..) => Ok(reply),
            (None, Some((peer, failure)), _) => Err(Error::Upstream(peer.address, failure)),
            (None, None, Some(looping)) => Err(Error::Loop(looping.address)),
            (None, None, None) => Err(Error::NoUpstream),
        }
    }

    /// As configured, with failing upstreams last and looping ones left out.
    fn in_order(&self) -> Vec<&Peer> {
        let mut ranked: Vec<_> = (self.peers.iter()).filter_map(|peer| Some((peer.rank()?, &**peer))).collect();
        ranked.sort_by_key(|&(rank, _)| rank);
        ranked.into_iter().map(|(_, peer)| peer).collect()
    }
}

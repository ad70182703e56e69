//! Finds forwarding loops. Each upstream is asked for a random name, and if a client then asks
//! us for that name, the upstream leads back here. The same probe shows whether it is alive.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hickory_proto::rr::RecordType;

use super::exchange::{Failure, exchange};
use super::peer::{Blame, Peer};
use super::route::Route;
use super::settings::Zone;
use super::{Error, Question, Stats};

const LABEL_PREFIX: &str = "keyway-probe-";
const INTERVAL: Duration = Duration::from_secs(60);
/// For an upstream that loops, or that fails as it would in a loop that formed lately.
const INTERVAL_IN_DOUBT: Duration = Duration::from_secs(3);

pub(super) async fn keep_probing(peer: Arc<Peer>, zone: Zone, timeout: Duration) {
    loop {
        probe(&peer, &zone, timeout).await;
        let probed = Instant::now();
        loop {
            tokio::time::sleep(INTERVAL_IN_DOUBT).await;
            if peer.is_in_doubt() || probed.elapsed() >= INTERVAL {
                break;
            }
        }
    }
}

async fn probe(peer: &Peer, zone: &Zone, timeout: Duration) {
    // A new name each time, so that no cache on the way can answer it.
    let token = super::unpredictable();
    let label = format!("{LABEL_PREFIX}{token:016x}");
    let name = [&[label.len() as u8], label.as_bytes(), zone.wire()].concat();
    let Ok(request) = Question::plain(&name, RecordType::TXT).to_request() else {
        return; // The zone's name leaves no room for the label.
    };
    peer.begin_probe(token);
    match tokio::time::timeout(timeout, exchange(peer.address, &request)).await {
        Ok(Ok(_)) => peer.note_probe_answer(),
        Ok(Err(failure @ Failure::Unreachable(_))) => peer.note_miss(&request.query.name, &failure, Blame::Server),
        // A server that is meant for a few names only may well refuse this one.
        Ok(Err(_)) => {}
        Err(_) => peer.note_probe_timeout(),
    }
    if peer.end_probe(token) {
        let address = peer.address;
        tracing::info!("upstream {address} no longer forwards back to this server, and is in use");
    }
}

/// Fails if `name` is one of this route's probes, and takes the upstream that it went to out of
/// use. Another server's probe is an ordinary name.
pub(super) fn check(route: &Route, name: &[u8], stats: &Stats) -> Result<(), Error> {
    if let Some(token) = token_in(name)
        && let Some(peer) = route.peers().iter().find(|p| p.was_probed_with(token))
    {
        if peer.note_returned_probe(token) {
            stats.loops.inc();
            tracing::error!(
                "forwarding loop: upstream {} forwards back to this server, and is out of use \
                 until that ends; point it elsewhere, or forward to another resolver",
                peer.address
            );
        }
        return Err(Error::Loop(peer.address));
    }
    Ok(())
}

fn token_in(name: &[u8]) -> Option<u64> {
    let (&length, rest) = name.split_first()?;
    let label = rest.get(..length.into())?;
    let digits = label.strip_prefix(LABEL_PREFIX.as_bytes())?;
    u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

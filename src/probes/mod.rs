//! Probes: keyway's own TCP connections to instances, which keep answers true while their registry
//! is down. `schedule.rs` decides, this file connects, and the results go to the catalog as observations.

mod schedule;
mod service;
mod stats;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior, interval, timeout};

pub use self::schedule::{Schedule, TICK};
pub use self::service::{Contact, Probe};
pub use self::stats::Stats;
use crate::catalog::Address;
use crate::directory::Directory;
use crate::net::descriptors::checks_at_once;
use crate::net::shortage;
use crate::source::Resolver;

const RESOLVE_TIMEOUT: Duration = Duration::from_secs(2);

/// It never ends, and does nothing while no policy asks for probes.
pub async fn run(directory: Arc<Directory>, resolver: Arc<dyn Resolver>, stats: Arc<Stats>) {
    let mut backlog = directory.catalog.backlog();
    let (mut schedule, mut running) = (Schedule::new(checks_at_once()), JoinSet::new());
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut has_news = true;
    loop {
        tokio::select! {
            () = backlog.gather() => has_news = true,
            Some(Ok((probe, contact))) = running.join_next() => {
                stats.count(&contact);
                schedule.finish(probe, contact, Instant::now());
            }
            _ = ticks.tick(), if has_news || !schedule.is_empty() => {
                if std::mem::take(&mut has_news) {
                    let (snapshot, changed) = backlog.take();
                    schedule.follow(&snapshot, changed, Instant::now());
                }
                for probe in schedule.start(Instant::now()) {
                    let resolver = Arc::clone(&resolver);
                    running.spawn(async move {
                        let contact = connect(&probe, &*resolver).await;
                        (probe, contact)
                    });
                }
                let observations = schedule.take_observations();
                if !observations.is_empty() {
                    directory.catalog.observe(observations).await;
                }
                stats.set_counts(schedule.counts());
            }
        }
    }
}

async fn connect(probe: &Probe, resolver: &dyn Resolver) -> Contact {
    let ips = match &probe.address {
        Address::Ip(ip) => vec![*ip],
        Address::Host(name) => match timeout(RESOLVE_TIMEOUT, resolver.resolve(name)).await {
            Ok(Ok(ips)) => ips,
            // Its clients may have a resolver that works.
            _ => return Contact::NotTried,
        },
    };
    let mut contact = Contact::NotTried;
    for address in ips.into_iter().take(2).map(|ip| SocketAddr::new(ip, probe.port)) {
        contact = match timeout(probe.timeout, TcpStream::connect(address)).await {
            Ok(Ok(_)) => return Contact::Made,
            Ok(Err(error)) => match anyhow::Error::from(error) {
                error if shortage::explains(&error) => return Contact::NotTried,
                error => Contact::Failed(format!("cannot connect to {address}: {error}").into()),
            },
            Err(_) => Contact::Failed(format!("cannot connect to {address}: it does not answer").into()),
        };
    }
    contact
}

//! The modest, steady queries that make some services count as in use.

use std::net::SocketAddr;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use crate::fleet::{self, Fleet};
use crate::support::{A, Dns};

/// Each is asked for five times a second.
pub const BUSY: Range<u32> = 0..40;
/// Each is asked for every 5 s.
pub const OCCASIONAL: Range<u32> = 40..140;
const INTERVAL: Duration = Duration::from_millis(200);
const OCCASIONAL_AT_ONCE: usize = 4;
/// Bounds the queries should the work beside them fail.
const LONGEST: Duration = Duration::from_mins(15);

/// A reply may have one instance more or less than the fleet, since the work changes services.
pub fn during<T>(server: SocketAddr, fleet: Fleet, work: impl FnOnce() -> T) -> T {
    let is_over = AtomicBool::new(false);
    let ask = || {
        let (dns, started, mut occasional) = (Dns::new(server).edns(1232), Instant::now(), OCCASIONAL.cycle());
        while !is_over.load(Relaxed) && started.elapsed() < LONGEST {
            for service in BUSY.chain(occasional.by_ref().take(OCCASIONAL_AT_ONCE)) {
                let answers = dns.ask(&fleet::domain_name(service), A).answers.len() as u32;
                assert!(answers.abs_diff(fleet.size) <= 1, "{answers} answers for service {service}");
            }
            sleep(INTERVAL);
        }
    };
    scope(|scope| {
        scope.spawn(ask);
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        is_over.store(true, Relaxed);
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

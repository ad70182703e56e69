//! Whether HTTP clients with costly requests slow DNS over TCP, which shares their threads.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::fleet;
use crate::lab::Lab;
use crate::load::churn::Churn;
use crate::load::readers::Readers;
use crate::machine::{peak_megabytes, settle};
use crate::report::{Finding, Target, rounded};
use crate::rounds::{compare, interleave, median, quantile};
use crate::servers::{Registry, Server, keyway};
use crate::support::dns::{Reply, read_frame, write_frame};
use crate::support::{A, Dns};

const QUERY_INTERVAL: Duration = Duration::from_millis(2);

pub fn both(lab: &Lab) -> Vec<Finding> {
    let registry = lab.tenth_of_large();
    let keyway = keyway::mirroring(lab, &registry);
    let server = keyway.place.http;

    let path = format!("/explain/{}", fleet::domain_name(0));
    let explainers = Readers { server, count: 100, path: &path, blocks: false };
    let explain = beside(lab, &registry, &keyway, "TCP DNS beside 100 clients of `/explain`", || {
        explainers.during(|| delays(lab, &registry, &keyway))
    });

    let watchers = Readers { server, count: 20, path: "/v1/kv/?recurse", blocks: true };
    let mut churn = Churn::new(&registry);
    let work = "TCP DNS beside 20 watchers of the KV root, 10,000 instances under churn";
    let root =
        beside(lab, &registry, &keyway, work, || churn.during(|| watchers.during(|| delays(lab, &registry, &keyway))));
    vec![explain, root.note(format!("{} MB at the peak", rounded(peak_megabytes(keyway.pid()))))]
}

/// Traefik's watch, whose every reply lists all checks.
pub fn blocking(lab: &Lab) -> Vec<Finding> {
    let registry = lab.tenth_of_large();
    let keyway = keyway::mirroring(lab, &registry);
    let (server, count) = (keyway.place.http, 1_000 / lab.options.shrink);
    let watchers = Readers { server, count, path: "/v1/health/state/any?stale", blocks: true };
    let mut churn = Churn::new(&registry);
    let work = "TCP DNS beside 1,000 watchers of every check, 10,000 instances under churn";
    let finding =
        beside(lab, &registry, &keyway, work, || churn.during(|| watchers.during(|| delays(lab, &registry, &keyway))));
    vec![finding.note(format!("{} MB at the peak", rounded(peak_megabytes(keyway.pid()))))]
}

/// `under_load` gives the delays, and the bytes that the HTTP clients read meanwhile.
fn beside(
    lab: &Lab,
    registry: &Registry,
    keyway: &Server,
    work: &str,
    mut under_load: impl FnMut() -> (Vec<f64>, u64),
) -> Finding {
    let (mut read, mut tails) = (Vec::new(), Vec::new());
    let [loaded, quiet] = interleave(lab.options.rounds, &[true, false], |&is_loaded| {
        settle(&[keyway.pid(), registry.pid()]);
        let (delays, bytes) = if is_loaded { under_load() } else { (delays(lab, registry, keyway), 0) };
        let [middle, tail] = [0.5, 0.99].map(|share| quantile(delays.iter().copied(), share));
        let (name, megabytes) = (if is_loaded { "loaded" } else { "quiet" }, bytes as f64 / 1e6);
        eprintln!("  {name:<16} median {middle:>7.0} µs  p99 {tail:>7.0} µs  {megabytes:.1} MB of HTTP");
        if is_loaded {
            read.push(megabytes);
            tails.push(tail);
        }
        middle
    });
    let read = median(read);
    compare(work, "µs", &loaded, ("quiet", &quiet), Target::AtMost(5.0))
        .note(format!("p99 {} µs; {} MB of HTTP a turn", rounded(median(tails)), rounded(read)))
        .void_if(read == 0.0, "the HTTP clients were not served")
}

/// In microseconds, of queries that are sent one at a time on one connection for one turn.
fn delays(lab: &Lab, registry: &Registry, keyway: &Server) -> Vec<f64> {
    let dns = Dns::new(keyway.place.dns).tcp();
    let query = dns.query(&fleet::domain_name(0), A).to_vec().unwrap();
    let mut connection = dns.connect().unwrap();
    connection.set_nodelay(true).unwrap();
    let (mut delays, started) = (Vec::new(), Instant::now());
    while started.elapsed() < lab.options.turn {
        sleep(QUERY_INTERVAL);
        let sent = Instant::now();
        write_frame(&mut connection, &query).unwrap();
        let reply = read_frame(&mut connection).unwrap();
        // A slow reply also counts for each query that was due meanwhile, or one long stall would be one sample.
        let waits = std::iter::successors(Some(sent.elapsed()), |wait| wait.checked_sub(QUERY_INTERVAL));
        delays.extend(waits.map(|wait| wait.as_secs_f64() * 1e6));
        // Churn fails one instance of a service at most.
        assert!(Reply::parse(reply).addresses().len() as u32 >= registry.fleet.size - 1, "a wrong reply");
    }
    delays
}

//! One change, delivered to many open streams.

use std::time::Instant;

use crate::fleet;
use crate::lab::Lab;
use crate::load::streams::Streams;
use crate::machine::{resident_megabytes, settle};
use crate::report::{Finding, rounded};
use crate::rounds::{median, millis, quantile};
use crate::servers::{Health, Registry, keyway};

const SERVICE: u32 = 0;

pub fn both(lab: &Lab) -> Vec<Finding> {
    let registry = lab.standard();
    let watch = format!("/_consul/service/{}?watch", fleet::service_name(SERVICE));
    vec![
        deliver(lab, &registry, "One change to 5,000 watchers", 5_000, &watch, "\"Instances\""),
        deliver(lab, &registry, "One change to 200 feed followers", 200, "/feed", "\"synced\""),
    ]
}

/// A stream is up to date once it has delivered `greeting`.
fn deliver(lab: &Lab, registry: &Registry, work: &str, count: u32, path: &str, greeting: &str) -> Finding {
    let keyway = keyway::mirroring(lab, registry);
    let (count, alone) = (count / lab.options.shrink, resident_megabytes(keyway.pid()));
    let streams = Streams::open(keyway.place.http, path, count);
    streams.read_until(greeting);

    let round = |round| {
        settle(&[keyway.pid(), registry.pid()]);
        let (output, written) = (format!("warning {round}."), Instant::now());
        registry.set_health([(SERVICE, Health::Warning(&output))]);
        let delays: Vec<_> = streams.read_until(&output).iter().map(|&arrival| millis(arrival - written)).collect();
        registry.set_health([(SERVICE, Health::Passing)]);
        streams.read_until(&fleet::instance_id(SERVICE, 0));
        let [first, last] = [0.0, 1.0].map(|share| quantile(delays.iter().copied(), share));
        eprintln!("  {count} streams: first after {first:.1} ms, last after {last:.1} ms");
        (first, last)
    };
    let (firsts, lasts): (Vec<_>, Vec<_>) = (0..lab.options.rounds).map(round).unzip();
    let kilobytes = (resident_megabytes(keyway.pid()) - alone) * 1e3 / f64::from(count);
    Finding::new(work, format!("{} ms to the last, {} kB each", rounded(median(lasts)), rounded(kilobytes)))
        .note(format!("{} ms to the first", rounded(median(firsts))))
}

//! One change, delivered to many xDS streams, and to one beside a blocking query.

use std::time::Instant;

use futures_util::future::join_all;

use super::freshness;
use crate::fleet;
use crate::lab::Lab;
use crate::machine::{resident_megabytes, settle};
use crate::report::{Finding, rounded};
use crate::rounds::{median, millis, quantile};
use crate::servers::{Health, Registry, keyway};
use crate::support::xds::{Client, Following, wait};

const SERVICE: u32 = 0;

pub fn both(lab: &Lab) -> Vec<Finding> {
    let registry = lab.standard();
    vec![fan_out(lab, &registry), freshness::xds(lab, &registry)]
}

fn fan_out(lab: &Lab, registry: &Registry) -> Finding {
    let (keyway, address) = keyway::with_xds(lab, registry);
    let (count, alone) = (1_000 / lab.options.shrink, resident_megabytes(keyway.pid()));
    let mut streams: Vec<_> = (0..count).map(|_| Client::to(address).following(&fleet::domain_name(SERVICE))).collect();
    let all = registry.fleet.size as usize;
    arrivals(&mut streams, all);

    let round = |_| {
        // The runtime must run once more, to send the last acknowledgements.
        wait(async { tokio::time::sleep(std::time::Duration::from_millis(100)).await });
        settle(&[keyway.pid(), registry.pid()]);
        let written = Instant::now();
        registry.set_health([(SERVICE, Health::Critical)]);
        let delays: Vec<_> = arrivals(&mut streams, all - 1).iter().map(|&arrival| millis(arrival - written)).collect();
        registry.set_health([(SERVICE, Health::Passing)]);
        arrivals(&mut streams, all);
        let [first, last] = [0.0, 1.0].map(|share| quantile(delays.iter().copied(), share));
        eprintln!("  {count} streams: first after {first:.1} ms, last after {last:.1} ms");
        (first, last)
    };
    let (firsts, lasts): (Vec<_>, Vec<_>) = (0..lab.options.rounds).map(round).unzip();
    let kilobytes = (resident_megabytes(keyway.pid()) - alone) * 1e3 / f64::from(count);
    let figure = format!("{} ms to the last, {} kB each", rounded(median(lasts)), rounded(kilobytes));
    Finding::new("One change to 1,000 xDS streams", figure).note(format!("{} ms to the first", rounded(median(firsts))))
}

/// When each stream gets its next update, which must have this many endpoints.
fn arrivals(streams: &mut [Following], endpoints: usize) -> Vec<Instant> {
    wait(join_all(streams.iter_mut().map(|stream| async move {
        assert_eq!(stream.next().await.len(), endpoints);
        Instant::now()
    })))
}

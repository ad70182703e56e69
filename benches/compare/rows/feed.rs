//! What following a gateway of 100,000 instances costs, in bytes and in memory.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;

use reqwest::Method;

use super::memory;
use crate::estate::{Estate, Style};
use crate::lab::Lab;
use crate::report::{Finding, Target, rounded};
use crate::rounds::{compare, median};
use crate::servers::{Script, Server, keyway};
use crate::support::{Http, Wire, eventually};

/// Each takes a whole sync, and the figures hardly vary.
const MOST_ROUNDS: u16 = 3;
/// One service in this many changes while the follower is away.
const CHANGED_ONE_IN: u32 = 500;
const STYLES: [(Style, &str); 2] = [(Style::Regular, "regular names"), (Style::Scheduled, "random IDs and ports")];

pub fn first_sync(lab: &Lab) -> Vec<Finding> {
    let measure = |(style, name)| {
        let estate = Estate::new(lab.large_fleet(), style);
        let script = Script::start(estate.feed());
        let gateway = gateway(lab, &estate, &script);
        let for_each = |bytes: usize| bytes as f64 / f64::from(estate.fleet.services * estate.fleet.size);
        let round = |_| {
            let wire = Wire::to(gateway.place.http);
            let (follower, bytes) = (follower(lab, &estate, wire.address), wire.bytes());
            estate.check(&follower);
            for_each(bytes)
        };
        let bytes = median((0..lab.options.rounds.min(MOST_ROUNDS)).map(round));
        Finding::bounded(format!("A follower's first sync, {name}"), bytes, 37.6, "bytes an instance")
            .note(format!("{} as plain lines", rounded(for_each(plain_bytes(&gateway)))))
    };
    STYLES.map(measure).into()
}

pub fn resume(lab: &Lab) -> Vec<Finding> {
    let mut estate = Estate::new(lab.large_fleet(), Style::Scheduled);
    let script = Script::start(estate.feed());
    let gateways = [(); 2].map(|()| gateway(lab, &estate, &script));
    let wire = Wire::to(gateways[0].place.http);
    let (follower, first) = (follower(lab, &estate, wire.address), wire.bytes() as f64 / 1e3);
    let plain = plain_bytes(&gateways[0]) as f64 / 1e3;

    let (mut random, count) = (fastrand::Rng::with_seed(1), estate.fleet.services.div_ceil(CHANGED_ONE_IN));
    let mut reconnect = |gateway: &Server| {
        wire.fall_silent();
        let changed = random.choose_multiple(0..estate.fleet.services, count as usize);
        changed.iter().for_each(|service| script.send(&estate.deploy(*service)));
        let has_changes = |keyway| changed.iter().all(|service| estate.is_served(keyway, *service));
        eventually("the changes at the gateway", || has_changes(gateway));
        assert!(!has_changes(&follower), "the follower was not cut off");
        wire.cut(gateway.place.http, usize::MAX);
        eventually("the changes at the follower", || has_changes(&follower));
        let kilobytes = wire.bytes() as f64 / 1e3;
        estate.check(&follower);
        kilobytes
    };
    let round = |round| {
        let [here, there] = [round, round + 1].map(|turn| &gateways[usize::from(turn) % 2]);
        (reconnect(here), reconnect(there))
    };
    let (same, another): (Vec<_>, Vec<_>) = (0..lab.options.rounds.min(MOST_ROUNDS)).map(round).unzip();
    let finding = |(name, kilobytes): (&str, Vec<f64>)| {
        let work = format!("A follower reconnects to {name} gateway, after {count} services have changed");
        compare(&work, "kB", &kilobytes, ("first sync", &vec![first; kilobytes.len()]), Target::AtMost(0.05))
            .note(format!("{:.2}% of the plain catalog", median(kilobytes) / plain * 100.0))
    };
    [("the same", same), ("another", another)].map(finding).into()
}

pub fn memory(lab: &Lab) -> Vec<Finding> {
    let estate = Estate::new(lab.large_fleet(), Style::Regular);
    let script = Script::start(estate.feed());
    let gateway = gateway(lab, &estate, &script);
    memory::measure(lab, &estate, &[("a feed".to_owned(), gateway.place.http)], |from| follower(lab, &estate, *from))
}

fn gateway(lab: &Lab, estate: &Estate, script: &Script) -> Server {
    keyway::with_source(lab, estate.fleet, "--feed", format!("tcp://{}", script.address))
}

fn follower(lab: &Lab, estate: &Estate, gateway: SocketAddr) -> Server {
    keyway::with_source(lab, estate.fleet, "--feed", format!("http://{gateway}/feed"))
}

/// The catalog as a reader gets it that asks for nothing more.
fn plain_bytes(gateway: &Server) -> usize {
    let feed = Http::new(&gateway.url()).request(Method::GET, "/feed").send().unwrap().error_for_status().unwrap();
    let lines = BufReader::new(feed).lines().map(Result::unwrap);
    lines.take_while(|line| !line.starts_with(r#"{"type":"synced""#)).map(|line| line.len() + 1).sum()
}

//! In a catalog that cannot be watched whole, the services in use do not wait for a dump.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::proxy::Proxy;
use super::tap::Tap;
use super::*;

/// Consul behind a proxy that can hold back every dump, so that only other requests can bring a change.
struct Large {
    consul: Consul,
    proxy: Proxy,
    holds_dumps: Arc<AtomicBool>,
    keyway: Keyway,
}

impl Large {
    fn start(keys: &str) -> Self {
        let (consul, holds_dumps) = (Consul::start(), Arc::<AtomicBool>::default());
        consul.seed(fleet(80));
        let holds = Arc::clone(&holds_dumps);
        let proxy = Proxy::start(&consul, move |call| {
            let reply = call.forward();
            wait::within(wait::DEADLINE, || (!call.path.contains("/internal/") || !holds.load(Relaxed)).then_some(()));
            reply
        });
        let keyway = following_with(&proxy.url(), keys).start();
        holds_dumps.store(true, Relaxed);
        let large = Self { consul, proxy, holds_dumps, keyway };
        // The dump that this calls for has none of a test's changes.
        large.consul.register(&added(79));
        eventually_eq("a second dump", || large.proxy.count(&["/internal/"]), 2);
        large
    }

    fn is_watched(&self, number: u16) -> bool {
        self.proxy.count(&[&format!("/service/svc-{number:04}?"), "index="]) > 0
    }

    /// Adds an instance and removes it again.
    #[track_caller]
    fn changes_reach(&self, keyway: &Keyway, number: u16) {
        self.consul.register(&added(number));
        wait_for_ports(keyway, &name(number), &[9000, 9001]);
        self.consul.deregister(&added(number));
        wait_for_ports(keyway, &name(number), &[9000]);
        assert_eq!((self.proxy.count(&["/internal/"]), self.proxy.syncs()), (2, 1));
    }
}

fn name(number: u16) -> String {
    format!("svc-{number:04}.service")
}

fn added(number: u16) -> Instance {
    Instance::new(&format!("svc-{number:04}"), "10.1.0.0", 9001)
}

fn behind(keyway: &Keyway, number: u16) -> Option<u64> {
    keyway.json(&format!("/explain/{}.consul", name(number)))["BehindSeconds"].as_u64()
}

#[test]
fn the_service_most_in_use_is_watched_and_others_are_read_once_they_are_asked_for() {
    let large = Large::start("max_watches = 1");
    let _steady = Steady::start(large.keyway.dns(), "svc-0001.service.consul", SRV);
    eventually("a watch on the busy service", || large.is_watched(1));
    large.changes_reach(&large.keyway, 1);

    large.consul.register(&added(2));
    assert_eq!(large.proxy.count(&["/service/svc-0002"]), 0);
    wait_for_ports(&large.keyway, &name(2), &[9000, 9001]);
    large.consul.deregister(&added(2));
    wait_for_ports(&large.keyway, &name(2), &[9000]);
    large.changes_reach(&large.keyway, 2);
    assert!(!large.is_watched(2));
    let reads = |name: &str| large.proxy.count(&[&format!("/service/{name}")]);
    assert!((3..80).all(|unused| reads(&format!("svc-{unused:04}")) == 0));
}

#[test]
fn a_dump_that_was_overtaken_undoes_nothing() {
    let large = Large::start("");
    large.consul.register(&added(1));
    wait_for_ports(&large.keyway, &name(1), &[9000, 9001]);
    let steady = Steady::start(large.keyway.dns(), "svc-0001.service.consul", SRV);
    large.holds_dumps.store(false, Relaxed);
    eventually_eq("the mirror to catch up", || source(&large.keyway)["BehindSeconds"].clone(), 0);
    assert!(steady.replies().iter().all(|reply| reply.ports() == [9000, 9001]));
}

#[test]
fn status_and_explain_tell_how_far_behind_the_mirror_may_be() {
    let large = Large::start("");
    let keyway = &large.keyway;
    ask(keyway, &name(1));
    eventually("the source to fall behind", || source(keyway)["BehindSeconds"].as_u64() >= Some(2));
    eventually_eq("a service in use", || behind(keyway, 1), Some(0));
    assert!(behind(keyway, 2) >= Some(2));
    assert_eq!(source(keyway)["State"], "live");
    large.holds_dumps.store(false, Relaxed);
    eventually_eq(
        "the mirror to catch up",
        || (behind(keyway, 2), source(keyway)["BehindSeconds"].as_u64()),
        (Some(0), Some(0)),
    );
}

#[test]
fn a_service_in_use_at_the_end_of_a_chain_of_followers_is_watched() {
    let large = Large::start("");
    let follow = |gateway: &Keyway| Keyway::builder().args(["--feed", &gateway.url()]).start();
    let relay = follow(&large.keyway);
    let host = follow(&relay);
    ask(&host, &name(1));
    eventually("a watch at the gateway", || large.is_watched(1));
    large.changes_reach(&host, 1);
    assert_eq!(large.keyway.json("/usage/svc-0001")["Watchers"], 1);
    eventually("the gateway's lag at the host", || behind(&host, 1) == Some(0) && behind(&host, 2) > Some(0));
}

#[test]
fn a_gateway_that_lacks_the_route_is_followed_all_the_same() {
    let consul = Consul::start();
    let gateway = following(&consul.url()).start();
    let tap = Tap::new(gateway.addr("http"));
    tap.refuse("/feed/interest");
    let follower = Keyway::builder().args(["--feed", &tap.url()]).start();
    eventually("the follower to try", || !tap.requests("/feed/interest").is_empty());
    consul.register(&web(1));
    wait_for_ports(&follower, "web.service", &[8001]);
    let source = source(&follower);
    assert_eq!((&source["State"], &source["BehindSeconds"]), (&json!("live"), &Value::Null));
    assert_eq!(tap.requests("/feed/interest").len(), 1);
}

#[test]
fn with_every_service_in_use_the_connections_stay_under_a_hundred() {
    let consul = Consul::start();
    consul.seed(fleet(300));
    let tap = Tap::new(consul.http_addr());
    let keyway = following(&tap.url()).start();
    (0..300).for_each(|number| drop(ask(&keyway, &name(number))));
    eventually("fifty watches", || tap.peak_connections() > 50);
    let mut names = (0..300).map(|number| format!("svc-{number:04}"));
    let is_watched = |name: &str| !tap.requests(&format!("/service/{name}?stale=&index=")).is_empty();
    let newcomer = names.find(|name| !is_watched(name)).unwrap();
    let _steady = Steady::start(keyway.dns(), &format!("{newcomer}.service.consul"), SRV);
    eventually("a watch to change hands", || is_watched(&newcomer));
    assert!(tap.peak_connections() < 100, "{}", tap.peak_connections());
}

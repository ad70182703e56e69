//! What clients see while the watches break.

use super::relay::Relay;
use super::server::{ADMIN, Cluster, PORT, endpoint, headless, slice};
use super::wait_for_addresses;
use crate::support::*;

pub fn a_relist_shows_no_gap(cluster: &Cluster) {
    const NAME: &str = "web.service.consul";
    // These fill the first page of the list, so that web's slice comes on the second.
    for number in 0..260 {
        cluster.apply(&slice("filler", &number.to_string(), Value::Null));
    }
    let old = slice("web", "old", [endpoint("192.0.2.1", true)]);
    cluster.apply(&headless("web"));
    cluster.apply(&old);
    let relay = Relay::to(PORT);
    let builder = Keyway::builder().args(["--log-level", "debug", "--kubeconfig"]);
    let keyway = builder.arg(cluster.kubeconfig(ADMIN, relay.port)).start();

    let steady = Steady::start(keyway.dns(), NAME, A);
    relay.interrupt(|| {
        cluster.delete(&old);
        cluster.apply(&slice("web", "new", [endpoint("192.0.2.2", true)]));
        cluster.compact();
    });
    wait_for_addresses(keyway.dns(), NAME, &["192.0.2.2"]);
    // A cut that catches a request in flight ends the session, which lists again too.
    eventually("a new list", || ["listing again", "source is stale"].iter().any(|text| keyway.log().contains(text)));
    let mut seen: Vec<_> = steady.replies().iter().map(Reply::addresses).collect();
    seen.dedup();
    assert_eq!(seen, [["192.0.2.1"], ["192.0.2.2"]]);
}

pub fn a_frozen_or_restarted_server_leaves_stale_answers(cluster: &mut Cluster) {
    const NAME: &str = "db.default.svc.cluster.local";
    cluster.apply(&headless("db"));
    cluster.apply(&slice("db", "a", [endpoint("192.0.2.11", true)]));
    let keyway = cluster.keyway(ADMIN).start();
    let steady = Steady::start(keyway.dns(), NAME, A);
    let extended_error = || keyway.dns().edns(1232).ask(NAME, A).extended_error();

    cluster.process.signal(Signal::SIGSTOP);
    assert!(keyway.wait_for_state("stale").contains("frozen"));
    assert_eq!(extended_error(), Some(3));
    cluster.process.signal(Signal::SIGCONT);
    keyway.wait_for_state("live");

    cluster.process.kill();
    assert!(keyway.wait_for_state("stale").contains("cannot reach"));
    cluster.restart();
    keyway.wait_for_state("live");
    assert_eq!(extended_error(), None);
    assert!(steady.replies().iter().all(|reply| reply.addresses() == ["192.0.2.11"]));

    cluster.apply(&slice("db", "a", [endpoint("192.0.2.12", true)]));
    wait_for_addresses(keyway.dns(), NAME, &["192.0.2.12"]);
}

//! Everything that can happen to a three-server Consul, under steady queries.

mod cluster;

use reqwest::Method;

use self::cluster::Cluster;
use crate::support::*;

const WEB: &str = "web.service.consul";
const WEBS: [&str; 3] = ["10.0.0.1", "10.0.0.2", "10.0.0.3"];

/// A new service shows only if keyway is reading from a server that works.
fn converges(keyway: &Keyway, cluster: &Cluster, service: &str, except: Option<usize>) {
    cluster.register(service, "10.0.1.1", except);
    eventually_eq(service, || keyway.addresses(&format!("{service}.service.consul")), ["10.0.1.1"]);
}

fn watch(keyway: &Keyway) -> [Steady; 2] {
    [keyway.dns(), keyway.dns().tcp()].map(|dns| Steady::start(dns, WEB, A))
}

fn assert_all_right(steady: [Steady; 2]) {
    for reply in steady.into_iter().flat_map(Steady::replies) {
        assert_eq!(reply.addresses(), WEBS, "{reply:?}");
    }
}

#[test]
fn no_answer_is_wrong_empty_or_lost() {
    let mut cluster = Cluster::start();
    WEBS.iter().for_each(|address| cluster.register("web", address, None));
    cluster.register("unasked", "10.0.2.1", None);
    // The leader comes first, so that killing it also takes the server that keyway reads.
    let leader = cluster.leader(None);
    cluster.servers.swap(0, leader);
    let addresses = cluster.servers.iter().flat_map(|server| ["--consul".to_owned(), server.http.to_string()]);
    let mut keyway = Keyway::builder().args(addresses).args(["--state-dir", "state"]).start();
    eventually_eq("the first sync", || keyway.addresses(WEB), WEBS);
    let steady = watch(&keyway);

    cluster.servers[0].kill();
    converges(&keyway, &cluster, "without-the-leader", None);

    cluster.servers[1].kill();
    // The last server reports a leader for a while yet, so the source may be live again in between.
    eventually_eq("a stale answer", || keyway.dns().edns(1232).ask(WEB, A).extended_error(), Some(3));
    cluster.start_missing();
    converges(&keyway, &cluster, "with-a-quorum-again", None);
    keyway.wait_for_state("live");
    assert_all_right(steady);

    // Each in turn, since any of them may be the one that keyway reads.
    let steady = watch(&keyway);
    for frozen in 0..3 {
        cluster.servers[frozen].signal(Signal::SIGSTOP);
        converges(&keyway, &cluster, &format!("frozen-{frozen}"), Some(frozen));
        cluster.servers[frozen].signal(Signal::SIGCONT);
        cluster.start_missing();
    }
    assert_all_right(steady);

    let steady = watch(&keyway);
    let request = |cluster: &Cluster, method| cluster.servers[cluster.leader(None)].api.request(method, "/v1/snapshot");
    let snapshot = eventually_some("a snapshot", || {
        request(&cluster, Method::GET).send().ok()?.error_for_status().ok()?.bytes().ok()
    });
    converges(&keyway, &cluster, "after-the-snapshot", None);
    eventually("the restore", || {
        request(&cluster, Method::PUT).body(snapshot.clone()).send().is_ok_and(|reply| reply.status() == 200)
    });
    eventually("the restored catalog", || keyway.ask("after-the-snapshot.service.consul", A).is_nxdomain());
    converges(&keyway, &cluster, "after-the-restore", None);
    saved::wait_for_all(&keyway);

    cluster.servers.iter_mut().for_each(cluster::Server::kill);
    keyway.wait_for_state("stale");
    assert_all_right(steady);

    keyway.restart();
    let steady = watch(&keyway);
    for (service, address) in [("unasked", "10.0.2.1"), ("after-the-restore", "10.0.1.1")] {
        let reply = keyway.dns().edns(1232).ask(&format!("{service}.service.consul"), A);
        assert_eq!((reply.addresses(), reply.extended_error()), (vec![address.to_owned()], Some(3)));
    }
    cluster.start_missing();
    converges(&keyway, &cluster, "recovered", None);
    keyway.wait_for_state("live");
    assert_all_right(steady);
}

use hickory_proto::rr::rdata::opt::EdnsOption;
use reqwest::Method;

use crate::dns::{catalog, instance};
use crate::feed::{WEB, feed_of, following};
use crate::support::keyway::command;
use crate::support::*;

fn serving() -> keyway::Builder {
    Keyway::builder()
        .catalog(catalog(["web", "old"].map(|name| instance(name, "10.0.0.1", 80, json!({"tags": ["v1"]})))))
}

fn counts(keyway: &Keyway, name: &str) -> [u64; 5] {
    let usage = keyway.json(&format!("/usage/{name}"));
    ["Count", "Dns", "Http", "Xds", "Watchers"].map(|field| usage[field].as_u64().unwrap())
}

#[test]
fn every_way_of_asking_counts_once_and_outlasts_a_crash() {
    let mut keyway = serving().args(["--state-dir", "state"]).start();
    for name in [WEB, "v1.web.service.dc1.consul", "_web._tcp.service.consul", "nosuch.web.service.consul"] {
        keyway.dns().source("127.0.0.7").ask(name, SRV);
    }
    keyway.dns().tcp().ask(WEB, A);
    let paths = [
        "/_consul/service/web/0",
        "/name/web.service.consul",
        "/v1/health/service/web",
        "/v1/kv/_consul/service/web?recurse",
    ];
    // The second time, each is given the reply that was kept.
    for path in paths.into_iter().chain(paths) {
        keyway.get(path).ok();
    }
    assert_eq!(counts(&keyway, "web"), [13, 5, 8, 0, 0]);
    assert_eq!(keyway.json("/usage/v1.web.service.consul")["Clients"], json!(["127.0.0.1", "127.0.0.7"]));

    eventually("usage to be saved", || {
        std::fs::read_to_string(keyway.path("state/usage.json")).is_ok_and(|saved| saved.contains("\"http\":8"))
    });
    keyway.restart();
    keyway.wait_ready();
    keyway.ask(WEB, A);
    assert_eq!(counts(&keyway, WEB), [14, 6, 8, 0, 0]);
    assert!(command(&keyway, "usage web").success().contains("127.0.0.7"));
    assert_eq!(command(&keyway, "usage wbe").code, Some(4));
}

#[test]
fn looking_at_a_service_is_not_using_it() {
    let keyway = serving().start();
    keyway.ask(WEB, A);
    for path in [
        "/explain/old.service.consul",
        "/history/old",
        "/usage/old",
        "/_consul/service?recurse",
        "/v1/catalog/services",
    ] {
        keyway.get(path).ok();
    }
    for name in ["old", "gone"] {
        keyway.http().header("X-Keyway-Uncounted", "1").get(&format!("/_consul/service/{name}"));
        let dns = keyway.dns().edns(1232);
        let mut query = dns.query(&format!("{name}.service.consul"), A);
        query.edns.as_mut().unwrap().options_mut().insert(EdnsOption::Unknown(65001, Vec::new()));
        dns.send(&query);
    }
    assert_eq!((keyway.json("/usage/old")["LastAsked"].take(), keyway.json("/misses")), (Value::Null, json!([])));

    let follower = following(&feed_of(&keyway)).start();
    let unused = command(&keyway, "usage --unused 7d");
    assert!(unused.stderr.contains("watching for only") && unused.stderr.contains("followers"), "{}", unused.stderr);
    let shown = unused.success();
    assert!(
        shown.contains("keyway has been watching for") && shown.contains("old.service.consul") && !shown.contains(WEB)
    );
    drop(follower);
}

#[test]
fn a_watcher_uses_its_service_for_as_long_as_it_stays() {
    let keyway = serving().start();
    let watch = keyway.http().request(Method::GET, "/_consul/service/old?watch").send().unwrap();
    eventually_eq("the watcher", || counts(&keyway, "old"), [1, 0, 1, 0, 1]);
    let unused = keyway.json("/usage?unused=1us")["Services"].take();
    assert_eq!(Vec::from_iter(unused.as_array().unwrap().iter().map(|one| &one["Name"])), [WEB]);
    drop(watch);
    eventually_eq("the watcher to go", || counts(&keyway, "old"), [1, 0, 1, 0, 0]);
}

#[cfg(feature = "xds")]
#[test]
fn each_xds_stream_is_a_watcher() {
    let keyway = serving().args(["--xds", "127.0.0.1:0"]).start();
    let client = crate::support::xds::Client::to(keyway.addr("xds"));
    let mut streams = [WEB, WEB].map(|name| client.following(name));
    streams.iter_mut().for_each(|stream| stream.wait_for_endpoints(&["10.0.0.1:80"]));
    assert_eq!(counts(&keyway, "web"), [2, 0, 0, 2, 2]);
    drop(streams);
    let after_hanging_up = || {
        crate::support::xds::wait(tokio::task::yield_now());
        counts(&keyway, "web")
    };
    eventually_eq("the watchers to go", after_hanging_up, [2, 0, 0, 2, 0]);
}

#[test]
fn an_ask_that_cannot_be_answered_counts_too() {
    let down = crate::feed::source("down", &[&format!("tcp://{}", free_addr())], "required = false");
    let keyway = serving().settings(down + "\n[aliases]\n'app.corp' = 'canary.old.service.consul'").start();
    for name in ["canary.old.service.consul", "app.corp"] {
        assert_eq!(keyway.ask(name, A).code(), ServFail, "{name}");
    }
    assert_eq!(keyway.get("/_consul/service/old/canary").status, 503);
    assert_eq!(counts(&keyway, "old"), [3, 2, 1, 0, 0]);
    assert!(keyway.get("/v1/health/service/web?tag=canary").status >= 500);
    assert_eq!(counts(&keyway, "web"), [1, 0, 1, 0, 0]);
}

#[test]
fn unused_warns_of_the_time_in_which_keyway_was_stopped() {
    let mut keyway = serving().args(["--state-dir", "state"]).start();
    keyway.stop();
    let stopped = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(48);
    let saved = json!({"version": 1, "since": "2020-01-01T00:00:00Z", "watched_seconds": 30 * 86_400, "saved": stopped,
        "services": []});
    std::fs::write(keyway.path("state/usage.json"), saved.to_string()).unwrap();
    // The second run knows of the pause only from the first one's file.
    for _ in 0..2 {
        keyway.restart();
        keyway.wait_ready();
        let hours = |length| keyway.json(&format!("/usage?unused={length}"))["StoppedSeconds"].as_u64().unwrap() / 3600;
        assert_eq!(["7d", "630m"].map(hours), [48, 10]);
        let warnings = command(&keyway, "usage --unused 7d").stderr;
        assert!(warnings.contains("was not running for 2d"), "{warnings}");
        keyway.stop();
    }
}

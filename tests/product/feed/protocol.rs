//! Reading a feed that a script writes.

use super::script::{Script, line, upsert, upsert_of};
use super::*;

#[test]
fn a_few_short_lines_are_a_registry() {
    let script = Script::serving([upsert("web", &["10.0.0.5"])]);
    let keyway = following(&script.url()).start();
    assert_eq!(keyway.addresses("web.service.dc1.consul"), ["10.0.0.5"]);
    let (_, _, port, target) = keyway.ask(WEB, SRV).srv().remove(0);
    assert_eq!((port, keyway.addresses(&target)), (80, vec!["10.0.0.5".to_owned()]));

    let instance = |address, status| json!({"address": address, "port": "80", "status": status});
    script.send(upsert_of("web", [instance("10.0.0.5", "critical"), instance("10.0.0.6", "passing")]));
    wait_for_addresses(&keyway, WEB, &["10.0.0.6"]);
    script.send(json!({"type": "remove", "service": "WEB"}));
    eventually("the service to go", || keyway.ask(WEB, A).is_nxdomain());
}

#[test]
fn a_reset_shows_only_once_it_is_synced() {
    let script = Script::serving([upsert("web", &["10.0.0.1"]), upsert("db", &["10.0.0.2"])]);
    let keyway = following(&script.url()).start();
    script.send(line("reset"));
    script.send(upsert("web", &["10.0.0.3"]));
    script.send("a line whose warning shows that the others were read");
    keyway.wait_for_log("skipped");
    assert_eq!([keyway.addresses(WEB), keyway.addresses(DB)], [["10.0.0.1"], ["10.0.0.2"]]);

    script.send(line("synced"));
    wait_for_addresses(&keyway, WEB, &["10.0.0.3"]);
    assert!(keyway.ask(DB, A).is_nxdomain());
}

#[test]
fn malformed_lines_are_skipped_and_counted() {
    let script = Script::serving([upsert("web", &["10.0.0.1"])]);
    let keyway = following(&script.url()).start();
    script.send("{\"type\":\"upsert\",");
    script.send(upsert_of("web", [json!({"host": "10.0.0.9"})]));
    script.send(upsert_of("db", [json!({"address": "10.0.0.8", "port": -1}), json!({"address": "10.0.0.2"})]));
    wait_for_addresses(&keyway, DB, &["10.0.0.2"]);
    assert_eq!(keyway.addresses(WEB), ["10.0.0.1"]);
    assert_eq!(status(&keyway, 0)["State"], "live");
    keyway.wait_for_log("-1 is not a port");
    let metrics = keyway.get("/metrics").body;
    assert!(metrics.lines().any(|line| line.contains("skipped") && line.ends_with(" 3")), "{metrics}");
}

#[test]
fn silence_is_a_fault() {
    let script = Script::serving([upsert("web", &["10.0.0.1"])]);
    let keyway = Keyway::builder().settings(source("feed", &[&script.url()], "heartbeat_timeout = '1s'")).start();
    script.fall_silent();
    keyway.wait_for_log("no heartbeat");
    assert!(is_stale(&keyway, WEB));
    assert_eq!(keyway.addresses(WEB), ["10.0.0.1"]);
}

#[test]
fn heartbeats_do_not_keep_a_catalog_current_while_the_next_fails_to_arrive() {
    let script = Script::serving([upsert("web", &["10.0.0.1"])]);
    let keyway = Keyway::builder().settings(source("feed", &[&script.url()], "heartbeat_timeout = '2s'")).start();
    script.send(line("reset"));
    keyway.wait_for_log("slow to send its new catalog");
    eventually("a stale answer", || is_stale(&keyway, WEB));
    script.send(upsert("web", &["10.0.0.3"]));
    script.send(line("synced"));
    wait_for_addresses(&keyway, WEB, &["10.0.0.3"]);
    eventually("a sure answer", || !is_stale(&keyway, WEB));
}

#[test]
fn a_newer_protocol_is_refused() {
    let script = Script::serving([json!({"type": "reset", "version": 2}), upsert("web", &["10.0.0.1"])]);
    let keyway = following(&script.url()).start_unready();
    wait_for_error(&keyway, "version 2");
    assert_eq!(keyway.ask(WEB, A).code(), ServFail);
}

#[test]
fn it_fails_over_without_a_gap() {
    let (dead, first) = (Script::down(), Script::serving([upsert("web", &["10.0.0.1"])]));
    let second = Script::serving([upsert("web", &["10.0.0.2"])]);
    let keyway = following(&dead.url()).args(["--feed", &first.url(), "--feed", &second.url()]).start();
    assert_eq!(keyway.addresses(WEB), ["10.0.0.1"]);
    let steady = Steady::start(keyway.dns(), WEB, A);
    first.kill();
    wait_for_addresses(&keyway, WEB, &["10.0.0.2"]);
    assert!(!is_stale(&keyway, WEB));
    assert!(steady.replies().iter().all(|reply| reply.addresses().len() == 1));
}

#[test]
fn a_subset_holds_even_if_the_feed_sends_everything() {
    let script = Script::serving(["web", "web2", "db-eu"].map(|name| upsert(name, &["10.0.0.1"])));
    let keyway = Keyway::builder().settings(source("feed", &[&script.url()], "services = ['Web', 'db*']")).start();
    assert_eq!([keyway.addresses(WEB), keyway.addresses("db-eu.service.consul")], [["10.0.0.1"]; 2]);
    assert!(keyway.ask("web2.service.consul", A).is_nxdomain());
    assert!(keyway.startup_text().contains("only web, db*"));
}

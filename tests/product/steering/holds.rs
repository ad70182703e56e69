use std::time::{Duration, Instant};

use super::*;
use crate::feed::script::{Script, line, upsert, upsert_of};
use crate::feed::{WEB, feed_of, following, is_stale, source, status, wait_for_addresses};

fn web(statuses: [&str; 2]) -> Value {
    upsert_of(
        "web",
        (1..).zip(statuses).map(|(last, status)| json!({"address": format!("10.0.0.{last}"), "status": status})),
    )
}

#[test]
fn an_instance_that_recovers_is_held_down_unless_nothing_else_is_left() {
    let script = Script::serving([web(["passing", "critical"])]);
    let keyway = following(&script.url()).settings("defaults.hold_down = '1h'").start();
    script.send(web(["passing", "passing"]));
    eventually("the hold-down", || keyway.get("/_consul/service/web?health=any").body.contains("keyway:hold-down"));
    assert_eq!(keyway.addresses(WEB), ["10.0.0.1"]);
    assert_explains(&keyway, "web", &["hold-down: 1 left out", "it is held down"]);
    assert_eq!(keyway.json("/v1/health/service/web?passing").as_array().unwrap().len(), 2);

    script.send(web(["critical", "passing"]));
    wait_for_addresses(&keyway, WEB, &["10.0.0.2"]);
    assert_explains(&keyway, "web", &["but nothing better is left"]);
}

#[test]
fn a_hold_down_ends_by_itself_and_wakes_watchers() {
    let script = Script::serving([web(["passing", "critical"])]);
    let keyway = following(&script.url()).settings("defaults.hold_down = '1s'").start();
    let mut lines = watch(&keyway, "/_consul/service/web");
    assert_eq!(lines.next().unwrap(), ["10.0.0.1"]);
    let recovered = Instant::now();
    script.send(web(["passing", "passing"]));
    assert_eq!(lines.next().unwrap(), ["10.0.0.1", "10.0.0.2"]);
    assert!(recovered.elapsed() >= Duration::from_secs(1));
}

fn five_services() -> Script {
    Script::serving(["web", "db", "api", "cache", "queue"].map(|name| upsert(name, &["10.0.0.1", "10.0.0.2"])))
}

fn come_back_with(script: &Script, service: Value) {
    script.send(format!("{}\n{service}\n{}", line("reset"), line("synced")));
}

fn mass_removals(keyway: &Keyway) -> bool {
    keyway.get("/metrics").body.contains("keyway_source_mass_removals_total{source=\"main\"} 1")
}

#[test]
fn what_a_mass_removal_took_is_served_as_stale_until_it_registers_again() {
    let script = five_services();
    let settings = format!("state_dir = 'state'\n{}", source("main", &[&script.url()], "hold_removals = '1h'"));
    let mut gateway = Keyway::builder().settings(&settings).start();
    let follower = following(&feed_of(&gateway)).start();
    come_back_with(&script, upsert("db", &["10.0.0.1"]));
    for keyway in [&gateway, &follower] {
        eventually("the hold", || is_stale(keyway, WEB));
        assert_eq!([WEB, "db.service.consul"].map(|name| keyway.addresses(name).len()), [2, 2]);
    }
    assert!(mass_removals(&gateway) && status(&gateway, 0)["Warnings"][0].as_str().unwrap().contains("9 of its 10"));
    gateway.wait_for_log("mass removal");

    gateway.stop();
    // Otherwise the script would replay the removal.
    script.kill();
    script.up([upsert("db", &["10.0.0.1"])]);
    gateway.restart();
    script.send(upsert("web", &["10.0.0.1", "10.0.0.2"]));
    eventually("web to be live", || gateway.addresses(WEB).len() == 2 && !is_stale(&gateway, WEB));
    assert!(is_stale(&gateway, "api.service.consul"));
    // Once it has registered again, its registry's word is all that counts.
    script.send(upsert("web", &["10.0.0.1"]));
    wait_for_addresses(&gateway, WEB, &["10.0.0.1"]);

    gateway.write_settings(settings.replace("1h", "1ms"));
    gateway.signal(Signal::SIGHUP);
    for keyway in [&gateway, &follower] {
        eventually("the hold to end", || keyway.ask("api.service.consul", A).is_nxdomain());
    }
}

#[test]
fn without_the_setting_it_is_a_warning_and_a_smaller_loss_is_neither_held_nor_counted() {
    let script = five_services();
    let [plain, holding] = ["", "hold_removals = '1h'"]
        .map(|more| Keyway::builder().settings(source("main", &[&script.url()], more)).start());
    script.send(json!({"type": "remove", "service": "queue"}));
    eventually("the one service to go", || holding.ask("queue.service.consul", A).is_nxdomain());
    assert!(!mass_removals(&holding));

    come_back_with(&script, upsert("db", &["10.0.0.1"]));
    eventually("the loss", || plain.ask(WEB, A).is_nxdomain());
    assert!(mass_removals(&plain) && status(&plain, 0)["Warnings"][0].as_str().unwrap().contains("hold_removals"));
    assert_eq!(status(&plain, 0)["State"], "live");
}

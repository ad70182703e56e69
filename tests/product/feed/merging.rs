//! Several sources under one name, `max_stale` and `grace`.

use std::time::{Duration, Instant};

use super::script::{Script, upsert, upsert_of};
use super::*;

fn both(first: &Script, second: &Script) -> keyway::Builder {
    Keyway::builder().settings(source("first", &[&first.url()], "") + &source("second", &[&second.url()], ""))
}

fn instances(keyway: &Keyway) -> Vec<String> {
    let web = keyway.json("/_consul/service/web");
    let describe = |one: &Value| format!("{}:{} {}", one["Address"], one["Port"], one["Source"]).replace('"', "");
    web["Instances"].as_array().unwrap().iter().map(describe).collect()
}

fn stale_for(seconds: u32) -> Value {
    json!({"type": "heartbeat", "stale_seconds": seconds})
}

#[test]
fn a_service_is_the_union_and_of_duplicates_the_live_then_the_earlier_wins() {
    let first = Script::serving([upsert("web", &["10.0.0.1", "10.0.0.2"])]);
    let second = Script::serving([upsert_of("Web", [80, 81].map(|port| json!({"address": "10.0.0.2", "port": port})))]);
    let keyway = both(&first, &second).start();
    assert_eq!(instances(&keyway), ["10.0.0.1:80 first", "10.0.0.2:80 first", "10.0.0.2:81 second"]);
    assert_eq!(keyway.addresses(WEB), ["10.0.0.1", "10.0.0.2"]);

    first.kill();
    wait_for_state(&keyway, 0, "stale");
    assert_eq!(instances(&keyway), ["10.0.0.1:80 first", "10.0.0.2:80 second", "10.0.0.2:81 second"]);
}

#[test]
fn a_long_stale_source_yields_to_live_healthy_instances_only() {
    let first = Script::serving([upsert("web", &["10.0.0.1"]), upsert("db", &["10.0.0.3"])]);
    let second = Script::serving([upsert("web", &["10.0.0.2"])]);
    let keyway = both(&first, &second).start();
    first.send(stale_for(200));
    wait_for_state(&keyway, 0, "stale");
    assert_eq!(keyway.addresses(WEB), ["10.0.0.1", "10.0.0.2"]);

    first.send(stale_for(301));
    wait_for_addresses(&keyway, WEB, &["10.0.0.2"]);
    assert_eq!(keyway.addresses(DB), ["10.0.0.3"]);
    second.send(upsert_of("web", [json!({"address": "10.0.0.2", "status": "critical"})]));
    wait_for_addresses(&keyway, WEB, &["10.0.0.1"]);
}

#[test]
fn one_failure_leaves_the_other_source_alone() {
    let (first, second) =
        (Script::serving([upsert("web", &["10.0.0.1"])]), Script::serving([upsert("db", &["10.0.0.2"])]));
    let keyway = both(&first, &second).start();
    first.kill();
    eventually("web to be stale", || is_stale(&keyway, WEB));
    second.send(upsert("db", &["10.0.0.3"]));
    wait_for_addresses(&keyway, DB, &["10.0.0.3"]);
    assert!(!is_stale(&keyway, DB));
    assert!(keyway.ask(NOWHERE, A).is_nxdomain());
}

#[test]
fn until_every_source_has_synced_a_miss_is_a_failure() {
    let (first, second) = (Script::down(), Script::serving([upsert("db", &["10.0.0.2"])]));
    let keyway = both(&first, &second).start_unready();
    wait_for_addresses(&keyway, DB, &["10.0.0.2"]);
    assert_eq!(keyway.ask(NOWHERE, A).code(), ServFail);
    assert_eq!([keyway.get("/_consul/service/nowhere").status, keyway.get("/readyz").status], [503; 2]);

    first.up([]);
    keyway.wait_ready();
    assert!(keyway.ask(NOWHERE, A).is_nxdomain());
}

#[test]
fn past_max_stale_names_fail_and_are_never_empty() {
    let script = Script::serving([upsert("web", &["10.0.0.1"])]);
    let keyway = Keyway::builder().settings(source("feed", &[&script.url()], "max_stale = '1s'")).start();
    let steady = Steady::start(keyway.dns(), WEB, A);
    let killed = Instant::now();
    script.kill();
    eventually_eq("web to fail", || keyway.ask(WEB, A).code(), ServFail);
    assert!(killed.elapsed() >= Duration::from_secs(1));
    assert_eq!(status(&keyway, 0)["State"], "failed");

    script.up([upsert("web", &["10.0.0.2"])]);
    wait_for_addresses(&keyway, WEB, &["10.0.0.2"]);
    assert!(steady.replies().iter().all(|reply| reply.code() == ServFail || reply.addresses().len() == 1));
}

/// Five instances of `db`. The agents of the first `lost` are failing.
fn fleet(lost: u8, primary: u8, in_maintenance: u8) -> Value {
    let instance = |number: u8| {
        let agent = json!({"id": "serfHealth", "status": if number <= lost { "critical" } else { "passing" }});
        let maintenance = (number == in_maintenance).then(|| json!({"id": "_node_maintenance", "status": "critical"}));
        let checks = Value::from_iter([agent].into_iter().chain(maintenance));
        let node = json!({"name": format!("n{number}"), "address": format!("10.0.0.{number}"), "checks": checks});
        json!({"node": node, "port": 5432, "tags": [if number == primary { "primary" } else { "replica" }]})
    };
    upsert_of("db", (1..=5).map(instance))
}

fn with_grace(script: &Script, grace: &str) -> Keyway {
    Keyway::builder().settings(source("feed", &[&script.url()], &format!("[defaults]\ngrace = {grace:?}"))).start()
}

#[test]
fn grace_forgives_lost_agents_but_not_maintenance_or_tag_moves() {
    let script = Script::serving([fleet(0, 1, 0)]);
    let keyway = with_grace(&script, "10m");
    script.send(fleet(4, 2, 0));
    wait_for_addresses(&keyway, "primary.db.service.consul", &["10.0.0.2"]);
    assert_eq!(keyway.addresses(DB).len(), 5);
    script.send(fleet(4, 2, 3));
    wait_for_addresses(&keyway, DB, &["10.0.0.1", "10.0.0.2", "10.0.0.4", "10.0.0.5"]);
}

#[test]
fn grace_runs_out() {
    let script = Script::serving([fleet(0, 1, 0)]);
    let keyway = with_grace(&script, "1s");
    let lost = Instant::now();
    script.send(fleet(4, 1, 0));
    wait_for_addresses(&keyway, DB, &["10.0.0.5"]);
    assert!(lost.elapsed() >= Duration::from_secs(1));
}

#[test]
fn the_page_shows_the_worst_that_any_source_says_of_a_node() {
    let on_node = |service: &str, checks: Value| {
        let node = json!({"name": "n1", "address": "10.0.0.1", "checks": checks});
        super::script::upsert_of(service, [json!({"node": node, "port": 80})])
    };
    let agent = |status| json!([{"id": "serfHealth", "status": status}]);
    let healthy = (0..20).map(|number| on_node(&format!("s{number}"), json!([])));
    let script = Script::serving(healthy.chain([on_node("db", agent("passing")), on_node("web", agent("critical"))]));
    let page = following(&script.url()).start().json("/ui/detail?path=/_consul/node/n1");
    let checks = page["Node"]["Checks"].as_array().unwrap_or_else(|| panic!("{page}"));
    assert_eq!(Vec::from_iter(checks.iter().map(|check| &check["Status"])), ["critical"]);
}

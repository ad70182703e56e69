use std::net::TcpListener;

use super::*;
use crate::feed::script::{Script, upsert_of};
use crate::feed::{WEB, feed_of, following, wait_for_addresses, wait_for_state};

const PROBES: &str = "[defaults]\nprobe_interval = '100ms'\nprobe = ";

/// Nothing accepts, so a test has as many probes as the backlog holds.
fn listen(address: &str, port: u16) -> TcpListener {
    let listener = eventually_some("the port to be free", || TcpListener::bind((address, port)).ok());
    socket2::SockRef::from(&listener).listen(4096).unwrap();
    listener
}

fn web(port: u16, more: [Value; 3]) -> Value {
    let instances = more.into_iter().zip(1..).map(|(mut instance, last)| {
        (instance["address"], instance["port"]) = (format!("127.0.3.{last}").into(), port.into());
        instance
    });
    upsert_of("web", instances)
}

fn metric(keyway: &Keyway, name: &str) -> f64 {
    let metrics = keyway.get("/metrics").body;
    metrics.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok()).expect(name)
}

#[test]
fn stale_instances_are_probed_only_while_their_source_is_down() {
    let port = free_port();
    let _backends = [listen("127.0.3.1", port), listen("127.0.3.3", port)];
    let service = web(port, [json!({}), json!({}), json!({"status": "critical"})]);
    let script = Script::serving([service.clone()]);
    let gateway = following(&script.url()).settings(format!("{PROBES}'stale'")).start();
    let follower = following(&feed_of(&gateway)).start();
    assert_eq!(metric(&gateway, "keyway_probe_instances"), 0.0);

    script.kill();
    for keyway in [&gateway, &follower] {
        wait_for_addresses(keyway, WEB, &["127.0.3.1"]);
        assert_explains(keyway, "web", &["probe: 1 left out", &format!("cannot connect to 127.0.3.2:{port}")]);
        assert_eq!(keyway.json("/v1/health/service/web?passing").as_array().unwrap().len(), 1);
    }
    eventually_eq("the gauge", || metric(&gateway, "keyway_probe_instances_failing"), 1.0);
    let revived = listen("127.0.3.2", port);
    wait_for_addresses(&follower, WEB, &["127.0.3.1", "127.0.3.2"]);
    drop(revived);
    wait_for_addresses(&follower, WEB, &["127.0.3.1"]);

    script.up([service]);
    wait_for_state(&gateway, 0, "live");
    wait_for_addresses(&follower, WEB, &["127.0.3.1", "127.0.3.2"]);
    eventually_eq("probing to end", || metric(&gateway, "keyway_probe_instances"), 0.0);
}

#[test]
fn no_name_becomes_empty_for_a_reader_that_goes_by_statuses_alone() {
    let port = free_port();
    let _backend = listen("127.0.3.2", port);
    let script = Script::serving([web(port, ["primary", "replica", "replica"].map(|tag| json!({"tags": [tag]})))]);
    let gateway = following(&script.url()).settings(format!("{PROBES}'always'")).start();
    wait_for_addresses(&gateway, WEB, &["127.0.3.2"]);
    assert_eq!(gateway.addresses("primary.web.service.consul"), ["127.0.3.1"]);
    assert_eq!(gateway.json("/_consul/service/web/primary/0")["Status"], "critical");
    assert_eq!(following(&feed_of(&gateway)).start().addresses(WEB), ["127.0.3.2"]);

    let feed = BufReader::new(gateway.http().request(Method::GET, "/feed").send().unwrap());
    let mut lines = feed.lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let fed = lines.find(|line| line["type"] == "upsert").unwrap();
    let statuses: Vec<_> = fed["instances"].as_array().unwrap().iter().map(|one| &one["checks"][0]["status"]).collect();
    assert_eq!(statuses, [&json!("passing"), &Value::Null, &json!("critical")]);
}

#[test]
fn a_follower_that_probes_believes_its_own_results() {
    let port = free_port();
    let _backends = [listen("127.0.3.1", port), listen("127.0.3.2", port)];
    let unreached = json!({"checks": [{"id": "keyway:probe", "status": "critical"}]});
    let script = Script::serving([web(port, [json!({}), unreached, json!({})])]);
    let follower = following(&script.url()).settings(format!("{PROBES}'stale'")).start();
    assert_eq!(follower.addresses(WEB), ["127.0.3.1", "127.0.3.3"]);
    script.kill();
    wait_for_addresses(&follower, WEB, &["127.0.3.1", "127.0.3.2"]);
}

#[test]
fn a_service_cannot_turn_probes_on() {
    let script =
        Script::serving([web(free_port(), [json!({"meta": {"keyway-probe": "always"}}), json!({}), json!({})])]);
    let keyway = following(&script.url()).start();
    assert_explains(&keyway, "web", &["keyway-probe=always is ignored: only the operator", "\"never\""]);
}

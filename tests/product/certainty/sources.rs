//! Several sources of one keyway.

use super::*;

fn beside_a_file(script: &Script, services: Value) -> Keyway {
    Keyway::builder().settings(source("feed", &[&script.url()], "")).catalog(json!({"services": services})).start()
}

#[test]
fn a_live_replica_never_displaces_a_stale_primary() {
    let script = Script::serving([tagged_db("10.0.0.1", "primary")]);
    let keyway =
        beside_a_file(&script, json!([{"name": "db", "address": "10.0.0.2", "port": 5432, "tags": ["replica"]}]));
    script.send(stale_for(400));
    wait_for_addresses(&keyway, DB, &["10.0.0.2"]);
    assert_eq!(keyway.addresses(PRIMARY), ["10.0.0.1"]);
    assert!(is_stale(&keyway, PRIMARY));
    assert_eq!(keyway.json("/_consul/service/db/primary")["Stale"], true);

    let explained = keyway.json("/explain/db.service.consul");
    let yielding = explained["Instances"].as_array().unwrap().iter().find(|one| one["Served"] == false).unwrap();
    assert!(yielding["Reason"].as_str().unwrap().contains("yields"), "{explained}");
    keyway.wait_for_log("stale instances yield to live ones");
}

#[test]
fn one_new_instance_never_displaces_three() {
    let script = Script::serving([upsert("web", &["10.0.0.1", "10.0.0.2", "10.0.0.3"])]);
    let keyway = beside_a_file(&script, json!([{"name": "web", "address": "10.0.0.4", "port": 80}]));
    script.send(stale_for(400));
    wait_for_age(&keyway, 0, 400);
    assert_eq!(keyway.addresses(WEB), ["10.0.0.1", "10.0.0.2", "10.0.0.3", "10.0.0.4"]);
}

#[test]
fn an_unnamed_source_keeps_its_own_data_when_an_earlier_one_is_removed() {
    let unnamed = |script: &Script| format!("[[source]]\ntype = 'feed'\naddresses = ['{}']\n", script.url());
    for is_restart in [false, true] {
        let (first, second) =
            (Script::serving([upsert("web", &["10.0.0.1"])]), Script::serving([upsert("db", &["10.0.0.2"])]));
        let mut keyway =
            Keyway::builder().settings(unnamed(&first) + &unnamed(&second)).args(["--state-dir", "state"]).start();
        second.kill();
        wait_for_state(&keyway, 1, "stale");
        keyway.write_settings(unnamed(&second));
        if is_restart {
            keyway.stop();
            keyway.restart();
        } else {
            keyway.signal(Signal::SIGHUP);
            keyway.wait_for_log("reloaded the settings");
        }
        assert_eq!(keyway.addresses(DB), ["10.0.0.2"]);
        assert!(is_stale(&keyway, DB) && keyway.ask(WEB, A).is_nxdomain());
    }
}

#[test]
fn a_later_source_never_names_the_local_datacenter_in_the_meantime() {
    let in_datacenter = |name: &str, address| {
        let mut db = tagged_db(address, "primary");
        db["datacenter"] = name.into();
        [json!({"type": "topology", "datacenter": name}), db]
    };
    let (first, second) = (Script::down(), Script::serving(in_datacenter("west", "10.1.0.1")));
    let gateway = of_both(&first, &second, "").start_unready();
    let follower = following(&feed_of(&gateway)).start();
    for keyway in [&gateway, &follower] {
        wait_for_addresses(keyway, "primary.db.service.west.consul", &["10.1.0.1"]);
        assert_eq!((keyway.ask(PRIMARY, A).code(), keyway.get("/_consul/service/db").status), (ServFail, 503));
    }
    first.up(in_datacenter("east", "10.0.0.1"));
    wait_for_addresses(&follower, PRIMARY, &["10.0.0.1"]);
}

#[test]
fn names_that_may_be_ours_are_not_forwarded_before_the_first_sync() {
    let (script, upstream) = (Script::down(), Keyway::builder().arg("--demo").start());
    let keyway = following(&script.url()).args(["--forward", &upstream.addr("dns").to_string()]).start_unready();
    let names = [("9.0.0.10.in-addr.arpa", PTR), ("api.prod.svc.cluster.local", A)];
    let forwards = || {
        let metrics = upstream.get("/metrics").body;
        metrics
            .lines()
            .filter(|line| line.starts_with("keyway_dns_") && line.contains("PTR") && !line.ends_with(" 0"))
            .count()
    };
    for (name, kind) in names {
        let reply = keyway.dns().edns(1232).ask(name, kind);
        assert_eq!(reply.code(), ServFail, "{name}");
        assert!(reply.extended_error_text().unwrap().contains("has not synced"), "{name}");
    }
    assert_eq!(forwards(), 0);

    script.up([]);
    keyway.wait_ready();
    for (name, kind) in names {
        let text = keyway.dns().edns(1232).ask(name, kind).extended_error_text().unwrap_or_default();
        assert!(!text.contains("has not synced"), "{name}: {text}");
    }
    assert_ne!(forwards(), 0);
}

#[test]
fn failover_outlives_the_last_instance_a_restart_and_a_tier() {
    let remote =
        json!({"type": "upsert", "service": "web", "datacenter": "dc2", "instances": [{"address": "10.1.0.1"}]});
    let local = upsert_of("web", [json!({"address": "10.0.0.1", "meta": {"keyway-failover": "dc2"}})]);
    let script = Script::serving([local, remote.clone()]);
    let mut gateway = following(&script.url()).args(["--state-dir", "state"]).http(free_addr()).start();
    assert_eq!(gateway.addresses(WEB), ["10.0.0.1"]);
    script.send(json!({"type": "remove", "service": "web"}));
    wait_for_addresses(&gateway, WEB, &["10.1.0.1"]);

    gateway.stop();
    script.kill();
    script.up([remote]);
    gateway.restart();
    wait_for_state(&gateway, 0, "live");
    assert_eq!(gateway.addresses(WEB), ["10.1.0.1"]);
    assert_eq!(following(&feed_of(&gateway)).start().addresses(WEB), ["10.1.0.1"]);
}

#[test]
fn a_skipped_entry_is_named_in_the_status_and_the_metrics() {
    let script = Script::serving([upsert_of("web", [json!({"address": "10.0.0.1"}), json!({"port": 80})])]);
    let keyway = following(&script.url()).start();
    assert!(status(&keyway, 0)["Warnings"][0].as_str().unwrap().contains(r#"service "web", instance 1"#));
    assert!(keyway.get("/metrics").body.contains(r#"keyway_source_warnings{source="feed"} 1"#));
    assert_eq!((&status(&keyway, 0)["State"], keyway.addresses(WEB).len()), (&json!("live"), 1));
}

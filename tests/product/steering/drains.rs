use std::fs;

use super::*;
use crate::feed::script::{Script, upsert_of};
use crate::feed::{WEB, feed_of, following, source, wait_for_addresses, wait_for_state};

/// Version 1 of the file. Never change it: it stands for the files that keyways have written.
const SAVED: &str = include_str!("drains.json");
const ADMIN: &str = "state_dir = 'state'\nhttp.admin_token_file = 'admin.token'\n";
const ALL: [&str; 3] = ["10.0.0.1", "10.0.0.2", "10.0.0.3"];

fn webs(prefix: &str, statuses: &[&str]) -> Value {
    let instance = |(n, status)| json!({"id": format!("{prefix}-{n}"), "node": format!("n{n}"), "address": format!("10.0.0.{n}"), "port": 80, "status": status});
    upsert_of("web", (1..).zip(statuses).map(instance))
}

fn three_webs() -> Script {
    Script::serving([webs("web", &["passing"; 3])])
}

fn gateway(script: &Script, more: &str) -> keyway::Builder {
    following(&script.url()).settings(format!("{ADMIN}{more}")).file("admin.token", "s3cret\n")
}

fn as_admin(keyway: &Keyway, line: &str) -> Output {
    command(keyway, &format!("{line} --token-file admin.token"))
}

fn status_of(http: &Http, method: Method, path: &str) -> u16 {
    Response::fetch(http.request(method, path)).unwrap().status
}

#[test]
fn a_drain_is_in_force_and_on_disk_when_the_command_returns() {
    let script = three_webs();
    let mut keyway = gateway(&script, "").start();
    let follower = following(&feed_of(&keyway)).start();
    assert!(
        as_admin(&keyway, "drain web web-2 --for 1h --reason disk")
            .success()
            .contains("drained web-2 of web (1 instance) until")
    );
    assert_eq!(keyway.addresses(WEB), [ALL[0], ALL[2]]);
    keyway.wait_for_log("drained service=\"web\" instance=\"web-2\" caller=\"127.0.0.1\"");

    keyway.restart();
    keyway.wait_ready();
    for keyway in [&keyway, &follower] {
        wait_for_addresses(keyway, WEB, &[ALL[0], ALL[2]]);
        assert_explains(keyway, "web", &["drain: 1 drained", ": disk (keyway:drain)"]);
        assert_eq!(keyway.json("/v1/health/service/web?passing").as_array().unwrap().len(), 2);
        assert_eq!(keyway.addresses("web-2.web.instance.consul"), [ALL[1]]);
    }
    for line in ["status", "drain"] {
        assert!(
            command(&keyway, line).success().lines().any(|row| row.contains("web-2") && row.ends_with("disk")),
            "{line}"
        );
    }
    assert!(keyway.get("/metrics").body.contains("keyway_drains 1"));

    as_admin(&keyway, "undrain web.service.dc1.consul 10.0.0.2:80").success();
    assert_eq!(keyway.addresses(WEB), ALL);
    wait_for_addresses(&follower, WEB, &ALL);
    assert!(as_admin(&keyway, "undrain web web-2").stderr.contains("it was not drained"));
    assert_eq!(command(&keyway, "drain").success(), "nothing is drained\n");
}

#[test]
fn an_instance_is_an_id_a_node_or_an_address_and_the_last_needs_force() {
    let script = Script::serving([webs("web", &["passing", "passing", "critical"])]);
    let keyway = gateway(&script, "[defaults]\nfail_open = true").start();
    for instance in ["WEB-1", "n1", "10.0.0.1", "10.0.0.1:80"] {
        as_admin(&keyway, &format!("drain web {instance}")).success();
        assert_eq!(keyway.addresses(WEB), [ALL[1]], "{instance}");
        as_admin(&keyway, &format!("undrain web {instance}")).success();
    }
    for line in ["drain web 10.0.0.1:81", "drain web web-9 --force", "drain wbe n1", "undrain web web-9"] {
        assert_eq!(as_admin(&keyway, line).code, Some(4), "{line}");
    }

    as_admin(&keyway, "drain web n1").success();
    assert!(as_admin(&keyway, "drain web n2").failure().contains("--force"));
    assert_eq!(keyway.addresses(WEB), [ALL[1]]);
    assert!(as_admin(&keyway, "drain web n2 --force").stderr.contains("no healthy instance left"));
    assert_eq!(keyway.addresses(WEB), [ALL[2]]);
    assert!(as_admin(&keyway, "drain web n3").failure().contains("--force"));
    as_admin(&keyway, "drain web n3 --force").success();
    assert!(keyway.ask(WEB, A).is_nxdomain());
}

#[test]
fn a_drain_expires_and_beats_another_source_of_the_same_backend() {
    let (first, second) = (three_webs(), Script::serving([webs("other", &["passing"; 3])]));
    // Without a state folder, since a short drain could expire while a slow disk saves it.
    let sources = source("first", &[&first.url()], "") + &source("second", &[&second.url()], "");
    let keyway = following(&first.url())
        .settings(format!("http.admin_token_file = 'admin.token'\n{sources}"))
        .file("admin.token", "s3cret\n")
        .start();
    let follower = following(&feed_of(&keyway)).start();
    as_admin(&keyway, "drain web web-1").success();
    first.kill();
    wait_for_state(&keyway, 0, "stale");
    for keyway in [&keyway, &follower] {
        eventually("the other source", || keyway.get("/_consul/service/web").body.contains("other-2"));
        assert_eq!(keyway.addresses(WEB), ALL[1..]);
    }

    let mut lines = watch(&keyway, "/_consul/service/web");
    assert_eq!(lines.next().unwrap(), ALL[1..]);
    as_admin(&keyway, "drain web n2 --for 2s").success();
    assert_eq!([lines.next().unwrap(), lines.next().unwrap()], [&ALL[2..], &ALL[1..]]);
}

#[test]
fn a_write_needs_the_admin_token_as_a_bearer_and_no_page_can_make_one() {
    const PATH: &str = "/drains/web/web-1";
    let script = three_webs();
    let closed = following(&script.url()).file("admin.token", "s3cret").start();
    assert!(as_admin(&closed, "drain web web-1").failure().contains("set http.admin_token_file"));

    let keyway = gateway(&script, "http.token_file = 'read.token'").file("read.token", "reader").start();
    let with = |name, value| keyway.http().header(name, value);
    let admin = with("Authorization", "Bearer s3cret");
    for (http, expected) in [
        (keyway.http(), 401),
        (with("Authorization", "Bearer reader"), 403),
        (with("Authorization", "Basic OnMzY3JldA=="), 403),
        (with("X-Consul-Token", "s3cret"), 403),
        (admin.header("Origin", "http://127.0.0.1"), 403),
        (admin.header("Sec-Fetch-Site", "same-origin"), 403),
    ] {
        assert_eq!([Method::PUT, Method::DELETE].map(|method| status_of(&http, method, PATH)), [expected; 2]);
    }
    assert_eq!([Method::GET, Method::POST, Method::OPTIONS].map(|method| status_of(&admin, method, PATH)), [405; 3]);
    for query in ["for=0s", "for=2y", "for=1", "fro=1h", &format!("reason={}", "x".repeat(501))] {
        assert_eq!(status_of(&admin, Method::PUT, &format!("{PATH}?{query}")), 400, "{query}");
    }
    assert_eq!(admin.put(PATH, &json!({"for": "1h"})).status, 400);
    assert_eq!(
        (keyway.addresses(WEB), with("Authorization", "Bearer reader").json("/drains")),
        (ALL.map(String::from).into(), json!([]))
    );

    assert_eq!(status_of(&admin, Method::PUT, &format!("{PATH}?reason=a%0Ab%1B")), 200);
    keyway.wait_for_log(r#"reason="a\nb\u{1b}""#);
    assert!(as_admin(&keyway, "drain").success().contains(r"a\nb\u{1b}"));
}

#[test]
fn the_command_goes_to_every_address_and_fails_if_any_does() {
    let script = three_webs();
    let replicas = [(); 2].map(|()| gateway(&script, "").start());
    let output = as_admin(&replicas[0], &format!("drain web web-1 --http {},{}", free_addr(), replicas[1].url()));
    assert!(output.code == Some(6) && output.stderr.contains("1 of 3 did not take it"), "{output:?}");
    replicas.iter().for_each(|replica| assert_eq!(replica.addresses(WEB), ALL[1..]));
    as_admin(&replicas[0], &format!("undrain web web-1 --http {}", replicas[1].url())).success();
    replicas.iter().for_each(|replica| assert_eq!(replica.addresses(WEB), ALL));
}

#[test]
fn a_saved_file_opens_and_one_that_cannot_be_used_is_kept_and_reported() {
    let script = three_webs();
    let keyway = gateway(&script, "").file("state/drains.json", SAVED).start();
    assert_eq!(keyway.addresses(WEB), ALL[1..]);
    let expected = json!({
        "Service": "web", "Namespace": "default", "Datacenter": null, "Instance": "10.0.0.1", "Matches": 1,
        "Since": "2026-12-26T09:00:00Z", "Until": "2126-12-26T09:00:00Z", "Reason": "a new disk", "By": "127.0.0.1",
    });
    assert_eq!(keyway.json("/status")["Drains"], json!([expected]));

    for unusable in [&SAVED[..100], &SAVED.replace("\"version\": 1", "\"version\": 2")] {
        let keyway = gateway(&script, "").file("state/drains.json", unusable).start();
        assert_eq!(keyway.problems(), ["state drains.json"]);
        assert_eq!(fs::read_to_string(keyway.path("state/drains.json.aside-1")).unwrap(), unusable);
    }
}

#[test]
fn a_drain_that_cannot_be_saved_or_is_one_too_many_is_not_made() {
    let script = three_webs();
    let keyway = gateway(&script, "").start();
    fs::create_dir(keyway.path("state/drains.json.new")).unwrap();
    assert!(as_admin(&keyway, "drain web web-1").failure().contains("nothing is changed"));
    assert_eq!(keyway.addresses(WEB), ALL);

    let mut full: Value = serde_json::from_str(SAVED).unwrap();
    let of_node = |n| {
        let mut drain = full["drains"][0].clone();
        drain["instance"] = format!("gone-{n}").into();
        drain
    };
    full["drains"] = (0..1024).map(of_node).collect();
    let keyway = gateway(&script, "").file("state/drains.json", full.to_string()).start();
    assert!(as_admin(&keyway, "drain web web-1").failure().contains("which is the limit"));
    as_admin(&keyway, "undrain web gone-7").success();
    as_admin(&keyway, "drain web web-1").success();
}

//! One broken file among sound ones.

use std::net::TcpListener;

use super::*;

const DB: &str = "db.service.consul";
const STALE_ANSWER: Option<u16> = Some(3);

fn file(services: &[Value]) -> String {
    json!({"services": services}).to_string()
}

fn db(address: &str) -> Value {
    json!({"name": "db", "node": address.replace('.', "-"), "address": address, "port": 5432})
}

fn staleness(keyway: &Keyway, name: &str) -> Option<u16> {
    keyway.dns().edns(1232).ask(name, A).extended_error()
}

#[track_caller]
fn wait_for_stale_parts(keyway: &Keyway, expected: &[&str]) {
    let names = || source(keyway)["Parts"].as_array().unwrap().iter().map(|part| part["Name"].clone()).collect();
    eventually_eq::<Vec<_>, _>("the stale parts", names, expected);
}

#[test]
fn only_the_broken_file_is_stale_and_loses_to_a_duplicate() {
    let marked = |mut service: Value, origin: &str| {
        service["meta"] = json!({"origin": origin});
        service
    };
    let keyway = Keyway::builder()
        .file("d/web.json", file(&[marked(web("10.0.0.1"), "folder")]))
        .file("d/db.json", file(&[marked(db("10.0.0.2"), "folder")]))
        .file("other.json", file(&[marked(web("10.0.0.1"), "other"), marked(db("10.0.0.2"), "other")]))
        .settings("[[source]]\ntype = 'file'\npaths = ['d']\n[[source]]\ntype = 'file'\npaths = ['other.json']")
        .start();
    let origins = || {
        ["web", "db"].map(|name| keyway.json(&format!("/_consul/service/{name}/0"))["Service"]["Meta"]["origin"].take())
    };
    assert_eq!(origins(), ["folder", "folder"]);
    keyway.write("d/db.json", "{");
    wait_for_stale_parts(&keyway, &["file d/db.json"]);
    assert_eq!(origins(), ["folder", "other"]);
    assert_eq!(staleness(&keyway, WEB), None);
}

#[test]
fn a_service_of_two_files_keeps_both_and_its_checks_go_on() {
    let listener = TcpListener::bind(free_addr()).unwrap();
    let mut checked = web("10.0.0.3");
    checked["check"] = json!({"tcp": listener.local_addr().unwrap().to_string(), "interval": "100ms"});
    let keyway = Keyway::builder()
        .file("d/a.json", file(&[web("10.0.0.1"), db("10.0.0.9")]))
        .file("d/b.json", file(&[web("10.0.0.2"), checked]))
        .args(["--file", "d"])
        .start();
    let steady = Steady::start(keyway.dns(), WEB, A);
    keyway.write("d/b.json", "{");
    wait_for_stale_parts(&keyway, &["file d/b.json"]);
    assert_eq!(keyway.addresses(WEB), ["10.0.0.1", "10.0.0.2", "10.0.0.3"]);
    assert_eq!((staleness(&keyway, WEB), staleness(&keyway, DB)), (STALE_ANSWER, None));

    drop(listener);
    keyway.write("d/a.json", file(&[web("10.0.0.4"), db("10.0.0.9")]));
    eventually_eq("the edit and the failure", || keyway.addresses(WEB), ["10.0.0.2", "10.0.0.4"]);
    keyway.write("d/b.json", file(&[web("10.0.0.2")]));
    wait_for_stale_parts(&keyway, &[]);
    assert_eq!((source(&keyway)["State"].take(), staleness(&keyway, WEB)), (json!("live"), None));
    assert!(steady.replies().iter().all(|reply| reply.addresses().contains(&"10.0.0.2".to_owned())));
}

#[test]
fn a_restart_serves_a_broken_files_definitions_from_the_state_file() {
    let builder =
        Keyway::builder().file("d/web.json", file(&[web("10.0.0.1")])).file("d/db.json", file(&[db("10.0.0.2")]));
    let mut keyway = builder.args(["--file", "d", "--state-dir", "state"]).start();
    keyway.write("d/db.json", "{");
    wait_for_stale_parts(&keyway, &["file d/db.json"]);
    assert!(keyway.stop().success());

    keyway.write("d/web.json", file(&[web("10.0.0.3")]));
    keyway.restart();
    eventually_eq(
        "the sound file",
        || (keyway.addresses(WEB), staleness(&keyway, WEB)),
        (vec!["10.0.0.3".into()], None),
    );
    assert_eq!((keyway.addresses(DB), staleness(&keyway, DB)), (vec!["10.0.0.2".into()], STALE_ANSWER));
    assert_eq!(keyway.addresses("10-0-0-2.node.consul"), ["10.0.0.2"]);
    assert!(source(&keyway)["Error"].as_str().unwrap().contains("db.json, line 1"));

    keyway.write("d/db.json", file(&[db("10.0.0.4")]));
    wait_for_stale_parts(&keyway, &[]);
    assert_eq!(keyway.addresses(DB), ["10.0.0.4"]);
    assert!(keyway.ask("10-0-0-2.node.consul", A).is_nxdomain());
}

#[test]
fn an_agents_broken_settings_make_its_folder_stale_also_after_a_restart() {
    let settings = |address| format!("datacenter = \"east\"\nadvertise_addr = \"{address}\"");
    let builder = Keyway::builder().file("d/consul.hcl", settings("10.0.0.5")).file("d/web.json", r#"{"name": "web"}"#);
    let mut keyway = builder.args(["--file", "d", "--state-dir", "state"]).start();
    keyway.write("d/consul.hcl", "ports {");
    wait_for_stale_parts(&keyway, &["file d"]);
    assert!(keyway.stop().success());

    keyway.restart();
    eventually("the fault", || source(&keyway)["Error"].to_string().contains("consul.hcl, line 1"));
    assert_eq!(keyway.addresses("web.service.east.consul"), ["10.0.0.5"]);
    keyway.write("d/consul.hcl", settings("10.0.0.6"));
    eventually_eq("recovery", || source(&keyway)["State"].take(), "live");
    assert_eq!(keyway.addresses("web.service.east.consul"), ["10.0.0.6"]);
}

//! What `get`, `watch`, `explain` and `status` print, and how they exit.

use super::*;

fn words(text: &str) -> Vec<Vec<&str>> {
    text.lines().map(|line| line.split_whitespace().collect()).collect()
}

#[test]
fn get_takes_a_name_a_key_or_a_service() {
    let keyway = demo();
    let row = ["10.0.0.21:5432", "passing", "db-1", "n5", "dc1", "demo", "primary"];
    for subject in [
        "primary.db.service.consul",
        "Primary.DB.service.consul.",
        "/_consul/service/db/primary",
        "_consul/dc1/service/db/0",
        "service/db/primary",
        "db --tag primary",
    ] {
        assert_eq!(words(&ask(&keyway, &format!("get {subject}")).success())[1..], [row], "{subject}");
    }
    assert!(ask(&keyway, "get web").success().contains("[fd00::14]:8080"));
    assert_eq!(words(&ask(&keyway, "get n5.node.consul").success())[1][..2], ["n5", "10.0.0.21"]);
    assert_eq!(ask(&keyway, "get /_consul/datacenters").success(), "dc1\ndc2\n");
    let json: Value = serde_json::from_str(&ask(&keyway, "get db --json").success()).unwrap();
    assert_eq!(json, keyway.json("/_consul/service/db"));
}

#[test]
fn exit_codes_tell_the_outcomes_apart() {
    let keyway = demo();
    let unsynced = Keyway::builder().args(["--consul", &free_addr().to_string()]).start_unready();
    for verb in ["get", "explain", "get --json", "explain --json"] {
        let code = |keyway, subject| ask(keyway, &format!("{verb} {subject}")).code.unwrap();
        let subjects = ["web", "mail --health any", "mail", "typo.web.service.consul", "wbe", "example.com"];
        assert_eq!(subjects.map(|subject| code(&keyway, subject)), [0, 0, 3, 3, 4, 4], "{verb}");
        assert_eq!(code(&unsynced, "web"), 5, "{verb}");
    }
    assert_eq!([&keyway, &unsynced].map(|keyway| ask(keyway, "status").code), [Some(0), Some(5)]);
    for line in ["get web", "watch web", "explain web", "status"] {
        let output = run(&mut command(&free_addr().to_string(), line));
        assert!(output.code == Some(6) && output.stderr.contains("--http"), "{output:?}");
    }
    assert_eq!(ask(&keyway, "get").code, Some(2));
}

#[test]
fn explain_gives_reasons_policy_and_near_misses() {
    let keyway = Keyway::builder().settings("services.'w*'.ttl = '9s'").arg("--demo").start();
    let text = ask(&keyway, "explain v1.web.service.consul").success();
    let line = |word| text.lines().find(|line| line.contains(word)).unwrap();
    assert!(line("web-1").starts_with("yes"), "{text}");
    assert!(line("web-2").starts_with("no") && line("web-2").contains("\"v1\""), "{text}");
    assert!(line("web-3").starts_with("no") && line("web-3").contains("critical"), "{text}");
    assert!(line("\"9s\"").contains("[services.\"w*\"]"), "{text}");
    assert!(line("lag ").contains("changes of the last 2s"), "{text}");
    assert!(ask(&keyway, "explain wbe").stdout.contains("did you mean web.service.consul"));
}

#[test]
fn status_shows_the_sources_and_the_top_misses() {
    let keyway = demo();
    let text = eventually_some("the miss to show", || {
        keyway.ask("gone.service.consul", A);
        Some(ask(&keyway, "status").success()).filter(|text| text.contains("gone.service.consul"))
    });
    assert!(words(&text).contains(&vec!["demo", "live", "0s", "6", "11", "2s"]), "{text}");
    assert!(text.trim_end().ends_with("127.0.0.1"), "{text}");
    let json: Value = serde_json::from_str(&ask(&keyway, "status --json").success()).unwrap();
    assert_eq!((&json["Ready"], &json["Misses"][0]["Clients"]), (&json!(true), &json!(["127.0.0.1"])));
}

#[test]
fn a_registrys_control_characters_do_not_reach_the_terminal() {
    let odd = "a\u{1b}[2J\nb\u{9b}";
    let keyway = Keyway::serving(json!([{"name": "web", "id": odd, "node": odd, "tags": [odd]}, {"name": odd}]));
    for line in ["get web", "explain web", "get /_consul/service"] {
        let text = ask(&keyway, line).success();
        assert!(text.contains("[2") && !text.contains(['\u{1b}', '\u{9b}']) && !text.contains("\nb"), "{text:?}");
    }
}

#[test]
fn watch_follows_a_name_from_before_it_exists_and_across_a_restart() {
    let at = |address| json!([{"name": "web", "address": address, "port": 80}]);
    let mut keyway = Keyway::serving(json!({"services": []}));
    let mut watchers = ["watch web", "watch web --json"].map(|line| Process::spawn(&mut command(&keyway.url(), line)));
    let mut wait_for = |text: &str| {
        for watcher in &mut watchers {
            watcher.wait_until(text, |watcher| watcher.stdout().contains(text));
        }
    };
    wait_for("/_consul/service/web");
    keyway.write_catalog(at("10.0.0.1"));
    wait_for("10.0.0.1");
    keyway.kill();
    keyway.write_catalog(at("10.0.0.2"));
    keyway.restart();
    wait_for("10.0.0.2");
    assert!(watchers[0].stderr().contains("lost the connection"));
    let lines: Vec<Value> = watchers[1].stdout().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!((&lines[0]["Status"], &lines[1]["Instances"][0]["Address"]), (&json!(404), &json!("10.0.0.1")));
}

#[test]
fn get_takes_an_srv_target() {
    let keyway = Keyway::builder().arg("--demo").start();
    assert_eq!(Keyway::run(["get", "0a000015.addr.dc1.consul", "--http", &keyway.url()]).success(), "10.0.0.21\n");
}

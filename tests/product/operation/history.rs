use std::time::Duration;

use crate::feed::script::{Script, upsert};
use crate::feed::{WEB, following, wait_for_addresses};
use crate::support::keyway::command;
use crate::support::past::{changes, now, served_at};
use crate::support::*;

const ADDRESSES: [&str; 2] = ["10.0.0.1", "10.0.0.2"];

#[test]
fn the_command_tells_what_was_served_and_why() {
    let script = Script::serving([upsert("web", &ADDRESSES)]);
    let settings = "state_dir = 'state'\nhttp.admin_token_file = 'admin.token'";
    let mut keyway = following(&script.url()).settings(settings).file("admin.token", "s3cret").start();
    let first = now();
    command(&keyway, "drain web 10.0.0.2 --reason disk\u{1b}[2J --token-file admin.token").success();
    let drained = now();
    keyway.wait_for_log("instance removed name=\"web.service.consul\"");
    assert!(keyway.get("/metrics").body.contains("keyway_history_removed_total 1"));
    keyway.stop();
    let stopped = now();
    keyway.restart();
    keyway.wait_ready();

    for line in ["history web --since 1h", "history /_consul/service/web", "history"] {
        let shown = command(&keyway, line).success();
        let removal = shown.lines().find(|row| row.contains("removed")).unwrap_or_else(|| panic!("{shown}"));
        assert!(removal.contains("10.0.0.2:80") && removal.ends_with("a drain began or ended"), "{shown}");
        assert!(shown.contains("keyway was not running") && !shown.contains('\u{1b}'), "{shown}");
    }
    assert_eq!(changes(&keyway, WEB).len(), 3);
    assert_eq!(keyway.json("/history")["Changes"].as_array().unwrap().len(), 1, "the first sync is no news");
    assert_eq!(served_at(&keyway, WEB, &first).unwrap(), ADDRESSES);
    let shown = command(&keyway, &format!("history {WEB} --at {drained}")).success();
    assert!(shown.contains("served 1 instance") && !shown.contains(ADDRESSES[1]), "{shown}");

    for (arguments, code, text) in [
        (format!("web --at {stopped}"), 4, "keyway was not running"),
        ("web --at 2h".to_owned(), 4, "goes back only to"),
        ("wbe".to_owned(), 4, "no trace"),
        (format!("canary.{WEB} --at {first}"), 3, ""),
        ("web --at 2999-01-01".to_owned(), 1, "has not come yet"),
        ("web --at noon".to_owned(), 2, "write a time such as"),
        ("n1.node.consul".to_owned(), 1, "ask for a service"),
    ] {
        let output = command(&keyway, &format!("history {arguments}"));
        assert!(output.code == Some(code) && output.stderr.contains(text), "{arguments}: {}", output.stderr);
    }
}

#[test]
fn a_time_without_an_offset_is_local_to_the_command() {
    let script = Script::serving([upsert("web", &ADDRESSES)]);
    let keyway = following(&script.url()).start();
    let nine_hours_on = std::time::SystemTime::now() + Duration::from_hours(9);
    let local = humantime::format_rfc3339_micros(nine_hours_on).to_string().replace('Z', "");
    let mut command = process::isolated(env!("CARGO_BIN_EXE_keyway"));
    let shown = run(command.env("TZ", "JST-9").args(["history", "web", "--at", &local, "--http", &keyway.url()]));
    assert!(shown.success().contains("+09:00, web.service.consul served 2 instances"));
    assert_eq!(served_at(&keyway, WEB, &format!("{local}+09:00")).unwrap(), ADDRESSES);
}

#[test]
fn a_service_that_flaps_leaves_room_in_the_log_for_others() {
    let script = Script::serving([upsert("web", &[]), upsert("db", &["10.0.1.1"])]);
    let keyway = following(&script.url()).start();
    let many: Vec<_> = (0..250).map(|number| format!("10.0.0.{number}")).collect();
    script.send(upsert("web", &Vec::from_iter(many.iter().map(String::as_str))));
    script.send(upsert("db", &["10.0.1.2"]));
    wait_for_addresses(&keyway, "db.service.consul", &["10.0.1.2"]);
    keyway.wait_for_log("instance added name=\"db.service.consul\"");
    assert_eq!(changes(&keyway, WEB).len(), 250);
    eventually_eq("web's lines", || keyway.log().matches("instance added name=\"web").count(), 40);
}

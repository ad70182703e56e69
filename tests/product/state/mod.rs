//! The state file across restarts, with the registry down.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use crate::feed::script::{Script, upsert};
use crate::feed::tiers::{answers, rich_catalog};
use crate::feed::*;
use crate::support::saved::STATE_FILE;
use crate::support::*;

fn saving(sources: &str) -> keyway::Builder {
    Keyway::builder().settings(sources).args(["--state-dir", "state"])
}

fn saving_one(script: &Script) -> keyway::Builder {
    saving(&source("feed", &[&script.url()], ""))
}

#[track_caller]
fn wait_until_saved(keyway: &Keyway, text: &str) {
    eventually(&format!("{text} to be saved"), || saved::catalog(keyway).contains(text));
}

#[test]
fn after_a_kill_every_name_is_served_stale() {
    let many = (0..200).map(|number| upsert(&format!("s{number}"), &[&format!("10.3.0.{number}")]));
    let script = Script::serving(rich_catalog().into_iter().chain(many));
    let mut keyway = saving_one(&script).start();
    wait_until_saved(&keyway, "10.3.0.199");
    script.send(json!({"type": "remove", "service": "s0"}));
    script.send(upsert("new", &["10.0.0.77"]));
    wait_until_saved(&keyway, "10.0.0.77");
    let before = answers(&keyway);
    assert_eq!(fs::metadata(keyway.path(STATE_FILE)).unwrap().permissions().mode() & 0o777, 0o600);

    keyway.kill();
    script.kill();
    keyway.restart();
    assert_eq!(answers(&keyway), before);
    for number in 1..200 {
        let name = format!("s{number}.service.consul");
        assert_eq!(keyway.addresses(&name), [format!("10.3.0.{number}")]);
        assert!(is_stale(&keyway, &name));
    }
    assert!(keyway.ask("s0.service.consul", A).is_nxdomain());
    assert_eq!(keyway.get("/readyz").status, 200);

    script.up([upsert("web", &["10.0.0.8"])]);
    wait_for_addresses(&keyway, WEB, &["10.0.0.8"]);
    assert!(!is_stale(&keyway, WEB) && keyway.ask("s1.service.consul", A).is_nxdomain());
}

#[test]
fn a_source_that_stays_down_keeps_its_data_and_its_age() {
    let (web, db) = (Script::serving([upsert("web", &["10.0.0.1"])]), Script::serving([upsert("db", &["10.0.0.2"])]));
    let settings = |more| source("web", &[&web.url()], more) + &source("db", &[&db.url()], "");
    let mut keyway = saving(&settings("")).start();
    web.send(json!({"type": "heartbeat", "stale_seconds": 3600}));
    wait_for_state(&keyway, 0, "stale");
    web.kill();
    assert!(keyway.stop().success());

    keyway.write_settings(settings("max_stale = '30m'"));
    keyway.restart();
    assert_eq!(keyway.ask(WEB, A).code(), ServFail);
    db.send(upsert("db", &["10.0.0.3"]));
    wait_until_saved(&keyway, "10.0.0.3");

    keyway.write_settings(settings("max_stale = '2h'"));
    keyway.restart();
    assert_eq!(keyway.addresses(WEB), ["10.0.0.1"]);
    assert!((3595..3700).contains(&status(&keyway, 0)["AgeSeconds"].as_u64().unwrap()));
}

#[test]
fn a_quiet_catalog_ages_from_the_kill_and_not_from_its_last_change() {
    let script = Script::serving([upsert("web", &["10.0.0.1"])]);
    let mut keyway = saving_one(&script).start();
    wait_until_saved(&keyway, "10.0.0.1");
    let later = SystemTime::now() + Duration::from_secs(2);
    saved::wait_for_catalog(&keyway, later);

    keyway.kill();
    script.kill();
    keyway.restart();
    assert!(status(&keyway, 0)["AgeSeconds"].as_u64().unwrap() <= later.elapsed().unwrap().as_secs());
}

#[test]
fn torn_foreign_and_newer_files_are_set_aside_whole() {
    let script = Script::serving([upsert("web", &["10.0.0.1"])]);
    let mut keyway = saving_one(&script).start();
    wait_until_saved(&keyway, "10.0.0.1");
    let good = saved::catalog(&keyway);
    script.kill();
    let cases = [
        (good[..good.find("10.0.0.1").unwrap()].to_owned(), "cut short"),
        (good.replace("10.0.0.1", "10.0.0.2"), "checksum"),
        (good.replacen("keyway-state 2", "keyway-state 99", 1), "version 99"),
        ("someone's notes\n".to_owned(), "not a keyway state file"),
    ];
    for (content, warning) in &cases {
        keyway.kill();
        keyway.write(STATE_FILE, content);
        keyway.restart();
        keyway.wait_for_log(warning);
        assert_eq!(keyway.ask(WEB, A).code(), ServFail);
    }

    script.up([upsert("web", &["10.0.0.3"])]);
    wait_until_saved(&keyway, "10.0.0.3");
    for ((content, _), number) in cases.iter().zip(1..) {
        assert_eq!(&fs::read_to_string(keyway.path(&format!("{STATE_FILE}.aside-{number}"))).unwrap(), content);
    }
}

#[test]
fn a_save_that_fails_only_warns() {
    let script = Script::serving([upsert("web", &["10.0.0.1"])]);
    let builder = saving_one(&script);
    // Unlike a folder's permissions, this stops root too.
    let obstacle = builder.path("state/catalog.state.new");
    fs::create_dir_all(&obstacle).unwrap();
    let keyway = builder.start();
    keyway.wait_for_log("cannot save the state file");
    script.send(upsert("web", &["10.0.0.2"]));
    wait_for_addresses(&keyway, WEB, &["10.0.0.2"]);
    fs::remove_dir(obstacle).unwrap();
    wait_until_saved(&keyway, "10.0.0.2");
}

#[test]
fn a_folder_that_is_taken_or_unusable_stops_the_start() {
    let script = Script::serving([]);
    let first = saving_one(&script).start();
    let refusal = |folder| following(&script.url()).arg("--state-dir").arg(first.path(folder)).run("serve").failure();
    assert!(refusal("state").contains("another keyway is using the state folder"));
    assert!(refusal(keyway::SETTINGS_FILE).contains("set state_dir"));
}

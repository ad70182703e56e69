//! What the lines of a connection become in the catalog.

use std::time::Duration;

use super::lines::{Input, Lines, MAX_LINE};
use super::mirror::Mirror;
use crate::catalog::{Supplies, Update};
use crate::feed::{Subset, parse};

const WEB: &str = r#"{"type":"upsert","service":"web","instances":[{"address":"10.0.0.5"}]}"#;
const DB: &str = r#"{"type":"upsert","service":"db","instances":[{"address":"10.0.0.6"}]}"#;
const RESET: &str = r#"{"type":"reset"}"#;
const SYNCED: &str = r#"{"type":"synced"}"#;
const HEARTBEAT: &str = r#"{"type":"heartbeat"}"#;
const PARTLY_SYNCED: &str = r#"{"type":"synced","incomplete":true}"#;

fn connected() -> Mirror {
    let mut mirror = Mirror::new(None, Subset::default());
    mirror.connect("the feed".into(), false);
    mirror
}

fn updates(mirror: &mut Mirror, lines: &[&str]) -> Vec<Update> {
    let apply = |line: &&str| {
        let parsed = parse(line.as_bytes(), &mut mirror.nodes);
        mirror.apply(parsed).unwrap()
    };
    lines.iter().flat_map(apply).collect()
}

/// A word for each update, sorted, without the topology.
fn play(mirror: &mut Mirror, lines: &[&str]) -> Vec<String> {
    let word = |update| match update {
        Update::Reset(contents) => {
            let mut names: Vec<_> = contents.services.keys().map(|id| id.name.as_str()).collect();
            names.sort_unstable();
            Some(format!("reset {}", names.join(" ")))
        }
        Update::Restore(_, since) => Some(format!("stale {}", since.elapsed().unwrap().as_secs() / 60)),
        Update::Upsert(id, _) => Some(format!("upsert {}", id.name)),
        Update::Remove(id) => Some(format!("remove {}", id.name)),
        Update::Fault(_) => Some("fault".into()),
        _ => None,
    };
    let mut words: Vec<String> = updates(mirror, lines).into_iter().filter_map(word).collect();
    words.sort();
    words
}

#[test]
fn a_catalog_is_published_only_when_it_is_whole() {
    let mut mirror = connected();
    assert_eq!(play(&mut mirror, &[WEB, HEARTBEAT, DB]), [""; 0]);
    assert_eq!(play(&mut mirror, &[SYNCED, HEARTBEAT, SYNCED]), ["reset db web"]);
    assert_eq!(play(&mut mirror, &[RESET, DB, HEARTBEAT]), [""; 0]);
    assert_eq!(play(&mut mirror, &[SYNCED, WEB]), ["reset db", "upsert web"]);
}

#[test]
fn a_spoiled_line_in_a_reset_keeps_the_last_good_service() {
    let mut mirror = connected();
    play(&mut mirror, &[WEB, SYNCED]);
    assert_eq!(play(&mut mirror, &[RESET, &WEB.replace("address", "adress"), SYNCED]), ["reset web"]);
    mirror.connect("the feed".into(), false);
    assert_eq!(play(&mut mirror, &[&WEB.replace("address", "adress"), SYNCED]), ["reset web"]);
}

#[test]
fn a_heartbeat_that_cannot_be_read_is_no_sign_of_health() {
    let mut mirror = connected();
    play(&mut mirror, &[WEB, SYNCED, r#"{"type":"heartbeat","error":{"code":500}}"#]);
    assert!(!mirror.is_sound());
}

#[test]
fn an_incomplete_feed_removes_only_what_it_had_itself() {
    let mut mirror = connected();
    play(&mut mirror, &[WEB, SYNCED]);
    mirror.connect("the feed".into(), false);
    assert_eq!(play(&mut mirror, &[DB, PARTLY_SYNCED]), ["fault", "upsert db", "upsert web"]);
    assert_eq!(play(&mut mirror, &[RESET, PARTLY_SYNCED]), ["fault", "remove db", "upsert web"]);
    assert_eq!(play(&mut mirror, &[DB, HEARTBEAT]), ["reset db", "upsert db"]);
}

#[test]
fn a_leftover_yields_whether_or_not_the_datacenter_is_named() {
    let in_dc1 = |line: &str| line.replacen('{', r#"{"datacenter":"dc1","#, 1);
    let mut mirror = connected();
    play(&mut mirror, &[&in_dc1(r#"{"type":"topology"}"#), &in_dc1(WEB), &in_dc1(DB), SYNCED]);
    mirror.connect("the feed".into(), false);
    assert_eq!(play(&mut mirror, &[WEB, PARTLY_SYNCED]), ["fault", "remove web", "upsert db", "upsert web"]);
    assert_eq!(play(&mut mirror, &[DB]), ["remove db", "upsert db"]);
    assert_eq!(play(&mut mirror, &[r#"{"type":"heartbeat","incomplete":true}"#]), ["reset db web"]);
}

#[test]
fn staleness_is_passed_on_once_with_its_age() {
    let mut mirror = connected();
    let aged = |seconds: &str| format!(r#"{{"type":"heartbeat","stale_seconds":{seconds}}}"#);
    play(&mut mirror, &[WEB, SYNCED]);
    assert_eq!(play(&mut mirror, &[&aged("600"), &aged("600.1")]), ["fault", "stale 10"]);
    assert_eq!(play(&mut mirror, &[&aged("-5")]), ["fault", "stale 0"]);
    assert_eq!(play(&mut mirror, &[&aged("1e300")]).len(), 2);
    assert_eq!(play(&mut mirror, &[HEARTBEAT]), ["reset web"]);
    assert_eq!(play(&mut mirror, &[r#"{"type":"heartbeat","error":"down"}"#]), ["fault", "stale 0"]);
}

#[test]
fn a_bare_stream_supplies_nothing_on_demand() {
    let updates = updates(&mut connected(), &[r#"{"type":"topology","supplies":"names"}"#, SYNCED]);
    assert!(matches!(&updates[..], [Update::Reset(contents)] if contents.topology.supplies == Supplies::Nothing));
}

#[tokio::test]
async fn lines_are_bounded_and_the_last_needs_no_newline() {
    let lines = |input| Lines::new(Input::Bare(input), "the feed".into(), Duration::from_mins(1));
    let mut short = lines(Box::new(&b"a\r\n\n{}"[..]));
    for expected in ["a\r", "", "{}"] {
        assert_eq!(short.next().await.unwrap(), expected);
    }
    assert!(short.next().await.unwrap_err().to_string().contains("closed the connection"));
    let fault = lines(Box::new(tokio::io::repeat(b'x'))).next().await.unwrap_err().to_string();
    assert!(fault.contains(&format!("over {} MiB", MAX_LINE >> 20)), "{fault}");
}

//! What the release at 7e2a8e5 wrote. Never change these files: they stand for keyways that are running.
//!
//! - `gateway.feed` is its `/feed`, and `catalog.state` its state file, when its sources were [`sources`].
//! - `follower.feed` is its `/feed` when it followed the first later keyway with those sources.

use std::io::{BufRead, BufReader};

use reqwest::Method;

use crate::feed::script::{Script, upsert};
use crate::feed::tiers::{answers, rich_catalog};
use crate::feed::*;
use crate::support::*;

const GATEWAY_FEED: &str = include_str!("gateway.feed");
const FOLLOWER_FEED: &str = include_str!("follower.feed");
const STATE_FILE: &str = include_str!("catalog.state");

fn sources() -> [Script; 2] {
    [Script::serving(rich_catalog()), Script::serving([upsert("web", &["10.0.0.7"])])]
}

fn gateway([first, second]: &[Script; 2]) -> keyway::Builder {
    Keyway::builder().settings(source("first", &[&first.url()], "") + &source("second", &[&second.url()], ""))
}

fn lines(transcript: &str) -> Vec<Value> {
    transcript.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn its_feed_is_followed_and_it_followed_ours() {
    let expected = answers(&gateway(&sources()).start());
    assert!(expected[0].contains("10.0.0.7"), "{expected:#?}");
    for transcript in [GATEWAY_FEED, FOLLOWER_FEED] {
        let script = Script::serving(lines(transcript));
        assert_eq!(answers(&following(&script.url()).start()), expected);
    }
}

#[test]
fn its_state_file_opens_whole() {
    let expected = answers(&gateway(&sources()).start());
    let restored =
        gateway(&[Script::down(), Script::down()]).args(["--state-dir", "."]).file("catalog.state", STATE_FILE).start();
    assert_eq!(answers(&restored), expected);
    assert!(is_stale(&restored, WEB));
}

#[test]
fn our_feed_without_the_keys_that_it_ignores_is_its_own() {
    let sources = sources();
    let gateway = gateway(&sources).start();
    let response = gateway.http().request(Method::GET, "/feed").send().unwrap();
    let ours = BufReader::new(response).lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap());

    let as_it_reads_them = |lines: &mut dyn Iterator<Item = Value>| {
        let mut known = Vec::new();
        for mut line in lines.take_while(|line| line["type"] != "heartbeat") {
            line.as_object_mut().unwrap().retain(|key, _| key != "part" && key != "parts");
            if let Some(nodes) = line.get_mut("upsert").and_then(Value::as_array_mut) {
                nodes.sort_by_key(Value::to_string);
            }
            known.push(line.to_string());
        }
        known.sort();
        known
    };
    assert_eq!(as_it_reads_them(&mut ours.into_iter()), as_it_reads_them(&mut lines(GATEWAY_FEED).into_iter()));
}

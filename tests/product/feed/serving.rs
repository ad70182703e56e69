//! `/feed` as any client sees it.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use reqwest::Method;

use super::script::{Script, upsert, upsert_of};
use super::*;

fn lines(gateway: &Keyway, path: &str) -> impl Iterator<Item = Value> + use<> {
    let response = gateway.http().request(Method::GET, path).send().unwrap().error_for_status().unwrap();
    BufReader::new(response).lines().map_while(Result::ok).map(|line| serde_json::from_str(&line).unwrap())
}

#[test]
fn it_streams_a_subset_then_its_changes_and_heartbeats() {
    let script = Script::serving([upsert("web", &["10.0.0.1"]), upsert("db", &["10.0.0.2"])]);
    let mut gateway = following(&script.url()).start();
    let mut lines = lines(&gateway, "/feed?service=W*&service=api");
    let summary = |line: Value| format!("{} {}", line["type"], line["service"]).replace('"', "").replace(" null", "");
    assert_eq!(lines.next().unwrap(), json!({"type": "reset", "version": 1}));
    let start: Vec<_> = lines.by_ref().take(4).map(summary).collect();
    assert_eq!(start, ["topology", "upsert web", "synced", "heartbeat"]);

    let mut changes = lines.map(summary).filter(|line| line != "heartbeat");
    script.send(upsert("db", &["10.0.0.3"]));
    script.send(upsert("api", &["10.0.0.4"]));
    assert_eq!(changes.next().unwrap(), "upsert api");
    script.send(json!({"type": "remove", "service": "web"}));
    assert_eq!(changes.next().unwrap(), "remove web");
    assert!(gateway.stop().success());
    assert_eq!(changes.next(), None);
}

#[test]
fn sources_that_trade_names_are_sent_in_one_step() {
    let in_order =
        |names: [&str; 2]| names.map(|name| format!("[[source]]\ntype = 'file'\npaths = ['{name}.json']\n")).concat();
    let listing = |name| json!({"services": [{"name": name, "address": "10.0.0.1", "port": 80}]}).to_string();
    let gateway = Keyway::builder().file("a.json", listing("a")).file("b.json", listing("b"));
    let gateway = gateway.settings(in_order(["a", "b"])).start();
    let mut types = lines(&gateway, "/feed").map(|line| line["type"].clone()).filter(|kind| kind != "heartbeat");
    assert!(types.any(|kind| kind == "synced"));

    gateway.write_settings(in_order(["b", "a"]));
    gateway.signal(nix::sys::signal::Signal::SIGHUP);
    assert_eq!(types.next().unwrap(), "reset");
}

#[test]
fn a_gateway_that_knows_nothing_serves_no_feed() {
    let script = Script::down();
    let gateway = following(&script.url()).start_unready();
    assert_eq!(gateway.get("/feed").status, 503);
    assert_eq!(gateway.get("/feed?service=a*b").status, 400);
    assert_eq!(gateway.get("/feed/demand?wanted=query&name=db").status, 503);
    assert_eq!(gateway.get("/feed/demand?wanted=pony&name=db").status, 400);
}

#[test]
fn a_follower_that_stops_reading_is_cut_off_and_holds_up_nobody() {
    // More than the sockets between the two can hold.
    let meta = json!({"padding": "x".repeat(1 << 20)});
    let bulky = (0..12).map(|number| upsert_of(&format!("s{number}"), [json!({"address": "10.0.0.9", "meta": meta})]));
    let script = Script::serving(bulky);
    let gateway = following(&script.url()).settings("[http]\nwrite_timeout = '2s'").start();
    let follower = Keyway::builder().settings(source("feed", &[&feed_of(&gateway)], "services = ['web']")).start();
    let watchers = || {
        let metrics = gateway.get("/metrics").body;
        let line = metrics.lines().find(|line| !line.starts_with('#') && line.contains("watchers")).unwrap();
        line.rsplit(' ').next().unwrap().to_owned()
    };

    let mut stuck = TcpStream::connect(gateway.addr("http")).unwrap();
    stuck.write_all(b"GET /feed HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    stuck.peek(&mut [0]).unwrap();
    script.send(upsert("web", &["10.0.0.1"]));
    wait_for_addresses(&follower, WEB, &["10.0.0.1"]);
    eventually_eq("the stuck follower to be cut off", watchers, "1");
    assert_eq!(status(&follower, 0)["State"], "live");
}

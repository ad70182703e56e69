//! `/feed/interest`, as a follower and as a gateway.

use std::io::{BufRead, BufReader, Write};

use super::*;

const PATH: &str = "/feed/interest";

fn catalog(services: usize) -> Value {
    let service = |number| json!({"name": format!("s{number}"), "address": "10.0.0.1", "port": 80});
    json!({"services": (0..services).map(service).collect::<Value>()})
}

fn watchers(gateway: &Keyway, number: usize) -> Value {
    gateway.json(&format!("/usage/s{number}"))["Watchers"].take()
}

fn list(numbers: impl IntoIterator<Item = usize>, hops: u8) -> Value {
    let entry = |number| json!({"name": format!("S{number}"), "namespace": "default", "weight": 1e38, "hops": hops});
    json!({"follower": 1, "services": numbers.into_iter().map(entry).collect::<Value>()})
}

#[test]
fn a_follower_counts_as_a_watcher_of_what_it_is_asked_for() {
    let gateway =
        Keyway::builder().catalog(catalog(2)).file("token", "secret").settings("http.token_file = 'token'").start();
    let follower = Keyway::builder().settings(source("up", &[&feed_of(&gateway)], "token = 'secret'")).start();
    assert_eq!(follower.addresses("s0.service.consul"), ["10.0.0.1"]);
    let admitted = gateway.http().header("Authorization", "Bearer secret");
    let watchers = || [0, 1].map(|number| admitted.json(&format!("/usage/s{number}"))["Watchers"].take());
    eventually_eq("the watchers", watchers, [1, 0]);
    eventually("the gateway's lag", || status(&follower, 0)["BehindSeconds"].is_u64());
    assert_eq!(gateway.http().post(PATH, &list([1], 0)).status, 401);
}

#[test]
fn a_list_replaces_the_last_and_is_bounded_in_length_and_hops() {
    let gateway = Keyway::serving(catalog(300));
    let reply = gateway.http().post(PATH, &list((0..300).chain([999]), 0)).ok().json();
    assert_eq!(reply["services_behind_ms"].as_array().unwrap().len(), 256);
    assert_eq!([255, 256].map(|number| watchers(&gateway, number)), [1, 0]);
    let reply = gateway.http().post(PATH, &list([256, 256, 999], 7)).ok().json();
    assert_eq!(reply["services_behind_ms"], json!([2000, 2000, null]));
    assert_eq!([255, 256].map(|number| watchers(&gateway, number)), [0, 1]);
    gateway.http().post(PATH, &list([256], 8)).ok();
    assert_eq!(watchers(&gateway, 256), 0);
}

#[test]
fn a_malformed_list_and_one_from_a_web_page_are_refused() {
    let gateway = Keyway::serving(catalog(1));
    let refused = gateway.http().post(PATH, &json!({"follower": 1, "services": [{"name": 5}]}));
    assert!(refused.status == 400 && refused.body.contains("column"), "{}", refused.body);
    assert_eq!(gateway.http().header("Origin", "https://page.example").post(PATH, &list([0], 0)).status, 403);
    assert_eq!(watchers(&gateway, 0), 0);
}

#[test]
fn a_feed_goes_on_when_no_connection_can_be_made_for_the_list() {
    let listener = std::net::TcpListener::bind(ports::loopback(0)).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let feed = listener.incoming().flatten().find(|mut client| {
            let head = BufReader::new(client).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let is_feed = Vec::from_iter(head).first().is_some_and(|line| line.starts_with("GET /feed "));
            write!(client, "HTTP/1.1 200 \r\nConnection: close\r\n\r\n").ok();
            is_feed
        });
        drop(listener);
        let mut feed = feed.unwrap();
        writeln!(feed, "{}\n{}", script::upsert("web", &["10.0.0.1"]), script::line("synced")).unwrap();
        while writeln!(feed, "{}", script::line("heartbeat")).is_ok() {
            std::thread::sleep(std::time::Duration::from_millis(200));
        }
    });
    let follower = following(&url).args(["--log-level", "debug"]).start();
    follower.wait_for_log("cannot tell the gateway which services are in use");
    assert_eq!(status(&follower, 0)["State"], "live");
}

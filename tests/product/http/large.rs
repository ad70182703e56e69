//! Large replies are rendered once for all who ask.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::*;

const CLIENTS: usize = 8;
const ROOT: &str = "/v1/kv/?recurse";

/// Each reply about it takes several chunks.
fn large_service(count: u8) -> Vec<Value> {
    (1..=count).map(|host| instance("web", host, &["a", "b"])).collect()
}

fn rendered(keyway: &Keyway) -> usize {
    metric(keyway, "keyway_http_rendered_bytes_total") as usize
}

#[test]
fn one_change_is_rendered_once_for_all_watchers_of_the_root() {
    let keyway = Keyway::serving(catalog(&large_service(200)));
    let seen = index(&keyway.get(ROOT).ok());
    let watchers = [(); CLIENTS].map(|()| wait_on(&keyway, ROOT, seen));
    let before = rendered(&keyway);
    keyway.write_catalog(catalog(&large_service(199)));

    let replies = watchers.map(|watcher| watcher.join().unwrap().ok());
    assert!(replies.iter().all(|reply| reply.body == replies[0].body && index(reply) > seen));
    // With and without the datacenter, under each tag and under none, and the datacenter's own key.
    assert_eq!(replies[0].json().as_array().unwrap().len(), 199 * 2 * 3 + 1);
    assert_eq!(rendered(&keyway) - before, replies[0].body.len() - "[]\n".len());
}

#[test]
fn whatever_costs_by_the_size_of_the_catalog_is_rendered_once() {
    let keyway = Keyway::serving(catalog(&large_service(240)));
    for (path, list, length) in [
        ("/explain/web.service.consul", "/Instances", 240),
        ("/explain/wbe.service.consul", "/NearMisses", 1),
        ("/_consul/service/web", "/Instances", 240),
        ("/_consul/service?format=prometheus", "", 240),
        ("/v1/health/service/web", "", 240),
        ("/ui/services?q=w", "/Services", 1),
    ] {
        let before = rendered(&keyway);
        let clients = [(); CLIENTS].map(|()| keyway.http()).map(|http| thread::spawn(move || http.get(path).ok()));
        let replies = clients.map(|client| client.join().unwrap());
        assert!(replies.iter().all(|reply| reply.body == replies[0].body), "{path}");
        assert_eq!(replies[0].json().pointer(list).and_then(Value::as_array).map(Vec::len), Some(length), "{path}");
        assert_eq!(rendered(&keyway) - before, replies[0].body.len(), "{path}");
    }
}

#[test]
fn a_watch_of_a_large_service_gives_whole_lines() {
    let keyway = Keyway::serving(catalog(&large_service(240)));
    let mut lines = watch(&keyway, "/_consul/service/web?watch");
    assert_eq!(addresses(&lines.next().unwrap()).len(), 240);
    keyway.write_catalog(catalog(&large_service(239)));
    assert_eq!(addresses(&lines.next().unwrap()).len(), 239);
}

#[test]
fn a_client_that_stops_reading_holds_up_nobody() {
    // Each tag repeats every instance, which makes a listing far larger than a socket's buffers.
    let tags: Vec<_> = (0..100).map(|tag| format!("tag-{tag}")).collect();
    let instances: Vec<_> = (1..=30).map(|host| with(instance("web", host, &[]), "tags", tags.clone())).collect();
    let keyway = Keyway::builder().settings("[http]\nwrite_timeout = '1h'").catalog(catalog(&instances)).start();
    let mut stalled = TcpStream::connect(keyway.addr("http")).unwrap();
    stalled.write_all(b"GET /_consul?recurse HTTP/1.1\r\nHost: keyway\r\n\r\n").unwrap();
    stalled.read_exact(&mut [0]).unwrap();

    assert_eq!(keyway.json("/_consul?recurse").as_object().unwrap().len(), 30 * 101 * 2);
    eventually("the stalled reply alone to be open", || watchers(&keyway) == 1.0);
}

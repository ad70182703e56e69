//! Large replies are rendered once for all who ask.

use std::io::{Read, Write};
use std::net::TcpStream;

use nix::sys::resource::Resource::RLIMIT_NOFILE;
use nix::sys::resource::{getrlimit, setrlimit};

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

#[test]
fn a_thousand_watchers_of_every_check_cost_one_rendering_for_each_change() {
    const PATH: &str = "/v1/health/state/any";
    const WATCHERS: usize = 1000;
    let (_, most_files) = getrlimit(RLIMIT_NOFILE).unwrap();
    setrlimit(RLIMIT_NOFILE, most_files, most_files).unwrap();
    let fleet = |failed: usize| {
        let one = |n: usize| {
            let status = if n < failed { "critical" } else { "passing" };
            with(instance(&format!("s{}", n / 10), 1 + (n % 10) as u8, &[]), "status", status)
        };
        catalog(&(0..10_000).map(one).collect::<Vec<_>>())
    };
    let keyway = Keyway::builder().settings("[http]\nwrite_timeout = '1h'").catalog(fleet(0)).start();

    let mut last = keyway.get(PATH).ok();
    for failed in 1..=2 {
        let request = format!("GET {} HTTP/1.0\r\n\r\n", blocking(PATH, index(&last), "5m"));
        let connect = |_| {
            let mut connection = TcpStream::connect(keyway.addr("http")).unwrap();
            connection.write_all(request.as_bytes()).unwrap();
            connection
        };
        let connections: Vec<_> = (0..WATCHERS).map(connect).collect();
        eventually("all of them to wait", || watchers(&keyway) == WATCHERS as f64);
        let before = rendered(&keyway);
        keyway.write_catalog(fleet(failed));
        let sizes = read_in_turns(connections);
        let cost = rendered(&keyway) - before;

        last = keyway.get(PATH).ok();
        let states = last.json();
        let states = each(&states, "/Status");
        assert_eq!((states.len(), states.iter().filter(|state| **state == "critical").count()), (10_000, failed));
        assert!(sizes.iter().all(|size| *size == sizes[0] && *size > last.body.len()));
        assert_eq!(cost, last.body.len());
        eventually("all of them to end", || watchers(&keyway) == 0.0);
    }
}

/// Reads each connection to its end, a piece of each at a time, and gives the numbers of bytes.
fn read_in_turns(connections: Vec<TcpStream>) -> Vec<usize> {
    let (mut sizes, mut buffer, mut is_any_open) = (vec![0; connections.len()], vec![0; 256 << 10], true);
    while std::mem::take(&mut is_any_open) {
        for (mut connection, size) in connections.iter().zip(&mut sizes) {
            connection.set_read_timeout(Some(wait::DEADLINE)).unwrap();
            let length = connection.read(&mut buffer).unwrap();
            *size += length;
            is_any_open |= length > 0;
        }
    }
    sizes
}

//! Past a bound the refusal is quick, and others are still served.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::*;

const WEB: &str = "/_consul/service/web";

fn connect(keyway: &Keyway, send: &str) -> TcpStream {
    let mut stream = TcpStream::connect(keyway.addr("http")).unwrap();
    stream.set_read_timeout(Some(wait::DEADLINE)).unwrap();
    stream.write_all(send.as_bytes()).unwrap();
    stream
}

/// What is sent until the server closes the connection.
#[track_caller]
fn rest(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

#[test]
fn idle_connections_make_room_and_watches_keep_theirs() {
    let keyway =
        Keyway::builder().settings("[http]\nmax_connections = 8").catalog(catalog(&[instance("web", 1, &[])])).start();
    let mut lines = watch(&keyway, &format!("{WEB}?watch"));
    lines.next();
    let oldest = connect(&keyway, "");
    let _idle: Vec<_> = (0..30).map(|_| connect(&keyway, "")).collect();
    assert_eq!(rest(oldest), "");
    assert!(metric(&keyway, "keyway_http_connections_shed_total") >= 1.0);
    change(&keyway, &[instance("web", 2, &[])]);
    assert_eq!(addresses(&lines.next().unwrap()), ["10.0.0.2"]);
}

#[test]
fn a_new_connection_is_told_when_all_are_busy() {
    let keyway = demo_with("[http]\nmax_connections = 2");
    let watches = [(); 2].map(|()| watch(&keyway, &format!("{WEB}?watch")));
    let refusal = keyway.get(WEB);
    assert_eq!(refusal.status, 503);
    assert!(refusal.json()["Error"].as_str().unwrap().contains("http.max_connections"));
    assert_eq!(keyway.addresses("primary.db.service.consul"), ["10.0.0.21"]);
    drop(watches);
    eventually("room", || keyway.http().is_ok(WEB));
}

#[test]
fn watchers_past_the_limit_are_refused_and_a_departed_one_frees_its_place() {
    let keyway = demo_with("[http]\nmax_watchers = 1");
    let path = blocking(WEB, index(&keyway.get(WEB)), "10m");
    let waiting = connect(&keyway, &format!("GET {path} HTTP/1.1\r\nHost: keyway\r\n\r\n"));
    eventually("it to wait", || watchers(&keyway) == 1.0);
    for path in [path, format!("{WEB}?watch")] {
        let refusal = keyway.get(&path);
        assert_eq!((refusal.status, refusal.header("Retry-After")), (429, Some("1")));
    }
    keyway.get(WEB).ok();
    drop(waiting);
    eventually("its place to be free", || watchers(&keyway) == 0.0);
}

#[test]
fn idle_and_unfinished_requests_time_out_but_a_wait_does_not() {
    let keyway = demo_with("[http]\nidle_timeout = '1s'");
    let path = blocking(WEB, index(&keyway.get(WEB)), "1500ms");
    let waiting = connect(&keyway, &format!("GET {path} HTTP/1.1\r\nHost: keyway\r\n\r\n"));
    let unfinished = connect(&keyway, "GET /healthz HTTP/1.1\r\nHost:");
    assert!(!rest(unfinished).contains("200 OK"));
    assert!(rest(waiting).contains("10.0.0.11"));
}

#[test]
fn a_client_that_stops_reading_is_dropped() {
    // Each tag repeats every instance, which makes a listing far larger than a socket's buffers.
    let tags: Vec<_> = (0..200).map(|tag| format!("tag-{tag}")).collect();
    let instances: Vec<_> = (1..=50).map(|host| with(instance("web", host, &[]), "tags", tags.clone())).collect();
    let keyway = Keyway::builder().settings("[http]\nwrite_timeout = '500ms'").catalog(catalog(&instances)).start();
    let mut stalled = connect(&keyway, "GET /_consul?recurse HTTP/1.1\r\nHost: keyway\r\n\r\n");
    stalled.read_exact(&mut [0]).unwrap();
    eventually("the stream to be dropped", || watchers(&keyway) == 0.0);
    assert!(!rest(stalled).ends_with("\r\n0\r\n\r\n"), "the reply was completed");
}

//! What crosses the wire when a follower comes back.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use super::script::{Script, upsert, upsert_of};
use super::*;

fn catalog() -> impl Iterator<Item = Value> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut instance = move || json!({"id": random.u128(..).to_string(), "address": "10.0.0.9", "port": 80});
    let others = (0..400).map(move |number| upsert_of(&format!("s{number}"), (0..5).map(|_| instance())));
    others.chain([upsert("web", &["10.0.0.1"]), upsert("db", &["10.0.0.2"])])
}

#[test]
fn a_follower_is_sent_only_what_changed_by_another_gateway_and_after_its_own_restart() {
    let script = Script::serving(catalog());
    let [one, other] = [(); 2].map(|()| following(&script.url()).start());
    let wire = Wire::to(one.addr("http"));
    let mut follower = following(&format!("http://{}", wire.address)).args(["--state-dir", "."]).start();
    let first = wire.bytes();

    wire.fall_silent();
    script.send(json!({"type": "remove", "service": "db"}));
    script.send(upsert("web", &["10.0.0.3"]));
    wait_for_addresses(&other, WEB, &["10.0.0.3"]);
    wire.cut(other.addr("http"), usize::MAX);
    wait_for_addresses(&follower, WEB, &["10.0.0.3"]);
    assert!(wire.bytes() < first / 5, "{} of {first}", wire.bytes());
    assert!(follower.ask(DB, A).is_nxdomain() && !is_stale(&follower, "s7.service.consul"));

    assert!(follower.stop().success());
    script.send(upsert("web", &["10.0.0.4"]));
    wait_for_addresses(&one, WEB, &["10.0.0.4"]);
    wire.cut(one.addr("http"), usize::MAX);
    follower.restart();
    wait_for_addresses(&follower, WEB, &["10.0.0.4"]);
    assert!(wire.bytes() < first / 5, "{} of {first}", wire.bytes());
    assert_eq!(status(&follower, 0)["Instances"], status(&one, 0)["Instances"]);
}

#[test]
fn half_a_first_sync_is_no_catalog() {
    let script = Script::serving(catalog());
    let gateway = following(&script.url()).start();
    let wire = Wire::to(gateway.addr("http"));
    wire.cut(gateway.addr("http"), 20_000);
    let follower = following(&format!("http://{}", wire.address)).start_unready();
    eventually_eq("the wire to fall silent", || wire.bytes(), 20_000);
    wire.cut(gateway.addr("http"), 0);
    wait_for_state(&follower, 0, "failed");
    assert!((0..400).all(|number| follower.ask(&format!("s{number}.service.consul"), A).code() == ServFail));
    wire.cut(gateway.addr("http"), usize::MAX);
    wait_for_addresses(&follower, WEB, &["10.0.0.1"]);
}

/// The server answers as the release at 7e2a8e5 does: it ignores headers, and refuses parameters.
#[test]
fn an_older_gateway_is_followed_again_even_behind_a_proxy_that_refuses_the_offer() {
    [Some(431), Some(502), None].into_iter().for_each(follow_behind_a_proxy);
}

/// Without a status to refuse with, the proxy hangs up.
fn follow_behind_a_proxy(refusal: Option<u16>) {
    let listener = TcpListener::bind(ports::loopback(0)).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut offers, mut catalogs) = (0, 0);
        for mut client in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let has_offer = head.iter().any(|line| line.starts_with("keyway-held:"));
            offers += usize::from(has_offer);
            let (status, body) = match head.first().map(String::as_str) {
                Some("GET /healthz HTTP/1.1") => (200, String::new()),
                Some("GET /feed HTTP/1.1") if has_offer && offers > 1 => match refusal {
                    Some(status) => (status, String::new()),
                    None => continue,
                },
                Some("GET /feed HTTP/1.1") => {
                    catalogs += 1;
                    let web = upsert("web", &[&format!("10.0.{}.{}", offers.min(2), catalogs.min(3))]);
                    (200, format!("{{\"type\":\"reset\",\"version\":1}}\n{web}\n{{\"type\":\"synced\"}}\n"))
                }
                _ => (400, String::new()),
            };
            write!(client, "HTTP/1.1 {status} \r\nConnection: close\r\n\r\n{body}").ok();
        }
    });
    wait_for_addresses(&following(&url).start(), WEB, &["10.0.2.3"]);
}

//! On-demand names through tiers of followers, from a script that serves the feed over HTTP.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::Duration;

use super::script::line;
use super::*;

const REMOTE: &str = "web.service.far.consul";
const TICK: Duration = Duration::from_millis(50);

/// The last byte of the address of `web` in the datacenter `far`; `None` while that is cut off.
type Far = Mutex<Option<u8>>;

fn serve(far: &Arc<Far>) -> String {
    let (listener, far) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::downgrade(far));
    let url = format!("http://{}/registry", listener.local_addr().unwrap());
    thread::spawn(move || {
        for connection in listener.incoming().flatten() {
            let far = far.clone();
            thread::spawn(move || answer(connection, &far));
        }
    });
    url
}

fn answer(mut connection: TcpStream, far: &Weak<Far>) -> io::Result<()> {
    let head = BufReader::new(&connection).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let request = head.collect::<Vec<_>>().concat();
    let mut reply =
        |status, body: Value| writeln!(connection, "HTTP/1.1 {status} -\r\nconnection: close\r\n\r\n{body}");
    let current = || far.upgrade().and_then(|far| *far.lock().unwrap());
    if request.starts_with("GET /registry ") {
        let datacenters = json!({"far": "on_demand"});
        reply(200, json!({"type": "topology", "datacenter": "dc1", "datacenters": datacenters, "supplies": "names"}))?;
        while far.strong_count() > 0 {
            writeln!(connection, "{}", line("synced"))?;
            thread::sleep(TICK);
        }
        return Ok(());
    }
    if !request.starts_with("GET /registry/demand?") {
        return reply(404, Value::Null);
    }
    while current().is_some_and(|version| request.contains(&format!("&index={version}&"))) {
        thread::sleep(TICK);
    }
    let Some(version) = current() else { return reply(500, json!("no path to the datacenter")) };
    let instance = json!({"id": "web", "node": {"name": "n1"}, "address": format!("10.1.0.{version}"), "port": 80});
    let is_web = request.contains("?wanted=service&name=web&datacenter=far");
    let supply = if is_web { json!({"instances": [instance]}) } else { json!("absent") };
    reply(200, json!({"version": version, "stale": false, "supply": supply}))
}

#[test]
fn on_demand_names_pass_through_every_tier() {
    let far = Arc::new(Far::new(Some(1)));
    let top = following(&serve(&far)).start();
    let middle = following(&feed_of(&top)).start();
    let bottom = following(&feed_of(&middle)).start();
    wait_for_addresses(&bottom, REMOTE, &["10.1.0.1"]);
    eventually("a miss", || bottom.ask("nowhere.service.far.consul", A).is_nxdomain());

    let path = "/feed/demand?wanted=service&name=WEB&datacenter=far";
    let version = bottom.json(path)["version"].take();
    assert_eq!(bottom.json(&format!("{path}&index={version}&wait=50ms"))["version"], version);
    let (http, blocking) = (bottom.http(), format!("{path}&index={version}"));
    let waiting = thread::spawn(move || http.json(&blocking));
    *far.lock().unwrap() = Some(2);
    assert_eq!(waiting.join().unwrap()["supply"]["instances"][0]["address"], "10.1.0.2");
    assert_eq!(bottom.addresses(REMOTE), ["10.1.0.2"]);

    *far.lock().unwrap() = None;
    eventually("the name to be stale", || is_stale(&bottom, REMOTE));
    assert_eq!(bottom.addresses(REMOTE), ["10.1.0.2"]);
    assert_eq!(bottom.ask("db.service.far.consul", A).code(), ServFail);
    *far.lock().unwrap() = Some(3);
    wait_for_addresses(&bottom, REMOTE, &["10.1.0.3"]);
}

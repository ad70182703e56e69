//! A stand-in for Consul, for the replies that the real one cannot be made to give.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use crate::support::{Value, json};

const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub struct Fake {
    address: SocketAddr,
    shared: Arc<(Mutex<State>, Condvar)>,
}

#[derive(Default)]
struct State {
    answers: BTreeMap<String, Answer>,
    requests: Vec<(String, Instant)>,
}

#[derive(Clone, PartialEq)]
pub struct Answer {
    status: u16,
    headers: BTreeMap<&'static str, String>,
    body: Value,
}

impl Answer {
    pub fn new(body: Value) -> Self {
        Self { status: 200, headers: BTreeMap::new(), body }.index(100).header("X-Consul-KnownLeader", "true")
    }

    pub fn status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub fn index(self, index: u64) -> Self {
        self.header("X-Consul-Index", &index.to_string())
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.insert(name, value.to_owned());
        self
    }
}

/// A health entry, with further fields for its service.
pub fn entry(service: &str, port: u16, fields: Value) -> Value {
    let mut entry = json!({
        "Node": {"Node": "n1", "Address": "10.0.0.1", "Datacenter": "dc1"},
        "Service": {"ID": format!("{service}-{port}"), "Service": service, "Port": port},
        "Checks": null,
    });
    entry["Service"].as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    entry
}

impl Fake {
    /// A cluster with one instance of `web`, on port 80.
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let fake = Self { address: listener.local_addr().unwrap(), shared: Arc::default() };
        let server = entry("consul", 8300, json!({}));
        for (path, body) in [
            ("status/leader", json!("10.0.0.1:8300")),
            ("catalog/datacenters", json!(["dc1"])),
            ("catalog/services", json!({"consul": [], "web": null})),
            ("catalog/nodes", json!([server["Node"]])),
            ("health/service/consul", json!([server])),
            ("health/service/web", json!([entry("web", 80, json!({}))])),
        ] {
            fake.set(&format!("/v1/{path}"), Answer::new(body));
        }
        let shared = Arc::downgrade(&fake.shared);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(shared) = shared.upgrade() else { return };
                thread::spawn(move || serve(&client, &shared.0, &shared.1));
            }
        });
        fake
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The longest matching prefix of a request's path and query decides. A change ends a blocking query.
    pub fn set(&self, prefix: &str, answer: Answer) {
        self.shared.0.lock().unwrap().answers.insert(prefix.to_owned(), answer);
        self.shared.1.notify_all();
    }

    /// When each request with this prefix came.
    pub fn times(&self, prefix: &str) -> Vec<Instant> {
        let state = self.shared.0.lock().unwrap();
        state.requests.iter().filter(|(target, _)| target.starts_with(prefix)).map(|(_, time)| *time).collect()
    }
}

impl State {
    fn answer(&self, target: &str) -> Answer {
        let found = self.answers.iter().rfind(|(prefix, _)| target.starts_with(*prefix));
        found.map_or_else(|| Answer::new(Value::Null).status(404), |(_, answer)| answer.clone())
    }
}

fn serve(mut client: &TcpStream, state: &Mutex<State>, changed: &Condvar) {
    let head: Vec<String> =
        BufReader::new(client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let Some(target) = head.first().and_then(|line| line.split(' ').nth(1)) else { return };
    let mut state = state.lock().unwrap();
    state.requests.push((target.to_owned(), Instant::now()));
    let first = state.answer(target);
    let blocks = first.status == 200 && target.contains(&format!("index={}&", first.headers["X-Consul-Index"]));
    let waited = changed.wait_timeout_while(state, LONGEST_WAIT, |state| blocks && state.answer(target) == first);
    let Answer { status, headers, body } = waited.unwrap().0.answer(target);
    let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let body = body.to_string();
    let reply =
        format!("HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n{body}", body.len());
    client.write_all(reply.as_bytes()).ok();
}

impl Drop for Fake {
    fn drop(&mut self) {
        // Wakes the listener, which ends once no query is waiting.
        self.shared = Arc::default();
        TcpStream::connect(self.address).ok();
    }
}

//! A plain HTTP proxy in front of the real API server. It can end the open watches and turn new
//! ones away with 429, which a real server does only under a load that a test cannot make.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use reqwest::Method;

use super::server::{Cluster, PORT};
use crate::support::ports::loopback;
use crate::support::*;

/// The proxy turns this string into a number, which no real server would let into an object.
pub const SPOILED: &str = "spoiled";
const REFUSAL: &str = r#"{"kind":"Status","status":"Failure","reason":"TooManyRequests","code":429}"#;

pub struct Proxy {
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    pub lists: usize,
    pub opened_watches: usize,
    /// How many more watches to refuse.
    pub refusals: usize,
    /// Whether a refusal is a watch's first event, and not its status.
    pub refuses_in_stream: bool,
    watches: Vec<TcpStream>,
}

impl Proxy {
    pub fn to(cluster: &Cluster) -> Self {
        let listener = TcpListener::bind(loopback(0)).unwrap();
        let proxy = Self { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::default() };
        let api =
            Http::with(&format!("https://127.0.0.1:{PORT}"), |client| cluster.ca.trusted_by(client).timeout(None));
        let state = Arc::clone(&proxy.state);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (api, state) = (api.clone(), Arc::clone(&state));
                thread::spawn(move || serve(&client, &api, &state).and_then(|()| client.shutdown(Shutdown::Both)));
            }
        });
        proxy
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn end_watches(&self) {
        for watch in self.state().watches.drain(..) {
            let _ = watch.shutdown(Shutdown::Both);
        }
    }
}

/// Answers one request.
fn serve(mut client: &TcpStream, api: &Http, state: &Mutex<State>) -> io::Result<()> {
    let head: Vec<String> =
        BufReader::new(client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let Some(target) = head.first().and_then(|line| line.split(' ').nth(1)) else { return Ok(()) };
    let mut state = state.lock().unwrap();
    if !target.contains("watch=true") {
        state.lists += usize::from(target != "/version");
    } else if state.refusals == 0 {
        state.opened_watches += 1;
        state.watches.push(client.try_clone()?);
    } else {
        state.refusals -= 1;
        return match state.refuses_in_stream {
            true => write!(client, "HTTP/1.0 200 OK\r\n\r\n{{\"type\":\"ERROR\",\"object\":{REFUSAL}}}\n"),
            false => write!(client, "HTTP/1.0 429 Too Many Requests\r\nRetry-After: 1\r\n\r\n{REFUSAL}"),
        };
    }
    drop(state);

    let mut request = api.request(Method::GET, target);
    if let Some(value) = head.iter().find_map(|line| line.strip_prefix("authorization: ")) {
        request = request.header("Authorization", value);
    }
    let reply = request.send().map_err(io::Error::other)?;
    write!(client, "HTTP/1.0 {}\r\n\r\n", reply.status())?;
    let mut lines = BufReader::new(reply).lines();
    lines.try_for_each(|line| writeln!(client, "{}", line?.replace(&format!("\"{SPOILED}\""), "7")))
}

//! HTTP servers for a load balancer to reach. They run until they are killed, or the namespace's process ends.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use crate::support::{Http, Instance};

/// Answers `/health` with its health, and every other path with its own address.
pub struct Backend {
    pub address: SocketAddr,
    healthy: Arc<AtomicBool>,
    listener: TcpListener,
}

impl Backend {
    pub fn start(ip: &str, port: u16) -> Self {
        let listener = TcpListener::bind((ip, port)).unwrap();
        let address = listener.local_addr().unwrap();
        let healthy = Arc::new(AtomicBool::new(true));
        let (shared, accepting) = (healthy.clone(), listener.try_clone().unwrap());
        thread::spawn(move || {
            for stream in accepting.incoming().map_while(Result::ok) {
                // A client may hang up at any point.
                let _ = respond(&stream, &shared);
            }
        });
        Self { address, healthy, listener }
    }

    /// From now on it refuses connections.
    pub fn kill(&self) {
        socket2::SockRef::from(&self.listener).shutdown(std::net::Shutdown::Read).unwrap();
    }

    /// As Consul should have it.
    pub fn instance(&self, service: &str) -> Instance {
        Instance::new(service, &self.address.ip().to_string(), self.address.port())
    }

    /// An unhealthy backend still serves requests, so only DNS can take it out of rotation.
    pub fn set_healthy(&self, healthy: bool) {
        self.healthy.store(healthy, Relaxed);
    }
}

fn respond(mut stream: &TcpStream, healthy: &AtomicBool) -> io::Result<()> {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let is_check = head.first().is_some_and(|line| line.starts_with("GET /health "));
    let status = if is_check && !healthy.load(Relaxed) { "503 Unhealthy" } else { "200 OK" };
    let body = stream.local_addr()?.to_string();
    let length = body.len();
    let response = format!("HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}");
    stream.write_all(response.as_bytes())
}

/// Sends requests that must all succeed, and counts them by the backend that answered.
pub fn tally(frontend: &Http, requests: usize) -> BTreeMap<SocketAddr, usize> {
    let mut counts = BTreeMap::new();
    for _ in 0..requests {
        *counts.entry(frontend.get("/").ok().body.parse().unwrap()).or_default() += 1;
    }
    counts
}

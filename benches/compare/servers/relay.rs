//! Stands between keyway and Consul to time the bulk reads from outside. It passes bytes on unchanged.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::thread::spawn;
use std::time::Instant;

use crate::support::ports::loopback;

/// The requests whose cost grows with the number of instances, unless they block.
const BULK_PATHS: [&str; 2] = ["GET /v1/internal/ui/nodes", "GET /v1/health/state/any"];

type Reads = Mutex<Vec<Range<Instant>>>;

pub struct Relay {
    pub address: SocketAddr,
    reads: Arc<Reads>,
}

impl Relay {
    pub fn start(consul: SocketAddr) -> Self {
        let listener = TcpListener::bind(loopback(0)).unwrap();
        let relay = Self { address: listener.local_addr().unwrap(), reads: Arc::default() };
        let reads = Arc::downgrade(&relay.reads);
        spawn(move || {
            while let (Ok((client, _)), Some(reads)) = (listener.accept(), reads.upgrade()) {
                spawn(move || connect(&client, &TcpStream::connect(consul).unwrap(), &reads));
            }
        });
        relay
    }

    /// Each bulk read so far, from its request to the last byte that has come.
    pub fn bulk_reads(&self) -> Vec<Range<Instant>> {
        self.reads.lock().unwrap().clone()
    }
}

/// HTTP/1.1 has one request in flight, so all that Consul sends belongs to the latest.
fn connect(client: &TcpStream, consul: &TcpStream, reads: &Reads) {
    let current = Mutex::new(None);
    let on_request = |request: &[u8]| {
        let text = String::from_utf8_lossy(request);
        let line = text.lines().next().unwrap_or_default();
        let is_narrow = line.contains("index=") || line.contains("filter=");
        let is_bulk = !is_narrow && BULK_PATHS.iter().any(|path| line.starts_with(path));
        *current.lock().unwrap() = is_bulk.then(|| {
            let mut reads = reads.lock().unwrap();
            reads.push(Instant::now()..Instant::now());
            reads.len() - 1
        });
    };
    let on_reply = |_: &[u8]| {
        if let Some(index) = *current.lock().unwrap() {
            reads.lock().unwrap()[index].end = Instant::now();
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| pass_on(client, consul, on_request));
        pass_on(consul, client, on_reply);
    });
}

fn pass_on(mut from: &TcpStream, mut to: &TcpStream, observe: impl Fn(&[u8])) {
    let mut buffer = vec![0; 64 << 10];
    to.set_nodelay(true).ok();
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        observe(&buffer[..count]);
        if to.write_all(&buffer[..count]).is_err() {
            break;
        }
    }
    to.shutdown(Shutdown::Both).ok();
}

//! A relay in front of a real Consul, which shows what keyway sends it and over how many connections.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

pub struct Tap {
    pub address: SocketAddr,
    seen: Arc<Mutex<Seen>>,
}

#[derive(Default)]
struct Seen {
    requests: Vec<String>,
    open: usize,
    peak: usize,
    refused: Option<&'static str>,
}

impl Tap {
    pub fn new(consul: SocketAddr) -> Self {
        Self::at(([127, 0, 0, 1], 0).into(), consul)
    }

    pub fn at(address: SocketAddr, consul: SocketAddr) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        let tap = Self { address: listener.local_addr().unwrap(), seen: Arc::default() };
        let seen = Arc::downgrade(&tap.seen);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(seen) = seen.upgrade() else { return };
                if let Ok(server) = TcpStream::connect(consul) {
                    thread::spawn(move || relay(&client, &server, &seen));
                }
            }
        });
        tap
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Answers requests that hold this text with a 404, as a strict proxy would.
    pub fn refuse(&self, text: &'static str) {
        self.seen.lock().unwrap().refused = Some(text);
    }

    /// The requests so far that hold this text, with their headers.
    pub fn requests(&self, text: &str) -> Vec<String> {
        self.seen.lock().unwrap().requests.iter().filter(|request| request.contains(text)).cloned().collect()
    }

    pub fn peak_connections(&self) -> usize {
        self.seen.lock().unwrap().peak
    }
}

fn relay(mut client: &TcpStream, mut server: &TcpStream, seen: &Mutex<Seen>) {
    let count = |step| {
        let seen = &mut *seen.lock().unwrap();
        seen.open = seen.open.strict_add_signed(step);
        seen.peak = seen.peak.max(seen.open);
    };
    count(1);
    [client, server].iter().for_each(|stream| stream.set_nodelay(true).unwrap());
    thread::scope(|scope| {
        scope.spawn(move || {
            std::io::copy(&mut server, &mut client).ok();
            client.shutdown(Shutdown::Both).ok();
        });
        let mut buffer = [0; 16 << 10];
        while let Ok(size @ 1..) = client.read(&mut buffer) {
            let request = String::from_utf8_lossy(&buffer[..size]).into_owned();
            let is_refused = seen.lock().unwrap().refused.is_some_and(|text| request.contains(text));
            seen.lock().unwrap().requests.push(request);
            if is_refused {
                client.write_all(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n").ok();
            } else {
                server.write_all(&buffer[..size]).ok();
            }
        }
        server.shutdown(Shutdown::Both).ok();
    });
    count(-1);
}

impl Drop for Tap {
    fn drop(&mut self) {
        // Wakes the listener, which then ends.
        self.seen = Arc::default();
        TcpStream::connect(self.address).ok();
    }
}

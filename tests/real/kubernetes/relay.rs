//! A TCP relay to the API server, which can cut one client off while the test goes on writing.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::{io, thread};

use crate::support::ports::loopback;

pub struct Relay {
    pub port: u16,
    connections: Arc<Mutex<Vec<TcpStream>>>,
}

impl Relay {
    pub fn to(server: u16) -> Self {
        let listener = TcpListener::bind(loopback(0)).unwrap();
        let relay = Self { port: listener.local_addr().unwrap().port(), connections: Arc::default() };
        let connections = Arc::clone(&relay.connections);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                connections.lock().unwrap().push(client.try_clone().unwrap());
                let Ok(server) = TcpStream::connect(loopback(server)) else { continue };
                pump(client.try_clone().unwrap(), server.try_clone().unwrap());
                pump(server, client);
            }
        });
        relay
    }

    /// Breaks every connection, and keeps new ones waiting while `work` runs.
    pub fn interrupt(&self, work: impl FnOnce()) {
        let mut connections = self.connections.lock().unwrap();
        for connection in connections.drain(..) {
            let _ = connection.shutdown(Shutdown::Both);
        }
        work();
    }
}

fn pump(mut from: TcpStream, mut to: TcpStream) {
    thread::spawn(move || {
        let _ = io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Both);
    });
}

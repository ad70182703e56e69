//! A registry that speaks the bare feed protocol, and takes no time to fill.

use std::io::Write;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread::{sleep, spawn};
use std::time::Duration;

use crate::support::ports::loopback;

const TICK: Duration = Duration::from_millis(100);

pub struct Script {
    pub address: SocketAddr,
    readers: Arc<Mutex<Vec<TcpStream>>>,
}

impl Script {
    /// Each reader gets `catalog`, and then what is sent from then on.
    pub fn start(catalog: String) -> Self {
        let listener = TcpListener::bind(loopback(0)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let script = Self { address: listener.local_addr().unwrap(), readers: Arc::default() };
        let readers = Arc::downgrade(&script.readers);
        spawn(move || {
            while let Some(readers) = readers.upgrade() {
                if let Ok((mut reader, _)) = listener.accept() {
                    let mut readers = readers.lock().unwrap();
                    readers.extend(reader.write_all(catalog.as_bytes()).ok().map(|()| reader));
                }
                send(&readers, "{\"type\":\"heartbeat\"}\n");
                sleep(TICK);
            }
        });
        script
    }

    pub fn send(&self, lines: &str) {
        send(&self.readers, lines);
    }
}

fn send(readers: &Mutex<Vec<TcpStream>>, lines: &str) {
    readers.lock().unwrap().retain_mut(|reader| reader.write_all(lines.as_bytes()).is_ok());
}

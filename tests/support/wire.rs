//! Stands between a client and a server to count the bytes, and to lose or cut the connections.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread::spawn;

use super::ports::loopback;

pub struct Wire {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

struct State {
    server: SocketAddr,
    sockets: Vec<TcpStream>,
    /// In both directions.
    bytes: usize,
    /// So many more bytes pass, and the rest are lost.
    allowance: usize,
}

impl Wire {
    pub fn to(server: SocketAddr) -> Self {
        let listener = TcpListener::bind(loopback(0)).unwrap();
        let state = Arc::new(Mutex::new(State { server, sockets: Vec::new(), bytes: 0, allowance: usize::MAX }));
        let (address, weak) = (listener.local_addr().unwrap(), Arc::downgrade(&state));
        spawn(move || {
            while let (Ok((client, _)), Some(state)) = (listener.accept(), weak.upgrade()) {
                let mut locked = state.lock().unwrap();
                let Ok(server) = TcpStream::connect(locked.server) else { continue };
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let (from, to, state) = (from.try_clone().unwrap(), to.try_clone().unwrap(), Arc::clone(&state));
                    spawn(move || pass_on(from, to, &state));
                }
                locked.sockets.extend([client, server]);
            }
        });
        Self { address, state }
    }

    /// Since the start, or the last cut.
    pub fn bytes(&self) -> usize {
        self.state.lock().unwrap().bytes
    }

    /// Loses all that is sent until the next cut.
    pub fn fall_silent(&self) {
        self.state.lock().unwrap().allowance = 0;
    }

    /// Closes every connection. New ones lead to `server`, and fall silent after `allowance` bytes.
    pub fn cut(&self, server: SocketAddr, allowance: usize) {
        let mut state = self.state.lock().unwrap();
        // The newest first, so that a follower whose feed is cut finds no idle connection left to try.
        state.sockets.iter().rev().for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
        *state = State { server, sockets: Vec::new(), bytes: 0, allowance };
    }
}

fn pass_on(mut from: TcpStream, mut to: TcpStream, state: &Mutex<State>) {
    let mut buffer = vec![0; 64 << 10];
    to.set_nodelay(true).ok();
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        let mut state = state.lock().unwrap();
        let count = count.min(state.allowance);
        (state.bytes, state.allowance) = (state.bytes + count, state.allowance - count);
        drop(state);
        if to.write_all(&buffer[..count]).is_err() {
            break;
        }
    }
    to.shutdown(Shutdown::Both).ok();
}

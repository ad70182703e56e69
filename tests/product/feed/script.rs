//! A registry that a test writes line by line, served as a bare feed.

use std::fmt::Display;
use std::io::Write;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use crate::support::*;

const TICK: Duration = Duration::from_millis(10);
const TICKS_PER_HEARTBEAT: usize = 20;

pub struct Script {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    listener: Option<TcpListener>,
    readers: Vec<TcpStream>,
    /// Everything sent so far, which each new reader gets first.
    history: String,
    is_silent: bool,
}

/// A service with one passing instance on port 80 of each address.
pub fn upsert(service: &str, addresses: &[&str]) -> Value {
    upsert_of(service, addresses.iter().map(|address| json!({"address": address, "port": 80})))
}

pub fn upsert_of(service: &str, instances: impl IntoIterator<Item = Value>) -> Value {
    json!({"type": "upsert", "service": service, "instances": Value::from_iter(instances)})
}

pub fn line(kind: &str) -> Value {
    json!({"type": kind})
}

impl Script {
    /// One whose address refuses connections until [`Script::up`].
    pub fn down() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let weak = Arc::downgrade(&state);
        thread::spawn(move || {
            for tick in 0.. {
                let Some(state) = weak.upgrade() else { return };
                state.lock().unwrap().tick(tick % TICKS_PER_HEARTBEAT == 0);
                thread::sleep(TICK);
            }
        });
        Self { address: free_addr(), state }
    }

    /// One that sends these lines and `synced`.
    pub fn serving(lines: impl IntoIterator<Item = Value>) -> Self {
        let script = Self::down();
        script.up(lines);
        script
    }

    /// Starts listening, with these lines and `synced` as its catalog.
    pub fn up(&self, lines: impl IntoIterator<Item = Value>) {
        // A child that another test is starting holds a copy of each closed socket until it execs.
        let listener = eventually_some("the port to be free", || TcpListener::bind(self.address).ok());
        listener.set_nonblocking(true).unwrap();
        let history = lines.into_iter().chain([line("synced")]).map(|line| format!("{line}\n")).collect();
        *self.state() = State { listener: Some(listener), history, ..State::default() };
    }

    pub fn kill(&self) {
        *self.state() = State::default();
    }

    /// Keeps its connections, but sends no more heartbeats.
    pub fn fall_silent(&self) {
        self.state().is_silent = true;
    }

    pub fn send(&self, line: impl Display) {
        let (mut state, line) = (self.state(), format!("{line}\n"));
        state.history += &line;
        state.broadcast(&line);
    }

    pub fn url(&self) -> String {
        format!("tcp://{}", self.address)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl State {
    fn tick(&mut self, is_heartbeat_due: bool) {
        if self.is_silent {
            return;
        }
        if let Some((mut reader, _)) = self.listener.as_ref().and_then(|listener| listener.accept().ok()) {
            reader.set_nonblocking(false).unwrap();
            reader.set_write_timeout(Some(wait::DEADLINE)).unwrap();
            self.readers.extend(reader.write_all(self.history.as_bytes()).ok().map(|()| reader));
        }
        if is_heartbeat_due {
            // A heartbeat that the test sent states a condition, which holds until the next.
            let stated = self.history.lines().next_back().filter(|line| line.contains("\"heartbeat\""));
            self.broadcast(&format!("{}\n", stated.map_or_else(|| line("heartbeat").to_string(), str::to_owned)));
        }
    }

    fn broadcast(&mut self, text: &str) {
        self.readers.retain_mut(|reader| reader.write_all(text.as_bytes()).is_ok());
    }
}

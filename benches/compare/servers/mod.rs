//! keyway, its peers and what feeds them: each on loopback, pinned to one core, and killed when dropped.

pub mod agent;
pub mod echo;
pub mod keyway;
pub mod knot;
pub mod nginx;
mod registry;
mod relay;
mod script;
pub mod unbound;

use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;

pub use self::registry::{Health, Registry};
pub use self::relay::Relay;
pub use self::script::Script;
use crate::load::Queries;
use crate::load::dns::{self, Pipe};
use crate::machine::Core;
use crate::rounds::Contender;
use crate::support::{A, Dns, Process, free_addr};

/// Where a server is to run.
pub struct Place {
    pub dns: SocketAddr,
    pub http: SocketAddr,
    folder: TempDir,
}

pub struct Server {
    pub process: Process,
    pub place: Place,
}

impl Place {
    fn new() -> Self {
        Self { dns: free_addr(), http: free_addr(), folder: TempDir::new().unwrap() }
    }

    fn write(&self, name: &str, content: String) {
        std::fs::write(self.folder.path().join(name), content).unwrap();
    }

    fn spawn(self, core: Core, command: &mut Command) -> Server {
        command.current_dir(self.folder.path());
        Server { process: core.launch(|| Process::spawn(command)), place: self }
    }
}

impl Server {
    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.place.http)
    }

    /// Warms the server up with these queries, and enters it for a race.
    pub fn answering(&self, name: &'static str, queries: Queries, pipe: Pipe) -> Contender<'_> {
        dns::warm_up(self.place.dns, &queries);
        Contender::new(name, self.pid(), move |length| dns::flood(self.place.dns, &queries, pipe, length))
    }

    /// How many addresses it gives for a name, if it replies at all.
    pub fn count_addresses(&self, name: &str) -> Option<u32> {
        count_addresses(self.place.dns, name)
    }

    fn once_it_resolves(mut self, name: &str) -> Self {
        self.process.wait_until(name, |_| count_addresses(self.place.dns, name) > Some(0));
        self
    }
}

fn count_addresses(server: SocketAddr, name: &str) -> Option<u32> {
    let reply = Dns::new(server).edns(1232).timeout(Duration::from_secs(1)).try_ask(name, A).ok()?;
    Some(reply.answers.len() as u32)
}

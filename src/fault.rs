//! Why an attempt to read a registry failed.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

const LONGEST_RETRY_AFTER: Duration = Duration::from_mins(1);

/// Code decides by the kind and the status. The message is for people: the cause and the remedy,
/// as the log and `/status` will show them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    kind: FaultKind,
    status: Option<u16>,
    message: Arc<str>,
    retry_after: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// No connection could be made, or the server was given up.
    Unreachable,
    /// No reply came in time.
    Silent,
    /// The connection ended before the reply did.
    Interrupted,
    /// The credentials were refused, or lack a right.
    Denied,
    /// The server is limiting requests.
    Limited,
    NoLeader,
    /// The agent that was asked is cut off from its servers.
    NoServers,
    /// The servers have no route to the datacenter or region.
    NoPath,
    NotFound,
    /// The reply is larger than keyway reads.
    TooLarge,
    /// The reply is not what the API documents.
    Malformed,
    Other,
}

impl Fault {
    /// A fault of the kind [`FaultKind::Other`].
    pub fn new(message: impl fmt::Display) -> Self {
        Self::of(FaultKind::Other, message)
    }

    pub fn of(kind: FaultKind, message: impl fmt::Display) -> Self {
        Self { kind, status: None, message: format!("{message:#}").into(), retry_after: Duration::ZERO }
    }

    pub fn with_status(self, status: u16) -> Self {
        Self { status: Some(status), ..self }
    }

    /// Adds a pause that the registry asked for, as with a 429.
    pub fn retry_after(self, pause: Duration) -> Self {
        Self { retry_after: pause.min(LONGEST_RETRY_AFTER), ..self }
    }

    pub fn kind(&self) -> FaultKind {
        self.kind
    }

    /// The HTTP status, if the fault is a reply.
    pub fn status(&self) -> Option<u16> {
        self.status
    }

    /// How much longer than usual to wait before the next attempt.
    pub fn pause(&self) -> Duration {
        self.retry_after
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

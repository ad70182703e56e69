//! Sends questions about other zones to upstream resolvers, through a cache that outlasts them.

mod answer;
mod cache;
mod decode;
mod exchange;
mod forwarder;
mod own;
mod peer;
mod probe;
mod question;
mod resolv_conf;
mod route;
mod servers;
mod settings;
mod stats;
#[cfg(test)]
mod tests;
mod upkeep;

use std::net::SocketAddr;

pub use answer::Answer;
pub use decode::{Explanation, message as decode_message};
pub use forwarder::{Forwarder, RouteId};
pub use question::Question;
pub use settings::{Settings, Upstream};
pub use stats::Stats;

/// Why a question has no answer.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("no upstream is set for this name")]
    NoUpstream,
    #[error("the resolv.conf for this name lists no upstream yet")]
    NoServerYet,
    #[error("too many forwarded questions are in flight")]
    Busy,
    #[error("upstream {0} forwards back to this server")]
    Loop(SocketAddr),
    #[error("upstream {0} {1}")]
    Upstream(SocketAddr, exchange::Failure),
    #[error("not a valid DNS name")]
    InvalidName,
    #[error("the upstream knows no address for {0}")]
    NoAddress(String),
    #[error("the server is shutting down")]
    Stopped,
}

impl Error {
    /// The extended error that the upstream gave, if any.
    pub fn explanation(&self) -> Option<&Explanation> {
        match self {
            Self::Upstream(_, failure) => failure.explanation(),
            _ => None,
        }
    }
}

/// A number that an observer of earlier ones cannot guess, unlike `fastrand`'s: SipHash under a
/// new key that derives from the system's random source.
fn unpredictable() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ())
}

/// No update under these locks can be left half done, so poisoning means nothing.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

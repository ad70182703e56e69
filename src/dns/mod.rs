//! The DNS face. One synchronous function, [`answer::Answering::answer`], writes every reply; the
//! transports feed it, and `waiting` fetches what it lacks and calls it again.

mod answer;
mod encode;
mod encrypted;
#[cfg(any(test, fuzzing))]
pub mod fixture;
mod query;
mod rate_limit;
mod server;
mod settings;
mod stats;
mod tcp;
#[cfg(test)]
mod tests;
mod udp;
mod waiting;
mod wire;
mod worker;

pub use encrypted::{Protocol, ServerCertificate};
pub use server::{Config, Face, Server, Upstreams};
pub use settings::{External, Settings};

//! The DNS face. One synchronous function, [`answer::Answering::answer`], writes every reply; the
//! transports feed it, and `waiting` fetches what it lacks and calls it again.
//!
//! Imports go one way: the transports, `worker`, `waiting`, `server`, `answer`, `encode`, `wire`.

mod answer;
mod client;
mod config;
mod drops;
mod encode;
#[cfg(any(test, fuzzing))]
pub mod fixture;
mod https;
mod log;
mod query;
mod queues;
mod rate_limit;
mod server;
mod settings;
mod stats;
mod tcp;
#[cfg(test)]
mod tests;
mod tls;
mod udp;
mod waiting;
mod wire;
mod worker;

pub use client::Face;
pub use config::{Config, Upstreams};
pub use https::serve_https;
pub use server::Server;
pub use settings::{External, Settings};
pub use tcp::serve_tcp;
pub use tls::{ServerCertificate, serve_tls};
pub use udp::serve_udp;
pub use wire::UNCOUNTED_OPTION;

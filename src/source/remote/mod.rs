//! Reaching a registry over HTTP: its addresses, credentials and failover.
//!
//! A [`Remote`] talks to one server at a time. When that one dies or freezes, every request to it
//! fails, and the next request picks another.

mod client;
mod credentials;
mod environment;
mod link;
mod multiplexed;
mod origin;
mod reply;
mod request;
mod settings;
mod streams;
mod tls;

pub use client::{Remote, Target};
pub use credentials::{Credentials, Token};
pub use environment::Environment;
pub use origin::{Origin, Scheme};
pub use reply::Reply;
pub use request::{Request, is_tidy, segment};
pub use settings::Settings;
pub use streams::MOST_STREAMS;
pub use tls::Tls;

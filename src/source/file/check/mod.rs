//! Health checks: their definitions, and the running of them.

mod definition;
mod dial;
mod http;
mod http2;
mod permits;
mod runner;
mod streak;
mod trial;

pub use definition::{Alias, Definition, Method};
pub use runner::{Results, Runner};
pub use trial::{AgentTls, Outcome, Trial};

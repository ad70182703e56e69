//! Health checks: their definitions, and the running of them.

mod definition;
mod dial;
mod http;
mod http2;
mod permits;
mod probe;
mod prober;
mod shortage;
mod streak;

pub use definition::{Alias, Definition, Method};
pub use probe::{AgentTls, Outcome, Probe};
pub use prober::{Prober, Results};

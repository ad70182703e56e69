//! The registries, one folder each. A source turns its registry into catalog updates, and knows
//! nothing of DNS.

pub mod consul;
mod context;
pub mod feed;
pub mod file;
#[cfg(feature = "kubernetes")]
pub mod kubernetes;
mod kv;
#[cfg(feature = "nomad")]
pub mod nomad;
mod on_demand;
mod remote;
mod retry;
mod settings;

pub use context::{Built, Context, Host, Resolver, Stats, Supplier};
pub use kv::{Kv, KvRead, KvReply};
pub use remote::Origin;
pub use retry::{Attempt, Fault, USUAL_INTERVAL, repeat};
pub use settings::{Kind, MaxStale, Settings};

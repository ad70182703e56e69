//! The registries, one folder each. A source turns its registry into catalog updates, and knows
//! nothing of DNS.

pub mod consul;
mod context;
mod cursor;
pub mod feed;
pub mod file;
mod interest;
#[cfg(feature = "kubernetes")]
pub mod kubernetes;
mod kv;
#[cfg(feature = "nomad")]
pub mod nomad;
mod on_demand;
mod pacer;
pub mod remote;
mod retry;
#[cfg(any(feature = "nomad", feature = "kubernetes"))]
mod service_parts;
mod settings;

pub use context::{Built, Context, Host, Resolver, Stats};
pub use interest::{Interest, Shift, Sought};
pub use pacer::Pacer;
pub use remote::Origin;
pub use retry::{Attempt, USUAL_INTERVAL, repeat};
pub use settings::{Kind, MaxStale, Settings};

pub use crate::catalog::Supplier;
pub use crate::fault::{Fault, FaultKind};
pub use crate::kv::{Kv, KvRead, KvReply};

//! The xDS face: Envoy and gRPC subscribe to DNS names of instances, and are sent each change.
//!
//! `server` accepts streams, and `stream` speaks the protocol. Both use `topics`, where each name is
//! followed once for all clients and made into `resources`.

mod clients;
#[cfg(feature = "xds")]
mod resources;
#[cfg(feature = "xds")]
mod server;
#[cfg_attr(not(feature = "xds"), expect(dead_code, reason = "every build reads the table, if only to refuse it"))]
mod settings;
#[cfg(feature = "xds")]
mod stream;
#[cfg(feature = "xds")]
mod topics;

pub use clients::{ClientStatus, Clients};
#[cfg(feature = "xds")]
pub use server::Server;
pub use settings::{Checked, Settings};

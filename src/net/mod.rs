//! What the listeners share: who may connect, how many, and with which certificate.

mod allow;
mod authorization;
mod connections;
pub mod descriptors;
pub mod interfaces;
pub mod shares;
pub mod shortage;
pub mod template;
pub mod tls;

pub use allow::{AllowList, Network};
pub use authorization::credentials;
pub use connections::{Connections, Ticket, accept};

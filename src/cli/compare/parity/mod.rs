//! What "the same as Consul" means: the part of a reply that counts, and the documented differences.
//!
//! The parity test compiles this folder too, so it imports nothing from the rest of keyway.

mod instance;
mod outcome;
mod question;
mod rules;

pub use instance::{Addresses, Instance};
pub use outcome::{Outcome, Record};
pub use question::{Form, Packet, Question};
#[allow(unused_imports, reason = "the parity test checks the list against the manual")]
pub use rules::RULES;
pub use rules::{Case, Setup, Witness};

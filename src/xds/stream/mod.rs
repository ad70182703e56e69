//! One client's stream, in either variant of the protocol.

mod caller;
mod second_tries;
mod session;
mod subscription;
mod unlisted;
mod variants;

pub use caller::Caller;
pub use session::Session;
pub use variants::Variant;

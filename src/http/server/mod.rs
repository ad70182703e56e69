//! From a socket to a route: `listener` accepts, `connection` speaks HTTP, and `dispatch` answers.

mod connection;
mod dispatch;
mod listener;

pub use dispatch::{Records, Server};
pub use listener::Listener;

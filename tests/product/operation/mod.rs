//! Starting, reloading, watching and stopping the server.

mod lifecycle;
mod observing;
mod systemd;

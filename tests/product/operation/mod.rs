//! Starting, reloading, watching and stopping the server.

mod check;
mod lifecycle;
mod limits;
mod observing;
mod systemd;

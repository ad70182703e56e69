//! Starting, reloading, watching and stopping the server.

mod check;
mod history;
mod lifecycle;
mod limits;
mod observing;
mod systemd;
mod usage;

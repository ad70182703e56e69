//! Drives the keyway binary over loopback. These tests need nothing but Rust.

#[path = "../support/mod.rs"]
mod support;

mod certainty;
mod cli;
mod config;
mod dns;
mod feed;
mod file;
mod forward;
mod http;
mod operation;
mod released;
mod state;
mod steering;
#[cfg(feature = "xds")]
mod xds;

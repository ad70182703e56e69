//! Runs keyway with real registries and clients: `cargo test --test real`.
//! `.ci/install` installs the programs. A missing one fails its tests.

#[path = "../support/mod.rs"]
mod support;

mod certificates;
mod clients;
mod consul;
mod deploy;
mod files;
mod host;
mod http;
#[cfg(feature = "kubernetes")]
mod kubernetes;
#[cfg(feature = "nomad")]
mod nomad;
mod outage;
mod parity;
mod settings;
mod sources;
mod ui;

//! keyway mirrors service registries and serves their healthy instances over DNS, HTTP and xDS.
//!
//! This is a program, not a library: [`main`] is its only public item.

mod app;
mod catalog;
mod cli;
mod config;
mod directory;
mod dns;
mod drains;
mod fatal;
mod fault;
mod feed;
mod format;
mod forward;
#[cfg(fuzzing)]
pub mod fuzz;
#[cfg(all(test, not(fuzzing)))]
mod fuzz;
mod history;
mod http;
mod key;
mod kv;
mod lag;
mod lookup;
mod metrics;
mod misses;
mod moment;
mod net;
mod probes;
mod problems;
mod process;
mod reread;
mod roster;
mod secret;
#[cfg(test)]
mod seeded;
#[cfg(test)]
mod simulation;
mod source;
mod state;
mod text;
mod usage;
mod xds;

pub use cli::main;

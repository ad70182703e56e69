//! The Nomad source against real agents.

mod access;
mod agent;
mod services;
mod shipped;

use crate::support::*;

#[track_caller]
fn wait_for_ports(dns: Dns, name: &str, expected: &[u16]) {
    eventually_eq(&format!("the ports of {name}"), || dns.ask(name, SRV).ports(), expected);
}

/// Gives the source's error in that state, or nothing.
#[track_caller]
fn wait_for_state(keyway: &Keyway, state: &str) -> String {
    let source = || Some(keyway.json("/status")["Sources"][0].take()).filter(|source| source["State"] == state);
    eventually_some(&format!("the source to be {state}"), source)["Error"].as_str().unwrap_or_default().to_owned()
}

//! The Nomad source against real agents.

mod access;
mod agent;
mod failover;
mod health;
mod isolation;
mod services;
mod shipped;

use crate::support::*;

#[track_caller]
fn wait_for_ports(dns: Dns, name: &str, expected: &[u16]) {
    eventually_eq(&format!("the ports of {name}"), || dns.ask(name, SRV).ports(), expected);
}

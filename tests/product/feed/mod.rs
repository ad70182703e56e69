//! The feed source and `/feed`, and the catalog's rules, which a scripted feed drives most easily.

mod example;
mod interest;
mod merging;
mod on_demand;
mod protocol;
mod resuming;
pub mod script;
mod serving;
pub mod tiers;

use crate::support::*;

pub const WEB: &str = "web.service.consul";
pub const DB: &str = "db.service.consul";
pub const NOWHERE: &str = "nowhere.service.consul";
const STALE_ANSWER: u16 = 3;

/// A `[[source]]` table for a feed; `more` holds further keys.
pub fn source(name: &str, addresses: &[&str], more: &str) -> String {
    format!("[[source]]\ntype = \"feed\"\nname = {name:?}\naddresses = {addresses:?}\n{more}\n")
}

pub fn following(address: &str) -> keyway::Builder {
    Keyway::builder().args(["--feed", address])
}

pub fn feed_of(gateway: &Keyway) -> String {
    format!("{}/feed", gateway.url())
}

pub fn is_stale(keyway: &Keyway, name: &str) -> bool {
    let reply = keyway.dns().edns(1232).ask(name, A);
    reply.code() == NoError && reply.extended_error() == Some(STALE_ANSWER)
}

/// The entry of `/status` for the source at this position.
pub fn status(keyway: &Keyway, position: usize) -> Value {
    keyway.json("/status")["Sources"][position].take()
}

#[track_caller]
pub fn wait_for_state(keyway: &Keyway, position: usize, state: &str) {
    eventually_eq("the source's state", || status(keyway, position)["State"].take(), state);
}

#[track_caller]
pub fn wait_for_error(keyway: &Keyway, text: &str) {
    let has_it = || status(keyway, 0)["Error"].as_str().is_some_and(|error| error.contains(text));
    eventually(&format!("{text:?} in /status"), has_it);
}

#[track_caller]
pub fn wait_for_addresses(keyway: &Keyway, name: &str, addresses: &[&str]) {
    eventually_eq(name, || keyway.ask(name, A).addresses(), addresses);
}

//! What keyway answers when it is not sure, with several sources and through followers.

mod followers;
mod sources;

use crate::feed::script::{Script, upsert, upsert_of};
use crate::feed::*;
use crate::support::*;

const PRIMARY: &str = "primary.db.service.consul";

fn stale_for(seconds: u32) -> Value {
    json!({"type": "heartbeat", "stale_seconds": seconds})
}

fn tagged_db(address: &str, tag: &str) -> Value {
    upsert_of("db", [json!({"address": address, "port": 5432, "tags": [tag]})])
}

/// A keyway whose sources are these scripts, named `first` and `second`. `more` holds keys for the second.
fn of_both(first: &Script, second: &Script, more: &str) -> keyway::Builder {
    Keyway::builder().settings(source("first", &[&first.url()], "") + &source("second", &[&second.url()], more))
}

#[track_caller]
fn wait_for_age(keyway: &Keyway, position: usize, seconds: u64) {
    eventually("the source's age", || status(keyway, position)["AgeSeconds"].as_u64() >= Some(seconds));
}

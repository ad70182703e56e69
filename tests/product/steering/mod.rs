//! Which instances each client gets: zones, aliases, instance names, drains, probes and holds.

mod aliases;
mod drains;
mod holds;
mod instances;
mod probes;
mod zones;

use std::io::{BufRead, BufReader};

use reqwest::Method;

use crate::support::keyway::command;
use crate::support::*;

/// The addresses that the tree gives, which must be there.
#[track_caller]
fn in_tree(keyway: &Keyway, path: &str) -> Vec<String> {
    addresses_in(&keyway.json(path))
}

fn addresses_in(service: &Value) -> Vec<String> {
    let instances = service["Instances"].as_array().unwrap().iter();
    let mut addresses: Vec<_> = instances.map(|one| one["Address"].as_str().unwrap().to_owned()).collect();
    addresses.sort();
    addresses
}

/// The addresses in each line of a watch.
fn watch(keyway: &Keyway, path: &str) -> impl Iterator<Item = Vec<String>> + use<> {
    let response = keyway.http().request(Method::GET, &format!("{path}?watch")).send().unwrap();
    BufReader::new(response).lines().map(|line| addresses_in(&serde_json::from_str(&line.unwrap()).unwrap()))
}

#[track_caller]
fn assert_explains(keyway: &Keyway, arguments: &str, texts: &[&str]) {
    let shown = command(keyway, &format!("explain {arguments}")).stdout;
    texts.iter().for_each(|text| assert!(shown.contains(text), "{text:?} is not in:\n{shown}"));
}

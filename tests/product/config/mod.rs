//! Settings, as `keyway check` reads and prints them.

mod consul_agent;
mod errors;
mod examples;
mod layers;

use toml::Table;

use crate::support::keyway::Builder;
use crate::support::*;

#[track_caller]
fn in_force(keyway: &Builder) -> Table {
    keyway.run("check").success().parse().unwrap()
}

fn with(settings: impl AsRef<[u8]>) -> Builder {
    Keyway::builder().settings(settings)
}

/// Asserts that every key of `expected`, which is TOML, has that value.
#[track_caller]
fn assert_holds(settings: &Table, expected: &str) {
    fn holds(actual: &toml::Value, expected: &toml::Value) -> bool {
        match (actual, expected) {
            (toml::Value::Table(actual), toml::Value::Table(expected)) => {
                expected.iter().all(|(key, value)| actual.get(key).is_some_and(|actual| holds(actual, value)))
            }
            (toml::Value::Array(actual), toml::Value::Array(expected)) => {
                actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, b)| holds(a, b))
            }
            _ => actual == expected,
        }
    }
    let wanted = toml::Value::Table(expected.parse().unwrap());
    assert!(holds(&settings.clone().into(), &wanted), "expected:\n{expected}\nin force:\n{settings}");
}

//! The page, in a real browser. `SCREENSHOTS=docs` renews the pictures that the docs show, among others.

mod chromium;
mod consul;
mod finding;
mod handling;

use self::chromium::Page;
use crate::support::*;

/// The names in a list of services or nodes.
const RESULTS: &str = "a.result";
/// The word beside a view's heading.
const FLAG: &str = ".title .badge";
const INSTANCES: &str = "#instances tbody tr";

fn url(keyway: &Keyway, fragment: &str) -> String {
    format!("{}/ui#{fragment}", keyway.url())
}

/// An instance in a catalog file, on the node `app-<last>`.
fn entry(name: &str, last: u8, status: &str) -> Value {
    json!({"name": name, "node": format!("app-{last}"), "address": format!("10.0.0.{last}"), "port": 80, "status": status})
}

fn with(mut entry: Value, key: &str, value: Value) -> Value {
    entry[key] = value;
    entry
}

fn catalog(entries: impl IntoIterator<Item = Value>) -> Value {
    json!({"services": Vec::from_iter(entries)})
}

/// Nothing is off the screen, and each reason has at least this many pixels.
#[track_caller]
fn assert_readable(page: &mut Page, least_width: u32) {
    assert_eq!(page.evaluate("document.documentElement.scrollWidth - innerWidth"), 0);
    let widths = "[...document.querySelectorAll('td.reason:not(:empty)')].map(cell => cell.offsetWidth)";
    let narrowest = page.evaluate(&format!("Math.min(...{widths})"));
    assert!(narrowest.as_u64().is_some_and(|width| width >= least_width.into()), "a reason has {narrowest} px");
}

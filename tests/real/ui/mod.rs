//! The page, in a real browser. `SCREENSHOTS=<folder>` saves pictures there; the docs show `ui` and `ui-service`.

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

/// The names and states of ten thousand services.
fn jobs() -> impl Iterator<Item = (String, &'static str)> {
    (0..10_000).map(|n| (format!("job-{n}"), if n % 5000 == 4999 { "critical" } else { "passing" }))
}

/// From the overview, for [`jobs`] and one other healthy service, whose name sorts before theirs.
fn assert_two_jobs_stand_out(page: &mut Page, other: &str) {
    page.wait_for_text("h1", "2 services have nothing healthy");
    page.wait_for_texts(RESULTS, &["job-4999", "job-9999"]);
    page.wait_for_texts(".tile", &["2 down", "9,999 healthy"]);

    page.go("/services");
    page.wait_for_text(".pager", "1 to 200 of 10,001");
    assert_eq!(page.texts(RESULTS)[..3], ["job-4999", "job-9999", other]);
    page.screenshot("list");
    page.click("by name");
    page.wait_for("document.querySelector('a.result').innerText", other);
    page.click("Next");
    page.wait_for_text(".pager", "201 to 400 of 10,001");
    page.click("down");
    page.wait_for_texts(RESULTS, &["job-4999", "job-9999"]);
}

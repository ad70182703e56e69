//! What a crash would leave of a keyway's state folder. Each file there is saved in its own time.

use std::fs;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::Value;

use super::{Keyway, eventually};

pub const STATE_FILE: &str = "state/catalog.state";

/// The state file, or nothing while a save is under way.
pub fn catalog(keyway: &Keyway) -> String {
    let text = fs::read_to_string(keyway.path(STATE_FILE)).unwrap_or_default();
    let is_whole = text.ends_with('\n') && text.lines().next_back().is_some_and(|line| line.starts_with("{\"commit\""));
    if is_whole { text } else { String::new() }
}

/// Waits until the state file has what a live source held at `time`, or later.
#[track_caller]
pub fn wait_for_catalog(keyway: &Keyway, time: SystemTime) {
    let is_late_enough = |line: &str| {
        let millis = serde_json::from_str::<Value>(line).ok().and_then(|line| line["source"]["current_at"].as_u64());
        millis.is_some_and(|millis| UNIX_EPOCH + Duration::from_millis(millis) >= time)
    };
    eventually("the catalog to be on the disk", || catalog(keyway).lines().any(is_late_enough));
}

/// Waits until both the state file and history have all that a live keyway has served so far.
#[track_caller]
pub fn wait_for_all(keyway: &Keyway) {
    let now = SystemTime::now();
    wait_for_catalog(keyway, now);
    eventually("history to be on the disk", || end_of_history(keyway).is_some_and(|end| end > now));
}

fn end_of_history(keyway: &Keyway) -> Option<SystemTime> {
    let files = fs::read_dir(keyway.path("state/history")).ok()?.flatten().map(|entry| entry.path());
    let newest = files.filter(|path| path.extension().is_some_and(|extension| extension == "history")).max()?;
    let micros = fs::read_to_string(newest).ok()?.lines().last()?.split('\t').nth(1)?.parse().ok()?;
    Some(UNIX_EPOCH + Duration::from_micros(micros))
}

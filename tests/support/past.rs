//! Asking a keyway's history.

use std::time::SystemTime;

use super::Keyway;

/// In the form of RFC 3339, which sorts as text.
pub fn now() -> String {
    humantime::format_rfc3339_micros(SystemTime::now()).to_string()
}

/// Sorted. `Err` has the status.
pub fn served_at(keyway: &Keyway, name: &str, time: &str) -> Result<Vec<String>, u16> {
    let response = keyway.get(&format!("/history/{name}?at={time}"));
    let instances = response.json()["Instances"].as_array().ok_or(response.status)?.clone();
    let mut addresses: Vec<_> = instances.iter().map(|one| one["Address"].as_str().unwrap().to_owned()).collect();
    addresses.sort();
    Ok(addresses)
}

/// Each as `<added or removed> <address>: <reason>`.
pub fn changes(keyway: &Keyway, name: &str) -> Vec<String> {
    let changes = keyway.json(&format!("/history/{name}?since=1h"))["Changes"].take();
    let line = |one: &serde_json::Value| {
        let [change, address, reason] = ["Change", "Address", "Reason"].map(|field| one[field].as_str().unwrap());
        format!("{change} {address}: {reason}")
    };
    changes.as_array().unwrap().iter().map(line).collect()
}

//! HTTP load from wrk, over all the services.

use std::time::Duration;

use super::Tally;
use crate::fleet::Fleet;
use crate::support::{Process, program};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/compare/load/wrk.lua");

/// `%s` in `path` stands for a service's name. wrk counts in whole seconds.
pub fn flood(url: &str, path: &str, fleet: Fleet, length: Duration) -> Tally {
    let length = Duration::from_secs_f64(length.as_secs_f64().ceil());
    let wrk = Process::spawn(
        program("wrk")
            .args(["--threads", "1", "--connections", "32", "--script", SCRIPT])
            .args(["--duration", &length.as_secs().to_string(), url, "--", path])
            .args([fleet.services, fleet.size].map(|number| number.to_string())),
    );
    std::thread::sleep(length);
    let output = wrk.finish().success();
    let line = output.lines().find_map(|line| line.strip_prefix("tally ")).unwrap_or_default();
    let numbers: Vec<u64> = line.split(' ').filter_map(|number| number.parse().ok()).collect();
    let [correct, wrong, lost, micros] = numbers[..] else { panic!("wrk gave no tally:\n{output}") };
    Tally { correct, wrong, lost, elapsed: Duration::from_micros(micros) }
}

//! The memory of a keyway with 100,000 instances, for each of some ways to read them.

use std::thread::sleep;
use std::time::Duration;

use crate::estate::Estate;
use crate::lab::Lab;
use crate::machine::{peak_megabytes, program_megabytes, resident_megabytes};
use crate::report::Finding;
use crate::rounds::median;
use crate::servers::Server;

const MOST_ROUNDS: u16 = 3;
/// Long enough for the second look that keyway takes at a new file.
const REST: Duration = Duration::from_secs(3);

/// Each source has a name, and what `start` needs.
pub fn measure<T>(lab: &Lab, estate: &Estate, sources: &[(String, T)], start: impl Fn(&T) -> Server) -> Vec<Finding> {
    let round = |_| {
        let servers: Vec<_> = sources.iter().map(|(_, source)| start(source)).collect();
        sleep(REST);
        let figures = |keyway: &Server| {
            let unasked = resident_megabytes(keyway.pid());
            estate.check(keyway);
            let pid = keyway.pid();
            [unasked, resident_megabytes(pid), peak_megabytes(pid), program_megabytes(pid)]
        };
        servers.iter().map(figures).collect::<Vec<_>>()
    };
    let rounds: Vec<_> = (0..lab.options.rounds.min(MOST_ROUNDS)).map(round).collect();
    let findings = |(position, (name, _)): (usize, &(String, T))| {
        let [unasked, resident, peak, program] =
            [0, 1, 2, 3].map(|kind| median(rounds.iter().map(|all| all[position][kind])));
        [
            Finding::bounded(format!("Resident memory, 100,000 instances from {name}"), resident, 70.0, "MB")
                .note(format!("{unasked:.0} MB before every name was asked for; {program:.0} MB are the program")),
            Finding::bounded("The same at its peak", peak, 140.0, "MB"),
        ]
    };
    sources.iter().enumerate().flat_map(findings).collect()
}

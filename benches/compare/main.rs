//! Measures keyway beside its peers and prints a table of ratios. benches/README.md has the method.

mod estate;
mod fleet;
mod lab;
mod load;
mod machine;
mod options;
mod report;
mod rounds;
mod rows;
mod servers;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;

use self::lab::Lab;
use self::options::Options;
use self::report::Finding;

fn main() -> ExitCode {
    let options = Options::parse();
    if let Some(address) = options.echo {
        servers::echo::serve(address);
    }
    let rows = options.rows();
    let mut programs: Vec<_> = rows.iter().flat_map(|row| row.programs).copied().collect();
    programs.sort_unstable();
    programs.dedup();
    println!("{}", report::heading(&options, &programs));
    machine::prepare();

    let lab = Lab::new(options);
    let started = Instant::now();
    let mut findings = Vec::new();
    for row in rows {
        eprintln!("\n[{:.0?}] {}: {}", started.elapsed(), row.name, row.about);
        // One broken row should not cost the minutes that the others took.
        let found = catch_unwind(AssertUnwindSafe(|| (row.run)(&lab)));
        findings.extend(found.unwrap_or_else(|_| vec![Finding::broken(row.about)]));
    }
    eprintln!("\n[{:.0?}] finished", started.elapsed());
    println!("\n{}", report::table(&findings));
    if findings.iter().any(Finding::falls_short) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

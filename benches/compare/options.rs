//! The command line.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::{Parser, value_parser};

use crate::rows::{BASELINE, LONG, ROWS, Row};

/// Measures keyway beside its peers, on loopback. benches/README.md has the method.
#[derive(Parser)]
#[command(bin_name = "cargo bench --bench compare --")]
pub struct Options {
    /// The rows to run
    #[arg(value_name = "ROW", default_value = "standard", value_parser = row_names())]
    names: Vec<String>,
    /// Interleaved rounds for each ratio
    #[arg(long, default_value_t = 7, value_parser = value_parser!(u16).range(1..=100))]
    pub rounds: u16,
    /// The length of one server's turn in a round; longer observations are multiples of it
    #[arg(long = "seconds", value_name = "SECONDS", default_value = "1", value_parser = seconds)]
    pub turn: Duration,
    /// The length of the soak
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u32).range(1..=1440))]
    pub minutes: u32,
    /// Divides the numbers of services and watchers, for a quick trial
    #[arg(long, value_name = "DIVISOR", default_value_t = 1, value_parser = value_parser!(u32).range(1..=10))]
    pub shrink: u32,
    /// Measures another build
    #[arg(long, value_name = "PATH", default_value = env!("CARGO_BIN_EXE_keyway"), hide_default_value = true)]
    pub keyway: PathBuf,
    /// The build to measure beside; with `standard` or `all` it adds the row `baseline`
    #[arg(long, value_name = "PATH", required_if_eq("names", BASELINE))]
    pub baseline: Option<PathBuf>,
    /// Runs as the echo server.
    #[arg(long, hide = true)]
    pub echo: Option<SocketAddr>,
    /// Cargo passes this to every benchmark.
    #[arg(long = "bench", hide = true)]
    _bench: bool,
}

impl Options {
    pub fn rows(&self) -> Vec<&'static Row> {
        let is_named = |wanted| self.names.iter().any(|name| name == wanted);
        let is_wanted = |row: &&Row| match row.name {
            BASELINE => self.baseline.is_some() && [BASELINE, "standard", "all"].into_iter().any(is_named),
            name => is_named(name) || (is_named("all") && !LONG.contains(&name)),
        };
        ROWS.iter().filter(is_wanted).collect()
    }
}

fn row_names() -> PossibleValuesParser {
    let rows = ROWS.iter().map(|row| PossibleValue::new(row.name).help(row.about));
    PossibleValuesParser::new(rows.chain([PossibleValue::new("all").help("Every row but soak and install")]))
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.1..=60.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("give a number from 0.1 to 60")
}

//! The command line.

mod check;

use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::app;
use crate::config::Flags;

/// Serves the healthy instances of Consul, Nomad, Kubernetes and files over DNS and HTTP
#[derive(Parser)]
#[command(name = "keyway", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Mirror the sources and answer DNS and HTTP
    Serve(Flags),
    /// Validate the settings offline, and print those in force
    Check(Flags),
}

pub fn main() -> ExitCode {
    // Fails only if a provider is in place already.
    let _ = crate::net::tls::provider().install_default();
    let result = match Cli::parse().command {
        Command::Serve(flags) => app::serve(&flags),
        Command::Check(flags) => check::run(&flags),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(std::io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

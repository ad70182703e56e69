//! The command line.

mod check;
mod client;
mod compare;
mod drain;
mod explain;
mod get;
mod history;
mod manual;
mod output;
mod status;
mod usage;
mod watch;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::client::{Connection, Query, Unreachable};
use crate::app;
use crate::config::Flags;

const EXIT_CODES: &str = "\
Exit codes:
  0  found, ready or done
  1  any other error, such as bad settings or a refused token
  2  the command line is not valid
  3  the service exists, but no instance is served
  4  there is no such name or key
  5  keyway cannot tell, or is not ready, because a source has no data
  6  keyway cannot be reached
  7  compare found a difference that is not a documented one";

/// Serves the healthy instances of Consul, Nomad, Kubernetes and files over DNS and HTTP
#[derive(Parser)]
#[command(name = "keyway", version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Mirror the sources and answer DNS and HTTP
    Serve(Flags),
    /// Validate the settings offline, and print those in force
    Check(check::Arguments),
    /// Print what a running keyway has for a name or key
    #[command(after_help = EXIT_CODES)]
    Get(Query),
    /// Print it now and after every change, until interrupted
    Watch(Query),
    /// Say why a name answers as it does
    #[command(after_help = EXIT_CODES)]
    Explain(Query),
    /// Print each source's state, the drains, and the names most often asked for in vain
    #[command(after_help = EXIT_CODES)]
    Status(Connection),
    /// Print what a name has served and why that changed, or what it served at one time
    #[command(after_help = EXIT_CODES)]
    History(history::Arguments),
    /// Print who asks for each service, or which services nobody asks for
    #[command(after_help = EXIT_CODES)]
    Usage(usage::Arguments),
    /// Take an instance out of every answer for a while, or list the drains
    #[command(after_help = EXIT_CODES)]
    Drain(drain::Drain),
    /// End a drain
    #[command(after_help = EXIT_CODES)]
    Undrain(drain::Undrain),
    /// Put the same questions to Consul's DNS and to a running keyway, and print how they differ
    #[command(after_help = EXIT_CODES)]
    Compare(compare::Arguments),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    #[command(hide = true)]
    Man,
}

/// As [`EXIT_CODES`] lists them. clap gives 2 itself.
#[derive(Clone, Copy)]
enum Exit {
    Done = 0,
    Error = 1,
    Empty = 3,
    Unknown = 4,
    CannotTell = 5,
    Unreachable = 6,
    Different = 7,
}

impl Exit {
    fn of_error(error: &anyhow::Error) -> Self {
        let is_unreachable = error.is::<Unreachable>() || error.is::<compare::KeywayIsSilent>();
        if is_unreachable { Self::Unreachable } else { Self::Error }
    }
}

pub fn main() -> ExitCode {
    // Fails only if a provider is in place already.
    crate::net::tls::provider().install_default().ok();
    let exit = run(Cli::parse().command).unwrap_or_else(|error| {
        output::note("error", &format!("{error:#}"));
        Exit::of_error(&error)
    });
    ExitCode::from(exit as u8)
}

fn run(command: Command) -> anyhow::Result<Exit> {
    match command {
        Command::Serve(flags) => app::serve(&flags)?,
        Command::Check(arguments) => check::run(&arguments)?,
        Command::Get(query) => return runtime()?.block_on(get::run(&query)),
        Command::Watch(query) => return runtime()?.block_on(watch::run(&query)),
        Command::Explain(query) => return runtime()?.block_on(explain::run(&query)),
        Command::Status(connection) => return runtime()?.block_on(status::run(&connection)),
        Command::History(arguments) => return runtime()?.block_on(history::run(&arguments)),
        Command::Usage(arguments) => return runtime()?.block_on(usage::run(&arguments)),
        Command::Drain(arguments) => return Ok(runtime()?.block_on(drain::drain(&arguments))),
        Command::Undrain(arguments) => return Ok(runtime()?.block_on(drain::undrain(&arguments))),
        Command::Compare(arguments) => return compare::run(&arguments),
        Command::Completions { shell } => drop(output::print(&manual::completions(shell))?),
        Command::Man => drop(output::print(&manual::man_page()?)?),
    }
    Ok(Exit::Done)
}

fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

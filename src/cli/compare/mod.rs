//! `keyway compare`: the same questions to Consul's DNS and to a running keyway.
//!
//! `survey` makes the questions from a `listing` of the catalog, or `names` reads them from a file. `rounds` has a
//! `judge` put each to both servers, until they agree or a `difference` has lasted. `report` groups what is left.

mod advice;
mod agent;
mod api;
mod difference;
mod domains;
mod exchange;
mod expectation;
mod form;
mod judge;
mod listing;
mod names;
mod pace;
mod parity;
mod partial;
mod progress;
mod report;
mod rounds;
mod survey;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::ValueHint::{AnyPath, FilePath};

use self::agent::Agent;
use self::api::Api;
use self::domains::Domains;
pub use self::exchange::KeywayIsSilent;
use self::exchange::{Server, Side};
use self::judge::Pair;
use self::listing::Listing;
use self::names::NamesFile;
use self::report::Report;
use super::client::{Connection, Unreachable};
use super::{Exit, output};
use crate::catalog::Standing;
use crate::http::Status;
use crate::source::Origin;

const CONSUL_PORT: u16 = 8600;
const KEYWAY_PORT: u16 = 8653;
const LONGEST_SETTLING: Duration = Duration::from_hours(1);

#[derive(clap::Args)]
pub struct Arguments {
    /// Consul's DNS address, such as 127.0.0.1:8600
    #[arg(long, value_name = "ADDR")]
    with: String,
    /// keyway's DNS address [default: port 8653 on the host of --http]
    #[arg(long, value_name = "ADDR", env = "KEYWAY_DNS", hide_env_values = true)]
    dns: Option<String>,
    /// Ask for the names in this list or query log, in place of the catalog's; - is standard input
    #[arg(long, value_name = "FILE", value_hint = FilePath)]
    names: Option<PathBuf>,
    /// Consul's HTTP address, to find the names and domains that keyway lacks [default: CONSUL_HTTP_ADDR, else the one that keyway reads]
    #[arg(long, value_name = "URL", conflicts_with = "names")]
    consul: Option<String>,
    /// The Consul agent's settings, which give that address, its certificates and a token
    #[arg(long, value_name = "PATH", value_hint = AnyPath, conflicts_with = "names")]
    consul_config: Option<String>,
    /// The most queries a second to each server
    #[arg(long, value_name = "N", default_value = "200")]
    rate: NonZeroU32,
    /// How long records must differ before they are reported, since keyway may be catching up
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = humantime::parse_duration)]
    settle: Duration,
    #[command(flatten)]
    connection: Connection,
}

/// What made the comparison less than whole. Each is printed at once, and kept for `--json`.
#[derive(Default)]
struct Warnings(Vec<String>);

impl Warnings {
    fn add(&mut self, text: String) {
        output::note("warning", &text);
        self.0.push(text);
    }
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Exit> {
    let Arguments { rate, settle, connection, .. } = arguments;
    ensure!(*settle <= LONGEST_SETTLING, "--settle is over an hour: give a time such as 10s");
    let mut warnings = Warnings::default();
    let file = arguments.names.as_deref().map(|path| NamesFile::read(path, &mut warnings)).transpose()?;
    let (consul_address, keyway_address) = arguments.addresses()?;

    let api = Api::new(connection, *rate)?;
    let status = match api.status() {
        Ok(status) => Some(status),
        Err(error) if file.is_some() && error.is::<Unreachable>() => {
            warnings.add(format!("{error}. Without its catalog, some documented differences may be reported"));
            None
        }
        Err(error) => return Err(error),
    };
    if let Some(status) = &status {
        if !status.ready {
            output::note("error", "keyway is not ready, so there is nothing to compare; keyway status shows why");
            return Ok(Exit::CannotTell);
        }
        warn_of_sources(status, &mut warnings);
    }
    let keyway = Server::reach(Side::Keyway, keyway_address, *rate, connection.timeout)?;
    let consul = Server::reach(Side::Consul, consul_address, *rate, connection.timeout)?;

    let mut listing = Listing::default();
    if let Some(status) = &status {
        api.list(status, &mut listing, &mut warnings)?;
    }
    let mut domains = Domains::find(&consul, &keyway, status.as_ref(), &listing, &mut warnings)?;
    let probes = match &file {
        Some(file) => {
            file.full_names().into_iter().try_for_each(|name| domains.consider_parents_of(name))?;
            file.probes(&domains)
        }
        None => {
            let agent = Agent::new(arguments.consul.clone(), arguments.consul_config.clone(), status.as_ref())?;
            agent.add_to(&mut listing, &mut domains, &mut warnings)?;
            survey::probes(&listing, &domains, &mut warnings)
        }
    };

    if !domains.has_consuls() {
        warnings.add(format!("{consul_address} serves no domain as Consul would; check that --with leads to Consul"));
    }

    let (setup, api) = (domains.setup()?, status.is_some().then_some(&api));
    let pair = Pair { consul: &consul, keyway: &keyway, api, listing: &listing, domains: &domains, setup };
    let tally = rounds::run(&pair, &probes, *settle)?;
    ensure!(
        tally.compared() > 0,
        "nothing was compared: every question failed or was refused at both servers, or kept changing; \
         check that the names are in Consul's domain, and that Consul has a leader"
    );
    let report = Report::new(&pair, tally, file.map(|file| file.unread_lines).unwrap_or_default(), warnings);
    if connection.json {
        output::print_json(&serde_json::to_vec(&report)?)?;
    } else {
        output::print(report.page().as_bytes())?;
    }
    Ok(if report.has_differences() { Exit::Different } else { Exit::Done })
}

fn warn_of_sources(status: &Status, warnings: &mut Warnings) {
    for source in status.sources.iter().filter(|source| source.state != Standing::Live || source.partial) {
        let state = if source.partial { "partial" } else { source.state.as_str() };
        warnings.add(format!("keyway's source {} is {state}, so its answers may be out of date", source.name));
    }
}

impl Arguments {
    /// Consul's, then keyway's.
    fn addresses(&self) -> anyhow::Result<(SocketAddr, SocketAddr)> {
        // KEYWAY_DNS is also the server's list of listeners.
        let given = self.dns.iter().flat_map(|list| list.split(',')).find(|one| !one.trim().is_empty());
        let http = self.connection.addresses()[0].parse::<Origin>().ok().filter(|http| http.socket_path().is_none());
        let keyway = given.or(http.as_ref().map(Origin::host)).unwrap_or("127.0.0.1");
        let (consul, keyway) = (address("--with", &self.with, CONSUL_PORT)?, address("--dns", keyway, KEYWAY_PORT)?);
        ensure!(consul != keyway, "--with and --dns are both {consul}: give Consul's DNS address with --with");
        Ok((consul, keyway))
    }
}

/// Takes `dig`'s `@host` and dnsmasq's `host#port` too. An address that stands for all of a host's means loopback.
fn address(flag: &str, text: &str, usual_port: u16) -> anyhow::Result<SocketAddr> {
    let remedy =
        || format!("{flag}: {text:?} is not a DNS server's address; write host:port, as in 127.0.0.1:{usual_port}");
    ensure!(!text.contains('/'), remedy());
    let given = text.trim().trim_start_matches('@').replace('#', ":");
    let found = match given.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(ip) => (ip, usual_port).to_socket_addrs().map(Vec::from_iter),
        Err(_) if given.contains(':') => given.to_socket_addrs().map(Vec::from_iter),
        Err(_) => (&*given, usual_port).to_socket_addrs().map(Vec::from_iter),
    };
    // Both servers listen on IPv4 by default, and `localhost` may give IPv6 first.
    let mut address = found.with_context(remedy)?.into_iter().min_by_key(SocketAddr::is_ipv6).with_context(remedy)?;
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv6() { Ipv6Addr::LOCALHOST.into() } else { Ipv4Addr::LOCALHOST.into() });
    }
    Ok(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_taken_as_people_write_it() {
        for (given, meant) in [
            ("127.0.0.1:53", "127.0.0.1:53"),
            (" 127.0.0.2 ", "127.0.0.2:8600"),
            ("@127.0.0.1#54", "127.0.0.1:54"),
            ("::1", "[::1]:8600"),
            ("[::1]", "[::1]:8600"),
            ("[::]:53", "[::1]:53"),
            ("0.0.0.0:53", "127.0.0.1:53"),
        ] {
            assert_eq!(address("--with", given, 8600).unwrap().to_string(), meant);
        }
        for bad in ["http://127.0.0.1:8500", "127.0.0.1:99999"] {
            assert!(address("--with", bad, 8600).unwrap_err().to_string().contains("write host:port"), "{bad}");
        }
    }
}

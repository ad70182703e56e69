//! `keyway usage`.

use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use jiff::tz::TimeZone;

use super::Exit;
use super::client::{Client, Connection, subject_path};
use super::output::{self, Page};
use crate::http::{ServiceUsage, Status, UsageOfAll, UsageOfOne, Watching};

/// In the list of all services.
const CLIENTS_SHOWN: usize = 3;
/// A smaller share of the time, as restarts take, is not worth a warning.
const STOPPED_ONE_IN: u64 = 100;

#[derive(clap::Args)]
pub struct Arguments {
    /// A service (web), its DNS name or its key. Without it, lists every service
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    name: Option<String>,
    /// Only the services that nobody has asked for in this long, such as 7d
    #[arg(long, value_name = "DURATION", conflicts_with = "name", value_parser = humantime::parse_duration)]
    unused: Option<Duration>,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(Arguments { name, unused, connection }: &Arguments) -> anyhow::Result<Exit> {
    let client = Client::new(connection)?;
    let path = name.as_ref().map_or_else(|| "/usage".to_owned(), |name| subject_path(name, "/usage", "/usage"));
    let query = unused.map(|length| [("unused", humantime::format_duration(length).to_string())]);
    let json = match client.report(client.request(&path).query(&query)).await? {
        Ok(json) => json,
        Err(exit) => return Ok(exit),
    };
    let (mut page, zone) = (Page::default(), TimeZone::system());
    let all: Option<UsageOfAll> = name.is_none().then(|| client.parse(&json)).transpose()?;
    match &all {
        Some(all) => of_all(&mut page, all, *unused, &zone),
        None => of_one(&mut page, client.parse(&json)?, &zone),
    }
    if connection.json { output::print_json(&json) } else { output::print(page.as_bytes()) }?;
    if let Some((length, all)) = unused.zip(all) {
        let (_, status) = client.fetch(client.request("/status")).await?;
        caveats(length, &all, &status).iter().for_each(|caveat| output::note("warning", caveat));
    }
    Ok(Exit::Done)
}

fn of_one(page: &mut Page, UsageOfOne { service, watching }: UsageOfOne, zone: &TimeZone) {
    let ServiceUsage { name, count, dns, http, xds, watchers, .. } = &service;
    page.line(&format!("{:12}{name}", "service"));
    page.line(&format!("{:12}{count} (DNS {dns}, HTTP {http}, xDS {xds})", "asks"));
    page.line(&format!("{:12}{watchers}", "watchers"));
    page.line(&format!("{:12}{}", "last asked", last_asked(&service, zone)));
    page.line(&describe(watching, zone));
    let when = |client| service.last_asked_by.get(client).map(|moment| moment.shown_in(zone)).unwrap_or_default();
    page.table(["CLIENT", "LAST ASKED"], service.clients.iter().map(|client| [client.to_string(), when(client)]));
}

fn of_all(page: &mut Page, all: &UsageOfAll, unused: Option<Duration>, zone: &TimeZone) {
    page.line(&describe(all.watching, zone));
    if let Some(length) = unused {
        let (count, length) = (all.services.len(), output::age(Some(length.as_secs())));
        page.line(&format!("services that nobody has asked for in the last {length}: {count}"));
    }
    let rows = all.services.iter().map(|service| {
        let mut clients: Vec<_> = service.clients.iter().take(CLIENTS_SHOWN).map(ToString::to_string).collect();
        clients.extend((service.clients.len() > CLIENTS_SHOWN).then(|| "and others".to_owned()));
        let name = format!("{}{}", service.name, if service.is_mirrored { "" } else { " (not in the mirror)" });
        [name, service.count.to_string(), service.watchers.to_string(), last_asked(service, zone), clients.join(" ")]
    });
    page.table(["SERVICE", "ASKS", "WATCHERS", "LAST ASKED", "CLIENTS"], rows);
}

fn last_asked(service: &ServiceUsage, zone: &TimeZone) -> String {
    service.last_asked.map_or_else(|| "never".to_owned(), |moment| moment.shown_in(zone))
}

fn describe(Watching { watching_since, watched_seconds }: Watching, zone: &TimeZone) -> String {
    format!(
        "keyway has been watching for {}, since {}",
        output::age(Some(watched_seconds)),
        watching_since.shown_in(zone)
    )
}

/// Why a service in the list may be in use all the same, or one that is unused may be missing.
fn caveats(unused: Duration, all: &UsageOfAll, status: &Status) -> Vec<String> {
    let UsageOfAll { watching, stopped_seconds, .. } = *all;
    let [watched, stopped] = [watching.watched_seconds, stopped_seconds].map(|seconds| output::age(Some(seconds)));
    let caveats = [
        (watching.watched_seconds < unused.as_secs())
            .then(|| format!("keyway has been watching for only {watched}, so these may have been used before that")),
        (stopped_seconds > unused.as_secs() / STOPPED_ONE_IN)
            .then(|| format!("keyway was not running for {stopped} of that time, so these may have been wanted then")),
        (!status.followers.is_empty())
            .then(|| "this keyway has followers, which count their own clients; ask each of them too".to_owned()),
        (!status.ready).then(|| "a source has no data, so its services are not in the list".to_owned()),
    ];
    caveats.into_iter().flatten().collect()
}

//! `keyway status`.

use jiff::tz::TimeZone;
use serde::Serialize;

use super::Exit;
use super::client::{Client, Connection};
use super::output::{self, Page};
use crate::http::{DrainView, SourceStatus, Status};
use crate::key::DEFAULT_NAMESPACE;
use crate::misses::Miss;
use crate::process::{Follower, Reload};
use crate::xds::ClientStatus;

const MISSES_SHOWN: usize = 10;
/// Of followers, and of xDS clients.
const CLIENTS_SHOWN: usize = 10;

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Report {
    #[serde(flatten)]
    status: Status,
    misses: Vec<Miss>,
}

pub async fn run(connection: &Connection) -> anyhow::Result<Exit> {
    let client = Client::new(connection)?;
    let (_, status) = client.fetch(client.request("/status")).await?;
    let (_, misses) = client.fetch(client.request("/misses")).await?;
    let report = Report { status, misses };
    if connection.json {
        output::print_json(&serde_json::to_vec(&report)?)?;
    } else {
        output::print(page(&report).as_bytes())?;
    }
    Ok(if report.status.ready { Exit::Done } else { Exit::CannotTell })
}

fn page(Report { status, misses }: &Report) -> Page {
    let mut page = Page::default();
    page.line(&format!(
        "keyway {} is {}; datacenter {}; domain {}",
        status.version,
        if status.ready { "ready" } else { "not ready" },
        status.datacenter.as_deref().unwrap_or("not yet known"),
        status.domains.join(", "),
    ));
    let zone = TimeZone::system();
    if let Some(started) = status.started_at {
        let reload = match &status.last_reload {
            None => "not reloaded since".to_owned(),
            Some(Reload { time, error: None }) => format!("last reload {}", time.shown_in(&zone)),
            Some(Reload { time, error: Some(_) }) => format!("last reload {}, which failed", time.shown_in(&zone)),
        };
        page.line(&format!("started {}; {reload}", started.shown_in(&zone)));
    }
    sources(&mut page, &status.sources);
    let rows = status.problems.iter().map(|one| [one.topic.clone(), one.subject.clone(), one.message.clone()]);
    page.table(["PROBLEM", "WITH", "CAUSE"], rows);
    drains(&mut page, &status.drains);
    followers(&mut page, &status.followers, &zone);
    xds_clients(&mut page, &status.xds_clients);
    let rows = misses.iter().take(MISSES_SHOWN).map(|miss| {
        let clients: Vec<_> = miss.clients.iter().map(ToString::to_string).collect();
        [miss.name.clone(), miss.count.to_string(), clients.join(" ")]
    });
    page.table(["TOP MISSES", "COUNT", "CLIENTS"], rows);
    page
}

pub fn drains(page: &mut Page, drains: &[DrainView]) {
    let rows = drains.iter().map(|drain| {
        let namespace = Some(&drain.namespace).filter(|namespace| *namespace != DEFAULT_NAMESPACE);
        let service = [&drain.service].into_iter().chain(namespace).chain(&drain.datacenter).map(String::as_str);
        [
            service.collect::<Vec<_>>().join(" in "),
            drain.instance.clone(),
            drain.matches.to_string(),
            drain.until.clone(),
            drain.by.clone().unwrap_or_else(|| "unix socket".to_owned()),
            drain.reason.clone(),
        ]
    });
    page.table(["DRAINED SERVICE", "INSTANCE", "MATCHES", "UNTIL", "BY", "REASON"], rows);
}

/// Those that have rejected an update come first.
fn xds_clients(page: &mut Page, clients: &[ClientStatus]) {
    let mut shown: Vec<_> = clients.iter().collect();
    shown.sort_by_key(|client| client.rejections == 0);
    let rows = shown.into_iter().take(CLIENTS_SHOWN).map(|client| {
        let (zone, rejection) = (client.zone.clone().unwrap_or_default(), client.last_rejection.clone());
        [client.id.clone(), client.address.clone(), zone, client.names.to_string(), rejection.unwrap_or_default()]
    });
    page.table(["XDS CLIENT", "ADDRESS", "ZONE", "NAMES", "LAST REJECTION"], rows);
    mention_the_rest(page, clients.len());
}

fn followers(page: &mut Page, followers: &[Follower], zone: &TimeZone) {
    let rows = followers.iter().take(CLIENTS_SHOWN).map(|Follower { address, since }| {
        [address.map_or_else(|| "unix socket".to_owned(), |ip| ip.to_string()), since.shown_in(zone)]
    });
    page.table(["FOLLOWER", "SINCE"], rows);
    mention_the_rest(page, followers.len());
}

fn mention_the_rest(page: &mut Page, count: usize) {
    if count > CLIENTS_SHOWN {
        page.line(&format!("and {} more, which --json lists", count - CLIENTS_SHOWN));
    }
}

pub fn sources(page: &mut Page, sources: &[SourceStatus]) {
    let rows = sources.iter().map(|source| {
        let state = format!("{}{}", source.state.as_str(), if source.partial { ", partial" } else { "" });
        [
            source.name.clone(),
            if source.required { state } else { format!("{state} (optional)") },
            output::age(source.age_seconds),
            source.services.to_string(),
            source.instances.to_string(),
            output::age(source.behind_seconds),
            source.address.clone().unwrap_or_default(),
            source.error.clone().unwrap_or_default(),
        ]
    });
    page.table(["SOURCE", "STATE", "AGE", "SERVICES", "INSTANCES", "BEHIND", "ADDRESS", "ERROR"], rows);

    let parts = sources.iter().flat_map(|source| source.parts.iter().map(move |part| (source, part)));
    let rows = parts.map(|(source, part)| {
        let (state, error) = (part.state.as_str().to_owned(), part.error.clone().unwrap_or_default());
        [source.name.clone(), part.name.clone(), state, output::age(part.age_seconds), error]
    });
    page.table(["SOURCE", "PART", "STATE", "AGE", "ERROR"], rows);
    let rows = sources.iter().flat_map(|source| source.warnings.iter().map(|text| [source.name.clone(), text.clone()]));
    page.table(["SOURCE", "WARNING"], rows);
}

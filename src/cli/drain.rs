//! `keyway drain` and `keyway undrain`. Replicas share nothing, so these go to every address given.

use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use reqwest::{Method, StatusCode};

use super::client::{Client, Connection};
use super::output::{self, Page};
use super::{Exit, status};
use crate::http::{DrainView, DrainsChanged, ErrorBody};
use crate::key::encode_segment;

#[derive(clap::Args)]
pub struct Drain {
    /// A service (web), or its DNS name for another datacenter or namespace. Without it, lists the drains
    #[arg(requires = "instance", value_parser = NonEmptyStringValueParser::new())]
    service: Option<String>,
    /// An instance's ID, its node, or its address with or without the port
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    instance: Option<String>,
    /// How long the drain lasts [default: 1 day]
    #[arg(long = "for", value_name = "DURATION", requires = "service", value_parser = humantime::parse_duration)]
    length: Option<Duration>,
    /// Shown in status, explain and the log
    #[arg(long, value_name = "TEXT", requires = "service")]
    reason: Option<String>,
    /// Drain it even if it is the last one that is served
    #[arg(long, requires = "service")]
    force: bool,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct Undrain {
    /// A service (web), or its DNS name for another datacenter or namespace
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    service: String,
    /// An instance's ID, its node, or its address with or without the port
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    instance: String,
    #[command(flatten)]
    connection: Connection,
}

struct Request {
    method: Method,
    path: String,
    query: Vec<(&'static str, String)>,
}

pub async fn drain(arguments: &Drain) -> Exit {
    let Drain { service, instance, length, reason, force, connection } = arguments;
    let query = [
        length.map(|length| ("for", humantime::format_duration(length).to_string())),
        reason.clone().map(|reason| ("reason", reason)),
        force.then(|| ("force", true.to_string())),
    ];
    let request = match service.as_ref().zip(instance.as_ref()) {
        Some((service, instance)) => {
            Request { method: Method::PUT, path: path(service, instance), query: query.into_iter().flatten().collect() }
        }
        None => Request { method: Method::GET, path: "/drains".to_owned(), query: Vec::new() },
    };
    request.send_to_all(connection).await
}

pub async fn undrain(Undrain { service, instance, connection }: &Undrain) -> Exit {
    Request { method: Method::DELETE, path: path(service, instance), query: Vec::new() }.send_to_all(connection).await
}

fn path(service: &str, instance: &str) -> String {
    format!("/drains/{}/{}", encode_segment(service), encode_segment(instance))
}

impl Request {
    /// One that fails does not keep the others from being asked. Gives the first failure's exit code.
    async fn send_to_all(&self, connection: &Connection) -> Exit {
        let addresses = connection.addresses();
        let mut failures = Vec::new();
        for address in &addresses {
            let label = if addresses.len() > 1 { format!("{address}: ") } else { String::new() };
            let exit = self.send(address, connection, &label).await.unwrap_or_else(|error| {
                output::note("error", &format!("{label}{error:#}"));
                Exit::of_error(&error)
            });
            failures.extend((!matches!(exit, Exit::Done)).then_some(exit));
        }
        if self.method != Method::GET && (1..addresses.len()).contains(&failures.len()) {
            let (failed, all) = (failures.len(), addresses.len());
            output::note(
                "error",
                &format!("{failed} of {all} did not take it, so they now differ; run the command again"),
            );
        }
        failures.first().copied().unwrap_or(Exit::Done)
    }

    async fn send(&self, address: &str, connection: &Connection, label: &str) -> anyhow::Result<Exit> {
        let client = Client::at(address, connection)?;
        let response = client.send(client.request_by(self.method.clone(), &self.path).query(&self.query)).await?;
        let code = response.status();
        let body = client.body(response).await?;
        if code != StatusCode::OK {
            output::note("error", &format!("{label}{}", client.parse::<ErrorBody>(&body)?.error));
            return Ok(if code == StatusCode::NOT_FOUND { Exit::Unknown } else { Exit::CannotTell });
        }

        let mut page = Page::default();
        if self.method == Method::GET {
            let drains: Vec<DrainView> = client.parse(&body)?;
            if drains.is_empty() || !label.is_empty() {
                page.line(&format!("{label}{}", if drains.is_empty() { "nothing is drained" } else { "" }));
            }
            status::drains(&mut page, &drains);
        } else {
            let DrainsChanged { drains, warnings } = client.parse(&body)?;
            drains.iter().for_each(|drain| page.line(&format!("{label}{}", self.describe(drain))));
            warnings.iter().for_each(|warning| output::note("warning", &format!("{label}{warning}")));
        }
        if connection.json { output::print_json(&body) } else { output::print(page.as_bytes()) }?;
        Ok(Exit::Done)
    }

    fn describe(&self, DrainView { service, instance, matches, until, .. }: &DrainView) -> String {
        let count = if *matches == 1 { "1 instance".to_owned() } else { format!("{matches} instances") };
        match self.method {
            Method::PUT => format!("drained {instance} of {service} ({count}) until {until}"),
            _ => format!("undrained {instance} of {service} ({count})"),
        }
    }
}

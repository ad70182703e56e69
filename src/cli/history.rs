//! `keyway history`.

use clap::builder::NonEmptyStringValueParser;
use jiff::tz::TimeZone;

use super::Exit;
use super::client::{Client, Connection, subject_path};
use super::output::{self, Page, endpoint};
use crate::history::{Change, Changes, Direction, Gap, Instance, ServedAt};
use crate::moment::{Moment, NotATime};

#[derive(clap::Args)]
pub struct Arguments {
    /// A service (web), a DNS name with or without a tag, an alias or a key. Without it, the whole catalog
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    name: Option<String>,
    /// From how long ago (1h) or from what time on [default: all that is kept]
    #[arg(long, value_name = "TIME", value_parser = local_time)]
    since: Option<Moment>,
    /// Print what was served at this time: 03:12, "2026-03-14 03:12", 2026-03-14T03:12:00Z or 90m
    #[arg(long, value_name = "TIME", requires = "name", conflicts_with_all = ["since", "limit"], value_parser = local_time)]
    at: Option<Moment>,
    /// Only the newest this many changes [default: 1000]
    #[arg(long, value_name = "NUMBER")]
    limit: Option<usize>,
    #[command(flatten)]
    connection: Connection,
}

fn local_time(text: &str) -> Result<Moment, NotATime> {
    Moment::typed(text, Moment::now(), &TimeZone::system())
}

pub async fn run(Arguments { name, since, at, limit, connection }: &Arguments) -> anyhow::Result<Exit> {
    let client = Client::new(connection)?;
    let path = name.as_ref().map_or_else(|| "/history".to_owned(), |name| subject_path(name, "/history", "/history"));
    let request = client.request(&path).query(&[("since", since), ("at", at)]).query(&[("limit", limit)]);
    let json = match client.report(request).await? {
        Ok(json) => json,
        Err(exit) => return Ok(exit),
    };
    let (mut page, zone) = (Page::default(), TimeZone::system());
    let exit = match at {
        Some(_) => served(&mut page, &client.parse(&json)?, &zone),
        None => changes(&mut page, &client.parse(&json)?, name.is_some(), &zone),
    };
    if connection.json { output::print_json(&json) } else { output::print(page.as_bytes()) }?;
    Ok(exit)
}

fn served(page: &mut Page, ServedAt { time, name, instances }: &ServedAt, zone: &TimeZone) -> Exit {
    page.line(&format!("at {}, {name} served {}", time.shown_in(zone), count(instances)));
    let row = |Instance { id, node, address, port, tags }: &Instance| {
        [endpoint(address, *port), id.clone(), node.clone(), tags.join(",")]
    };
    page.table(["ADDRESS", "ID", "NODE", "TAGS"], instances.iter().map(row));
    if instances.is_empty() { Exit::Empty } else { Exit::Done }
}

fn changes(page: &mut Page, history: &Changes, is_of_one: bool, zone: &TimeZone) -> Exit {
    let Changes { since, before, changes, gaps, truncated } = history;
    let is_known = is_of_one && gaps.iter().all(|gap| gap.from > *since);
    let then = if is_known { format!(", when it served {}", count(before)) } else { String::new() };
    let rest = if *truncated { "; --limit shows older ones" } else { "" };
    let heading = if changes.is_empty() { "no changes" } else { "changes" };
    page.line(&format!("{heading} since {}{then}{rest}", since.shown_in(zone)));

    let of_change = |Change { time, change, name, instance, reason }: &Change| {
        let direction = if *change == Direction::Added { "added" } else { "removed" };
        let address = endpoint(&instance.address, instance.port);
        (*time, [direction.to_owned(), name.clone(), address, instance.id.clone(), reason.clone()])
    };
    let of_gap = |Gap { from, to, reason }: &Gap| {
        let (none, reason) = (String::new, format!("until {}, {reason}", to.shown_in(zone)));
        (*from, ["gap".to_owned(), none(), none(), none(), reason])
    };
    let mut rows: Vec<_> = changes.iter().map(of_change).chain(gaps.iter().map(of_gap)).collect();
    rows.sort_by_key(|(time, _)| *time);
    let rows = rows
        .into_iter()
        .map(|(time, [change, name, address, id, reason])| [time.shown_in(zone), change, name, address, id, reason]);
    page.table(["TIME", "CHANGE", "NAME", "ADDRESS", "ID", "REASON"], rows);
    Exit::Done
}

fn count(instances: &[Instance]) -> String {
    match instances.len() {
        0 => "nothing".to_owned(),
        1 => "1 instance".to_owned(),
        many => format!("{many} instances"),
    }
}

//! What the lines of a connection become in the catalog.

use std::time::Duration;

use super::lines::{Input, Lines, MAX_LINE};
use super::mirror::Mirror;
use crate::catalog::{KeywayId, Supplies};
use crate::feed::{Subset, parse};
use crate::lookup::{Catalog, fixture};

const WEB: &str = r#"{"type":"upsert","service":"web","instances":[{"address":"10.0.0.5"}]}"#;
const DB: &str = r#"{"type":"upsert","service":"db","instances":[{"address":"10.0.0.6"}]}"#;
const RESET: &str = r#"{"type":"reset"}"#;
const SYNCED: &str = r#"{"type":"synced"}"#;
const HEARTBEAT: &str = r#"{"type":"heartbeat"}"#;
const PARTLY_SYNCED: &str = r#"{"type":"synced","incomplete":true}"#;

struct Following {
    mirror: Mirror,
    catalog: Catalog,
}

impl Following {
    fn new() -> Self {
        let mirror = Mirror::new(Vec::new(), Subset::default(), KeywayId::default());
        let mut following = Self { mirror, catalog: Catalog::start(fixture::layout(&["feed"], "")) };
        following.connect();
        following
    }

    fn connect(&mut self) {
        self.mirror.connect("the feed".into(), false);
    }

    /// The services that the catalog then has, sorted, with a mark on those that are stale.
    async fn play(&mut self, lines: &[&str]) -> String {
        for line in lines {
            let parsed = parse(line.as_bytes(), &mut self.mirror.nodes);
            self.catalog.sink("feed").publish(self.mirror.apply(parsed).unwrap()).await;
        }
        let snapshot = self.catalog.snapshot();
        let accounts =
            snapshot.services().flat_map(|judged| judged.service.accounts.iter().map(move |one| (judged, one)));
        let mut names: Vec<_> = (accounts.map(|(judged, account)| {
            let is_stale = snapshot.part(account.part).unwrap().1.stale_since.is_some();
            format!("{}{}", judged.service.id.name, if is_stale { "(stale)" } else { "" })
        }))
        .collect();
        names.sort();
        names.join(" ")
    }
}

#[tokio::test]
async fn a_catalog_is_published_only_when_it_is_whole() {
    let mut feed = Following::new();
    assert_eq!(feed.play(&[WEB, HEARTBEAT, DB]).await, "");
    assert_eq!(feed.play(&[SYNCED, HEARTBEAT, SYNCED]).await, "db web");
    assert_eq!(feed.play(&[RESET, DB, HEARTBEAT]).await, "db web");
    assert_eq!(feed.play(&[SYNCED]).await, "db");
    assert_eq!(feed.play(&[WEB]).await, "db web");
}

#[tokio::test]
async fn a_spoiled_line_in_a_reset_keeps_the_last_good_service() {
    let mut feed = Following::new();
    feed.play(&[WEB, SYNCED]).await;
    assert_eq!(feed.play(&[RESET, &WEB.replace("address", "adress"), SYNCED]).await, "web");
    feed.connect();
    assert_eq!(feed.play(&[&WEB.replace("address", "adress"), SYNCED]).await, "web");
}

#[tokio::test]
async fn a_heartbeat_that_cannot_be_read_is_no_sign_of_health() {
    let mut feed = Following::new();
    assert_eq!(feed.play(&[WEB, SYNCED, r#"{"type":"heartbeat","error":{"code":500}}"#]).await, "web(stale)");
    assert!(!feed.mirror.is_sound());
}

#[tokio::test]
async fn an_incomplete_feed_removes_only_what_it_had_itself() {
    let mut feed = Following::new();
    feed.play(&[WEB, SYNCED]).await;
    feed.connect();
    assert_eq!(feed.play(&[DB, PARTLY_SYNCED]).await, "db web(stale)");
    assert_eq!(feed.play(&[RESET, PARTLY_SYNCED]).await, "web(stale)");
    assert_eq!(feed.play(&[DB, HEARTBEAT]).await, "db");
}

#[tokio::test]
async fn a_leftover_yields_whether_or_not_the_datacenter_is_named() {
    let in_dc1 = |line: &str| line.replacen('{', r#"{"datacenter":"dc1","#, 1);
    let mut feed = Following::new();
    feed.play(&[&in_dc1(r#"{"type":"topology"}"#), &in_dc1(WEB), &in_dc1(DB), SYNCED]).await;
    feed.connect();
    assert_eq!(feed.play(&[WEB, PARTLY_SYNCED]).await, "db(stale) web");
    assert_eq!(feed.play(&[DB]).await, "db web");
    feed.play(&[r#"{"type":"heartbeat","incomplete":true}"#]).await;
    assert_eq!(feed.catalog.snapshot().sources[0].standing().as_str(), "live");
}

#[tokio::test(start_paused = true)]
async fn staleness_is_passed_on_once_with_its_age() {
    let mut feed = Following::new();
    let aged = |seconds: &str| format!(r#"{{"type":"heartbeat","stale_seconds":{seconds}}}"#);
    let age = |feed: &Following| feed.catalog.snapshot().sources[0].age().unwrap().as_secs();
    assert_eq!(feed.play(&[WEB, SYNCED, &aged("600")]).await, "web(stale)");
    let index = feed.catalog.snapshot().index;
    feed.play(&[&aged("600.1")]).await;
    assert_eq!((age(&feed), feed.catalog.snapshot().index), (600, index));
    assert_eq!((feed.play(&[&aged("-5")]).await.as_str(), age(&feed)), ("web(stale)", 0));
    assert_eq!(feed.play(&[&aged("1e300")]).await, "web(stale)");
    assert_eq!(feed.play(&[HEARTBEAT]).await, "web");
    assert_eq!(feed.play(&[r#"{"type":"heartbeat","error":"down"}"#]).await, "web(stale)");
}

#[tokio::test]
async fn a_bare_stream_supplies_nothing_on_demand() {
    let mut feed = Following::new();
    feed.play(&[r#"{"type":"topology","supplies":"names"}"#, SYNCED]).await;
    assert_eq!(feed.catalog.snapshot().local.supplies(), Supplies::Nothing);
}

#[tokio::test]
async fn lines_are_bounded_and_the_last_needs_no_newline() {
    let lines = |input| Lines::new(Input::Bare(input), "the feed".into(), Duration::from_mins(1));
    let mut short = lines(Box::new(&b"a\r\n\n{}"[..]));
    for expected in ["a\r", "", "{}"] {
        assert_eq!(short.next().await.unwrap(), expected);
    }
    assert!(short.next().await.unwrap_err().to_string().contains("closed the connection"));
    let fault = lines(Box::new(tokio::io::repeat(b'x'))).next().await.unwrap_err().to_string();
    assert!(fault.contains(&format!("over {} MiB", MAX_LINE >> 20)), "{fault}");
}

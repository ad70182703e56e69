use std::net::Ipv4Addr;

use super::meter::MOST_CLIENTS;
use super::*;
use crate::catalog::{Status, Update};
use crate::key::DEFAULT_NAMESPACE;
use crate::lookup::fixture::{at, catalog, contents};
use crate::lookup::{Asker, Catalog, View};

fn local(name: &str) -> ServiceId {
    ServiceId::new(None, DEFAULT_NAMESPACE, name)
}

fn client(number: u32) -> IpAddr {
    Ipv4Addr::from_bits(0x0a00_0000 + number).into()
}

fn meters(usage: &Usage, catalog: &Catalog, name: &str) -> Meters {
    let snapshot = catalog.snapshot();
    let key = snapshot.rules.key_of(name).unwrap();
    let view = View::new(&snapshot);
    usage.meters(&snapshot, view.used_by(&key, &view.lookup(&key, Asker::default())))
}

fn ask(usage: &Usage, catalog: &Catalog, name: &str, from: u32) {
    usage.count_all(&meters(usage, catalog, name), Ask::now(Face::Dns, Some(client(from))));
}

fn clients(usage: &Usage, name: &str) -> Vec<IpAddr> {
    usage.read(&local(name)).unwrap().clients.iter().map(|client| client.address).collect()
}

#[tokio::test]
async fn a_rare_service_is_counted_exactly_beside_a_busy_one() {
    let (catalog, usage) =
        (catalog("", [at("busy", "10.1.0.1", 1), at("rare", "10.1.0.2", 1)]).await, Usage::default());
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let (usage, catalog) = (&usage, &catalog);
            scope.spawn(move || {
                for number in 0..5000 {
                    ask(usage, catalog, "busy.service.consul", number);
                    if number % 1000 == 0 {
                        ask(usage, catalog, "rare.service.consul", thread * 5 + number / 1000);
                    }
                }
            });
        }
    });
    let count = |name| usage.read(&local(name)).unwrap().count();
    assert_eq!((count("busy"), count("rare")), (20_000, 20));
    let mut rare = clients(&usage, "rare");
    rare.sort();
    assert_eq!(rare, (0..20).map(client).collect::<Vec<_>>());
    assert_eq!(clients(&usage, "busy").len(), MOST_CLIENTS);
}

#[tokio::test]
async fn counts_outlast_changes_and_the_service_itself() {
    let (catalog, usage) = (catalog("", [at("web", "10.1.0.1", 1)]).await, Usage::default());
    ask(&usage, &catalog, "web.service.consul", 1);
    for instances in [vec![at("web", "10.1.0.2", 1)], vec![], vec![at("web", "10.1.0.3", 1)]] {
        catalog.sink("main").publish([Update::Reset(contents(None, instances))]).await;
        ask(&usage, &catalog, "nosuchtag.web.service.consul", 2);
    }
    assert_eq!(usage.read(&local("web")).unwrap().count(), 3);
    assert_eq!(clients(&usage, "web"), [client(2), client(1)]);
}

#[tokio::test]
async fn a_service_that_an_alias_passes_over_is_in_use_too() {
    let aliases = r#"[aliases]
        "first.corp" = ["old.service.consul", "new.service.consul", "spare.service.consul"]
        "split.corp" = { "a.new.service.consul" = 1, "b.new.service.consul" = 1 }"#;
    let instances = [
        at("old", "10.1.0.1", 1).checked("c", Status::Critical),
        at("new", "10.1.0.2", 1).tagged(&["a", "b"]),
        at("spare", "10.1.0.3", 1),
    ];
    let (catalog, usage) = (catalog(aliases, instances).await, Usage::default());
    ask(&usage, &catalog, "first.corp", 1);
    ask(&usage, &catalog, "split.corp", 1);
    let counts = ["old", "new", "spare"].map(|name| usage.read(&local(name)).map(|reading| reading.count()));
    assert_eq!(counts, [Some(1), Some(2), None]);
}

#[tokio::test]
async fn a_watched_service_is_in_use_however_long_ago_it_was_asked_for() {
    let (catalog, usage) = (catalog("", [at("web", "10.1.0.1", 1)]).await, Usage::default());
    let (meters, mut awakenings) = (meters(&usage, &catalog, "web.service.consul"), usage.awakenings());
    let long_ago = Ask { face: Face::Xds, client: None, at: Moment::now().less(Duration::from_hours(1)) };
    usage.count_all(&meters, long_ago);
    usage.count_all(&meters, long_ago);
    assert_eq!((awakenings.try_recv().is_ok(), awakenings.try_recv().is_ok()), (true, false));
    let in_use_after = |elapsed| usage.rank(&catalog.snapshot(), elapsed).len();
    assert_eq!((in_use_after(Duration::ZERO), in_use_after(Duration::from_hours(1))), (1, 0));

    let watch = meters.watch(Some(client(1)));
    assert_eq!(in_use_after(Duration::from_hours(1)), 1);
    drop(watch);
    assert_eq!(in_use_after(Duration::ZERO), 0);
    assert_eq!(clients(&usage, "web"), [client(1)]);
}

#[tokio::test]
async fn only_so_many_absent_services_are_kept() {
    let (catalog, usage) = (catalog("", [at("web", "10.1.0.1", 1)]).await, Usage::default());
    let asked = |micros| Reading { last_asked: Some(Moment::from_micros(micros)), ..Reading::default() };
    let gone = (0..MOST_ABSENT as u64 + 5).map(|number| (Arc::new(local(&format!("gone{number}"))), asked(number + 2)));
    usage.restore(usage.watched(), gone.chain([(Arc::new(local("web")), asked(1))]).collect());
    usage.forget_some_absent(&catalog.snapshot());
    assert_eq!(["web", "gone4", "gone5"].map(|name| usage.read(&local(name)).is_some()), [true, false, true]);
}

#[test]
fn version_1_of_the_file_opens_whole_and_is_written_alike() {
    let (folder, usage) = (tempfile::tempdir().unwrap(), Usage::default());
    let (path, fixture) = (folder.path().join(file::FILE.name), include_str!("usage-1.json"));
    std::fs::write(&path, fixture).unwrap();
    file::load(folder.path(), &usage).unwrap();
    assert_eq!(usage.read(&local("web")).unwrap().count(), 10);
    assert_eq!(usage.watched().total.as_secs() / 3600, 24);

    file::save(folder.path(), &usage).unwrap();
    let services = |text: &str| {
        let mut services = serde_json::from_str::<serde_json::Value>(text).unwrap()["services"].take();
        services.as_array_mut().unwrap().sort_by_key(|service| service["service"].to_string());
        services
    };
    assert_eq!(services(&std::fs::read_to_string(&path).unwrap()), services(fixture));
}

use std::sync::Arc;
use std::time::Duration;

use super::fixture::{at, catalog, contents, layout};
use super::*;
use crate::catalog::{
    Check, Contents, Details, Extent, Instance, NamedPort, Node, PartName, ServiceId, ServiceKind, Status, Supply,
    Topology, Update,
};

/// The served addresses, or the kind of outcome.
fn outcome(view: View<'_>, path: &str) -> String {
    match view.lookup(&Key::from_path(&format!("/_consul/{path}")).unwrap(), Asker::default()) {
        Ok(Hit::Instances(found)) if found.is_empty() => "empty".into(),
        Ok(Hit::Instances(found)) => {
            found.served().iter().map(|one| one.address().unwrap().to_string()).collect::<Vec<_>>().join(" ")
        }
        Err(Gap::Unknown(..)) => "unknown".into(),
        Err(Gap::CannotTell(_)) => "cannot tell".into(),
        Err(Gap::NeedsFetch(demands)) => format!("fetch {}", demands[0].datacenter.as_deref().unwrap_or("locally")),
        Err(Gap::NeedsRelay) => "relay".into(),
        Ok(_) | Err(Gap::NotListable) => "other".into(),
    }
}

async fn served(policy: &str, instances: impl IntoIterator<Item = Instance>) -> String {
    outcome(View::new(&catalog(policy, instances).await.snapshot()), "service/web")
}

fn web(last: u8) -> Instance {
    at("web", &format!("10.0.0.{last}"), 80)
}

fn node_with(check: &str) -> Node {
    Node { name: "z".into(), checks: [Check::new(check, check, Status::Critical, "")].into(), ..Node::default() }
}

#[tokio::test]
async fn health_moves_the_line() {
    let instances = || {
        [
            web(1),
            web(2).checked("c", Status::Warning),
            web(3).checked("c", Status::Critical),
            web(4).checked("_service_maintenance:web", Status::Critical),
            web(5).on(node_with("disk")),
        ]
    };
    assert_eq!(served("defaults.health = 'passing'", instances()).await, "10.0.0.1");
    assert_eq!(served("", instances()).await, "10.0.0.1 10.0.0.2");
    assert_eq!(served("defaults.health = 'any'", instances()).await, "10.0.0.1 10.0.0.2 10.0.0.3 10.0.0.4 10.0.0.5");
}

#[tokio::test]
async fn failing_open_never_overrides_maintenance() {
    let (failing, paused) = (web(1).checked("c", Status::Critical), web(2).on(node_with("_node_maintenance")));
    let policy = "defaults.fail_open = true";
    assert_eq!(served(policy, [failing.clone(), paused.clone()]).await, "10.0.0.1");
    assert_eq!(served(policy, [failing, web(3)]).await, "10.0.0.3");
    assert_eq!(served(policy, [paused]).await, "empty");
}

#[tokio::test]
async fn an_agent_that_was_never_seen_alive_gets_no_grace() {
    assert_eq!(served("defaults.grace = '1h'", [web(1).on(node_with("serfHealth"))]).await, "empty");
}

#[tokio::test]
async fn policy_layers_and_says_where_each_key_was_set() {
    let policy = "defaults = { ttl = '1s', max_addresses = 1, weighted = true }
                  services.'w*' = { ttl = '9s', fail_open = true }
                  services.'WE*' = { ttl = '3s' }";
    let tags = ["keyway-ttl=2s", "keyway-max-addresses=2", "keyway-external=true", "keyway-health=fine"];
    let snapshot = catalog(policy, [web(1).tagged(&tags), web(2).tagged(&["keyway-max_addresses=7"])]).await.snapshot();
    let explained = snapshot.rules.explain(&snapshot.local.service("default", "web").unwrap().service);
    let of = |key: &str| {
        let (_, value, origin) = explained.keys.iter().find(|(name, ..)| name == key).unwrap();
        format!("{value} {origin}")
    };
    assert_eq!(of("ttl"), r#""3s" [services."we*"]"#);
    assert_eq!(of("max_addresses"), "2 the service's meta, tags or annotations");
    assert_eq!(of("weighted"), "true [defaults]");
    assert_eq!([of("fail_open"), of("external")], ["false built in"; 2]);
    assert_eq!(explained.ignored.len(), 2, "{:?}", explained.ignored);
}

#[tokio::test]
async fn a_source_that_never_synced_turns_all_emptiness_into_doubt() {
    let catalog = Catalog::start(layout(&["up", "down"], ""));
    let held = [web(1).tagged(&["v1"]), at("db", "10.0.0.2", 5432).checked("c", Status::Critical)];
    catalog.sink("up").publish([Update::Reset(contents(None, held))]).await;
    let snapshot = catalog.snapshot();
    let paths = ["service/web", "service/db", "service/web/v2", "service/other", "dc9/service/web", "node/n9"];
    let expected = ["10.0.0.1", "cannot tell", "cannot tell", "cannot tell", "cannot tell", "cannot tell"];
    assert_eq!(paths.map(|path| outcome(View::new(&snapshot), path)), expected);
}

#[tokio::test]
async fn names_beyond_the_mirror_are_fetched_and_a_failed_fetch_is_never_empty() {
    let catalog = Catalog::start(layout(&["main"], "defaults.failover = ['DC2', 'nowhere', 'dc3']"));
    let datacenters = ["dc2", "dc3"].map(|name| (name.into(), Coverage::OnDemand)).into();
    let topology = Arc::new(Topology { datacenters, supplies: Supplies::Names, ..Topology::default() });
    let local = contents(None, [web(1).checked("c", Status::Critical)]);
    catalog.sink("main").publish([Update::Reset(Contents { topology, ..local })]).await;
    let snapshot = catalog.snapshot();

    let paths = ["service/web", "dc1/service/web", "query/q", "ns/prod/service/web", "virtual/web", "dc9/service/web"];
    let expected = ["fetch dc2", "empty", "fetch locally", "unknown", "relay", "unknown"];
    assert_eq!(paths.map(|path| outcome(View::new(&snapshot), path)), expected);

    let demand = |datacenter: &str| Demand {
        wanted: Wanted::Service,
        name: "web".into(),
        datacenter: Some(datacenter.into()),
        namespace: None,
        partition: None,
        peer: None,
    };
    let remote = Judged::fetched(
        &snapshot,
        &demand("dc3"),
        (Default::default(), &Supply::Instances(vec![Arc::new(web(3))])),
        None,
    );
    let found = Fetch::Instances { service: Arc::new(remote.unwrap()), certainty: Certainty::Sure };
    for (in_dc3, expected) in [(Fetch::Absent, "cannot tell"), (found, "10.0.0.3")] {
        let mut fetched = Fetched::default();
        fetched.extend([(demand("dc2"), Fetch::Failed("link down".into())), (demand("dc3"), in_dc3)]);
        let view = View { fetched: &fetched, ..View::new(&snapshot) };
        assert_eq!([outcome(view, "service/web"), outcome(view, "all/service/web")], [expected; 2]);
    }
}

#[tokio::test]
async fn what_an_optional_source_without_data_might_add_is_never_called_empty() {
    let mut layout = layout(&["up", "expired"], "services.db.failover = ['dc2']");
    layout.sources[1].required = false;
    layout.sources[1].max_stale = Some(std::time::Duration::ZERO);
    let catalog = Catalog::start(layout);
    let failing = ["web", "db", "mail"].map(|name| at(name, "10.0.0.1", 80).checked("c", Status::Critical));
    catalog.sink("up").publish([Update::Reset(contents(None, failing))]).await;
    catalog.sink("expired").publish([Update::Reset(contents(None, [web(2)])), Update::Fault("down".into())]).await;
    let snapshot = catalog.snapshot();
    let outcomes = ["service/web", "service/db", "service/mail"].map(|path| outcome(View::new(&snapshot), path));
    assert_eq!(outcomes, ["cannot tell", "cannot tell", "empty"]);
}

#[tokio::test]
async fn kept_combinations_stay_apart_and_follow_every_datacenter() {
    let catalog = catalog("", []).await;
    let publish = async |remote: u8| {
        let mut both = contents(None, (1..=6).map(|last| web(last).tagged(&["any", &format!("t{last}")])));
        both.services.extend(contents(Some("dc2"), [web(remote).tagged(&["t1"])]).services);
        catalog.sink("main").publish([Update::Reset(both)]).await;
    };
    for remote in [8, 9] {
        publish(remote).await;
        let snapshot = catalog.snapshot();
        for last in (1..=6).chain(1..=6) {
            assert_eq!(outcome(View::new(&snapshot), "all/service/web/t1"), format!("10.0.0.1 10.0.0.{remote}"));
            assert_eq!(outcome(View::new(&snapshot), &format!("service/web/any/t{last}")), format!("10.0.0.{last}"));
        }
    }
}

/// What the paths give when `stale` has been stale for 400 s, beside `live`.
async fn beside_stale<const N: usize>(stale: Vec<Instance>, live: Vec<Instance>, paths: [&str; N]) -> [String; N] {
    let catalog = Catalog::start(layout(&["stale", "live"], ""));
    catalog.sink("stale").publish([Update::Restore(contents(None, stale), Duration::from_secs(400))]).await;
    catalog.sink("live").publish([Update::Reset(contents(None, live))]).await;
    paths.map(|path| outcome(View::new(&catalog.snapshot()), path))
}

#[tokio::test]
async fn stale_instances_yield_within_one_selection_to_as_many_passing_ones() {
    let (primary, replica) = (web(1).tagged(&["primary"]), web(2).tagged(&["replica"]));
    let paths = ["service/web/primary", "service/web/replica", "service/web"];
    assert_eq!(beside_stale(vec![primary], vec![replica], paths).await, ["10.0.0.1", "10.0.0.2", "10.0.0.2"]);

    let plain = async |stale, live| beside_stale(stale, live, ["service/web"]).await;
    assert_eq!(plain(vec![web(1), web(2), web(3)], vec![web(4)]).await, ["10.0.0.1 10.0.0.2 10.0.0.3 10.0.0.4"]);
    assert_eq!(plain(vec![web(1)], vec![web(2).checked("c", Status::Warning)]).await, ["10.0.0.1 10.0.0.2"]);
    assert_eq!(plain(vec![web(1), web(2).checked("c", Status::Critical)], vec![web(3)]).await, ["10.0.0.3"]);
}

#[tokio::test]
async fn a_live_duplicate_decides_health_but_does_not_take_away_a_stale_tag() {
    let primary = || vec![web(1).tagged(&["primary"])];
    assert_eq!(beside_stale(primary(), vec![web(1)], ["service/web/primary"]).await, ["10.0.0.1"]);
    let failing = vec![web(1).checked("c", Status::Critical)];
    assert_eq!(beside_stale(primary(), failing, ["service/web/primary"]).await, ["empty"]);
}

#[tokio::test]
async fn failover_outlives_the_last_instance_until_another_comes() {
    let mut both = contents(None, [web(1).tagged(&["keyway-failover=dc2"])]);
    both.services.extend(contents(Some("dc2"), [web(2)]).services);
    let (catalog, id) = (catalog("", []).await, ServiceId::new(None, "default", "web"));
    for (update, expected) in [
        (Update::Reset(both), "10.0.0.1"),
        (Update::Remove(id.clone()), "10.0.0.2"),
        (Update::Reset(contents(Some("dc2"), [web(2)])), "10.0.0.2"),
        (Update::Upsert(id.clone(), Arc::new(vec![Arc::new(web(3))].into())), "10.0.0.3"),
        (Update::Remove(id.clone()), "unknown"),
    ] {
        catalog.sink("main").publish([update]).await;
        assert_eq!(outcome(View::new(&catalog.snapshot()), "service/web"), expected);
    }
}

#[tokio::test]
async fn a_service_that_is_set_aside_fails_alone() {
    let catalog = catalog("", [web(1)]).await;
    let part = PartName::own(Extent::Service(ServiceId::new(None, "default", "huge")));
    catalog.sink("main").publish([Update::InPart(part, vec![Update::Fault("too large".into())])]).await;
    let paths = ["service/huge", "service/other", "service/web", "service/web/v2", "node/n9"];
    let outcomes = paths.map(|path| outcome(View::new(&catalog.snapshot()), path));
    assert_eq!(outcomes, ["cannot tell", "unknown", "10.0.0.1", "empty", "unknown"]);
}

#[tokio::test]
async fn only_an_authoritys_mirror_beats_a_listing() {
    let source = |own: &str, supplies, other: &str, last| {
        let datacenters =
            (supplies != Supplies::Nothing).then(|| (other.into(), Coverage::OnDemand)).into_iter().collect();
        let topology =
            Arc::new(Topology { datacenter: Some(own.into()), datacenters, supplies, ..Topology::default() });
        Update::Reset(Contents { topology, ..contents(Some(own), [web(last)]) })
    };
    for (second, expected) in [(Supplies::Names, "10.0.0.2"), (Supplies::Nothing, "fetch dc2")] {
        let catalog = Catalog::start(layout(&["first", "second"], ""));
        catalog.sink("first").publish([source("dc1", Supplies::Names, "dc2", 1)]).await;
        catalog.sink("second").publish([source("dc2", second, "dc1", 2)]).await;
        let outcomes = ["service/web", "dc2/service/web"].map(|path| outcome(View::new(&catalog.snapshot()), path));
        assert_eq!(outcomes, ["10.0.0.1", expected]);
    }
}

#[tokio::test]
async fn mesh_names_and_named_ports_come_from_the_mirror() {
    let with = |instance, details: Details| Instance { details: details.boxed(), ..instance };
    let ports = vec![NamedPort { name: "Admin".into(), port: 9000 }];
    let proxy = ServiceKind::ConnectProxy { destination: "Web".into() };
    let instances = [
        with(web(1), Details { ports, ..Details::default() }),
        with(web(2), Details { kind: ServiceKind::ConnectNative, ..Details::default() }),
        with(at("sidecar", "10.0.0.3", 21000), Details { kind: proxy, ..Details::default() }),
    ];
    let snapshot = catalog("", instances).await.snapshot();
    let paths =
        ["connect/web", "connect/sidecar", "port/admin/service/web", "port/no/service/web", "port/a/service/sidecar"];
    let outcomes = paths.map(|path| outcome(View::new(&snapshot), path));
    assert_eq!(outcomes, ["10.0.0.2 10.0.0.3", "unknown", "10.0.0.1", "empty", "relay"]);

    let key = Key::from_path("/_consul/port/admin/service/web").unwrap();
    let Ok(Hit::Instances(found)) = View::new(&snapshot).lookup(&key, Asker::default()) else { panic!() };
    assert_eq!(found.served()[0].port, 9000);
}

use std::sync::Arc;
use std::time::Duration;

use super::*;
use crate::lookup::fixture::{at, catalog, contents, layout};
use crate::lookup::{Catalog, Snapshot};

fn id(name: &str) -> ServiceId {
    ServiceId::new(None, "default", name)
}

fn upsert(instance: Instance) -> Update {
    Update::Upsert(id(&instance.service), Arc::new(vec![Arc::new(instance)].into()))
}

/// Each member as `source address`.
fn members(snapshot: &Snapshot, name: &str) -> Vec<String> {
    let describe = |member: &Member| {
        format!("{} {}", snapshot.source(member.source).unwrap().name(), member.instance.plain_address().unwrap())
    };
    snapshot.service(&id(name)).iter().flat_map(|service| &service.service.members).map(describe).collect()
}

#[tokio::test]
async fn a_change_shares_everything_else_and_a_repeat_changes_nothing() {
    let both = || [at("web", "10.0.0.1", 80), at("db", "10.0.0.2", 5432)];
    let catalog = catalog("", both()).await;
    let before = catalog.snapshot();

    catalog.sink("main").publish([Update::Reset(contents(None, both())), upsert(at("web", "10.0.0.1", 80))]).await;
    assert!(Arc::ptr_eq(&before, &catalog.snapshot()));

    let (web, db) = (catalog.wake_ups(Some("web")), catalog.wake_ups(Some("db")));
    catalog.sink("main").publish([upsert(at("web", "10.0.0.1", 81))]).await;
    let after = catalog.snapshot();
    assert!(after.index > before.index);
    assert!(Arc::ptr_eq(before.service(&id("db")).unwrap(), after.service(&id("db")).unwrap()));
    assert_eq!((web.has_changed().unwrap(), db.has_changed().unwrap()), (true, false));
}

#[tokio::test]
async fn updates_before_the_first_reset_serve_nothing() {
    let catalog = Catalog::start(layout(&["main"], ""));
    catalog.sink("main").publish([upsert(at("web", "10.0.0.1", 80)), Update::Live]).await;
    let snapshot = catalog.snapshot();
    assert_eq!((snapshot.sources[0].standing(), snapshot.is_ready()), (Standing::Syncing, false));
    assert!(snapshot.service(&id("web")).is_none());
}

#[tokio::test]
async fn duplicates_go_to_the_earlier_source_unless_it_is_stale() {
    let catalog = Catalog::start(layout(&["old", "new"], ""));
    let web = |last: u8| at("web", &format!("10.0.0.{last}"), 80);
    catalog.sink("old").publish([Update::Reset(contents(None, [web(1), web(2)]))]).await;
    catalog.sink("new").publish([Update::Reset(contents(Some("DC1"), [web(2), web(3)]))]).await;
    assert_eq!(members(&catalog.snapshot(), "web"), ["old 10.0.0.1", "old 10.0.0.2", "new 10.0.0.3"]);

    catalog.sink("old").publish([Update::Fault("down".into())]).await;
    assert_eq!(members(&catalog.snapshot(), "web"), ["old 10.0.0.1", "new 10.0.0.2", "new 10.0.0.3"]);
}

#[tokio::test]
async fn services_move_when_the_local_datacenter_is_learned() {
    let mut layout = layout(&["consul", "file"], "");
    layout.sources[0].names_datacenter = true;
    let catalog = Catalog::start(layout);
    catalog.sink("file").publish([Update::Reset(contents(None, [at("web", "10.0.0.1", 80)]))]).await;
    assert_eq!(catalog.snapshot().local.name, None);
    assert_eq!(members(&catalog.snapshot(), "web"), ["file 10.0.0.1"]);

    let topology = Arc::new(Topology { datacenter: Some("east".into()), ..Topology::default() });
    let east = Contents { topology, ..contents(Some("east"), [at("web", "10.0.0.2", 80)]) };
    catalog.sink("consul").publish([Update::Reset(east)]).await;
    let snapshot = catalog.snapshot();
    assert_eq!((snapshot.local.name.as_deref(), snapshot.remote.len()), (Some("east"), 0));
    assert_eq!(members(&snapshot, "web"), ["file 10.0.0.1", "consul 10.0.0.2"]);
}

#[tokio::test]
async fn a_new_layout_keeps_the_data_of_the_sources_that_stay() {
    let catalog = Catalog::start(layout(&["a", "b"], ""));
    catalog.sink("a").publish([Update::Reset(contents(None, [at("gone", "10.0.0.1", 80)]))]).await;
    catalog.sink("b").publish([Update::Reset(contents(None, [at("kept", "10.0.0.2", 80)]))]).await;
    catalog.configure(layout(&["b"], "")).await;
    let snapshot = catalog.snapshot();
    assert_eq!((members(&snapshot, "gone").len(), members(&snapshot, "kept")), (0, vec!["b 10.0.0.2".to_owned()]));
    assert!(snapshot.services_at([10, 0, 0, 1].into()).next().is_none());
    assert!(snapshot.services_at([10, 0, 0, 2].into()).next().is_some());
}

#[tokio::test]
async fn a_node_resolves_for_as_long_as_an_instance_uses_its_address() {
    let on = |service: &str, address: &str| {
        let node = Node { name: "N1".into(), address: Address::parse(address), ..Node::default() };
        Instance { address: None, ..at(service, "", 80) }.on(node)
    };
    let catalog = catalog("", [on("web", "10.0.0.1"), on("db", "10.0.0.1")]).await;
    let address = || catalog.snapshot().local.nodes.get("n1").map(|node| node.address.as_ref().unwrap().to_string());
    for (update, expected) in [
        (upsert(on("web", "10.0.0.9")), Some("10.0.0.9")),
        (Update::Remove(id("db")), Some("10.0.0.9")),
        (Update::Remove(id("web")), None),
    ] {
        catalog.sink("main").publish([update]).await;
        assert_eq!(address().as_deref(), expected);
    }
}

#[tokio::test]
async fn a_change_says_what_and_why_and_a_nodes_change_touches_no_service() {
    let catalog = catalog("", [at("web", "10.0.0.1", 80), at("db", "10.0.0.2", 5432)]).await;
    let (mut changes, web) = (catalog.changes(), catalog.wake_ups(Some("web")));
    let structure_index = catalog.snapshot().structure_index;

    let node = Node { name: "N1.example".into(), address: Address::parse("10.1.0.1"), ..Node::default() };
    catalog.sink("main").publish([Update::Node(NodeId::new(None, "N1.example"), Some(Arc::new(node)))]).await;
    let change = changes.try_recv().unwrap();
    assert_eq!((&change.nodes[..], change.services.len()), (&[NodeId::new(Some("dc1"), "n1.example")][..], 0));
    assert_eq!((web.has_changed().unwrap(), change.snapshot.structure_index), (false, structure_index));
    let nodes = &change.snapshot.local.nodes;
    assert!(nodes.is_parent("example") && nodes.at_address([10, 1, 0, 1].into()).is_some());

    catalog.sink("main").publish([upsert(at("web", "10.0.0.1", 81))]).await;
    let change = changes.try_recv().unwrap();
    let [ServiceChange { before: Some(before), after: Some(after), cause, .. }] = &change.services[..] else {
        panic!()
    };
    assert_eq!((before.endpoints[0].port, after.endpoints[0].port), (80, 81));
    assert_eq!(*cause, Cause::Report("main".into()));
}

#[tokio::test(start_paused = true)]
async fn max_stale_counts_elapsed_time_for_each_part() {
    let mut layout = layout(&["main"], "");
    layout.sources[0].max_stale = Some(Duration::from_mins(1));
    let catalog = Catalog::start(layout);
    let broken = vec![Update::Reset(contents(None, [at("db", "10.0.0.2", 5432)])), Update::Fault("broken".into())];
    let file = Update::InPart(PartName::own(Extent::File("db.json".into())), broken);
    catalog.sink("main").publish([Update::Reset(contents(None, [at("web", "10.0.0.1", 80)])), file]).await;

    let served = || ["web", "db"].map(|name| members(&catalog.snapshot(), name).len());
    tokio::time::sleep(Duration::from_secs(59)).await;
    assert_eq!((served(), catalog.snapshot().sources[0].is_partial()), ([1, 1], false));
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert_eq!((served(), catalog.snapshot().sources[0].is_partial()), ([1, 0], true));
}

#[test]
fn an_unnamed_source_keeps_the_data_of_the_place_that_it_reads() {
    let inherit = |old: &[(&str, &str)], new: &[(&str, &str)]| {
        let identities = |list: &[(&str, &str)]| -> Vec<Identity> {
            let reads = |places: &str| places.split_whitespace().map(Text::from).collect();
            list.iter().map(|(name, places)| Identity { name: (*name).into(), reads: reads(places) }).collect()
        };
        let (old, new) = (identities(old), identities(new));
        Identity::inherit(&old.iter().collect::<Vec<_>>(), &new.iter().collect::<Vec<_>>())
    };
    let both = [("feed", "a"), ("feed-2", "b")];
    assert_eq!(inherit(&both, &[("feed", "b")]), [Some(1)]);
    assert_eq!(inherit(&both, &[("feed", "b c"), ("feed-2", "d")]), [Some(1), None]);
    assert_eq!(inherit(&both, &[("feed", "c"), ("feed-2", "a"), ("feed-3", "b")]), [None, Some(0), Some(1)]);
    assert_eq!(inherit(&both, &[("feed", "moved"), ("feed-2", "b")]), [Some(0), Some(1)]);
    assert_eq!(inherit(&[("one", ""), ("two", "")], &[("two", ""), ("three", "")]), [Some(1), None]);
}

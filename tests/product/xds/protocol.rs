use envoy_types::pb::google::rpc;

use super::*;
use crate::feed::script::{Script, upsert};

const DB: &str = "db.service.consul";

type Incremental = Stream<DeltaDiscoveryRequest, DeltaDiscoveryResponse>;

fn subscribing(type_url: &str, names: &[&str]) -> DeltaDiscoveryRequest {
    let resource_names_subscribe = asking(type_url, names).resource_names;
    DeltaDiscoveryRequest { type_url: type_url.into(), resource_names_subscribe, ..Default::default() }
}

fn answering(update: &DeltaDiscoveryResponse) -> DeltaDiscoveryRequest {
    DeltaDiscoveryRequest { response_nonce: update.nonce.clone(), ..subscribing(&update.type_url, &[]) }
}

/// The names that it adds, and after a `-` those that it removes.
fn names(update: &DeltaDiscoveryResponse) -> Vec<String> {
    let removed = update.removed_resources.iter().map(|name| format!("-{name}"));
    update.resources.iter().map(|resource| resource.name.clone()).chain(removed).collect()
}

fn accept(stream: &mut Incremental) -> DeltaDiscoveryResponse {
    let update = stream.receive();
    stream.send(answering(&update));
    update
}

#[test]
fn a_change_is_encoded_once_and_sent_alone_and_a_slow_client_skips_to_the_latest() {
    let keyway = with_xds().catalog(on_ports(&[("web", 1), ("db", 1)])).start();
    let [mut quick, mut slow] = [(); 2].map(|()| client(&keyway).following(WEB));
    quick.wait_for_endpoints(&["10.0.0.1:1"]);
    let unanswered = slow.stream.receive();
    let mut both = client(&keyway).incremental().unwrap();
    for name in [WEB, DB] {
        both.send(subscribing(ENDPOINTS, &[name]));
        assert_eq!(names(&accept(&mut both)), [name]);
    }

    for port in 2..=4 {
        keyway.write_catalog(on_ports(&[("web", port), ("db", 1)]));
        assert_eq!(wait(quick.next()), [format!("10.0.0.1:{port}")]);
        assert_eq!(names(&accept(&mut both)), [WEB]);
    }
    slow.stream.send(DiscoveryRequest { response_nonce: unanswered.nonce, ..asking(ENDPOINTS, &[WEB]) });
    assert_eq!(wait(slow.next()), ["10.0.0.1:4"]);
    assert_eq!(["encodings_total", "streams"].map(|name| metric(&keyway, name)), [5.0, 3.0]);

    both.send(DeltaDiscoveryRequest { resource_names_unsubscribe: vec![WEB.into()], ..subscribing(ENDPOINTS, &[]) });
    both.send(subscribing(ROUTE, &[DB]));
    accept(&mut both);
    keyway.write_catalog(json!({"services": []}));
    let update = accept(&mut both);
    assert_eq!((names(&update), addresses(update.resources[0].resource.as_ref().unwrap())), (vec![DB.into()], vec![]));
}

#[test]
fn a_wildcard_follows_the_local_services_and_another_replica_sends_only_the_difference() {
    let keyway = with_xds().catalog(on_ports(&[("web", 1), ("db", 1)])).start();
    let mut whole = client(&keyway).state_of_the_world().unwrap();
    whole.send(asking(CLUSTER, &[]));
    let first = whole.receive();
    whole.send(DiscoveryRequest { response_nonce: first.nonce, ..asking(CLUSTER, &[]) });
    let mut stream = client(&keyway).incremental().unwrap();
    stream.send(subscribing(CLUSTER, &[]));
    let held = accept(&mut stream);
    assert_eq!((names(&held), first.resources.len()), (vec![DB.into(), WEB.into()], 2));
    stream.send(subscribing(LISTENER, &["*"]));
    assert_eq!(names(&accept(&mut stream)), [""; 0]);
    stream.send(subscribing(LISTENER, &["web"]));
    assert_eq!(names(&accept(&mut stream)), ["-web"]);

    let changed = on_ports(&[("web", 2), ("api", 1), ("cache", 1)]);
    keyway.write_catalog(&changed);
    let difference = accept(&mut stream);
    assert_eq!(names(&difference), ["api.service.consul", "cache.service.consul", "-db.service.consul"]);
    assert_eq!(whole.receive().resources.len(), 3);

    let replica = with_xds().catalog(changed).start();
    let mut moved = client(&replica).incremental().unwrap();
    let initial_resource_versions = held.resources.into_iter().map(|one| (one.name, one.version)).collect();
    moved.send(DeltaDiscoveryRequest { initial_resource_versions, ..subscribing(CLUSTER, &["*"]) });
    let update = moved.receive();
    assert_eq!((names(&update), update.system_version_info), (names(&difference), difference.system_version_info));
    let version = |keyway| client(keyway).following(WEB).stream.receive().version_info;
    assert_eq!(version(&keyway), version(&replica));
}

#[test]
fn what_keyway_cannot_tell_gets_no_update_until_it_can() {
    let script = Script::down();
    let keyway = with_xds().catalog(on_ports(&[("db", 1)])).args(["--feed", &script.url()]).start_unready();
    let mut stream = client(&keyway).state_of_the_world().unwrap();
    stream.send(asking(CLUSTER, &[]));
    stream.send(asking(ENDPOINTS, &[WEB, DB]));
    let known = stream.receive();
    assert_eq!(Vec::from_iter(known.resources.iter().map(|one| assignment(one).cluster_name)), [DB]);
    stream.send(DiscoveryRequest { response_nonce: known.nonce, ..asking(ENDPOINTS, &[WEB, DB]) });

    script.up([upsert("web", &["10.0.0.2"])]);
    let mut updates = [stream.receive(), stream.receive()];
    updates.sort_by(|a, b| a.type_url.cmp(&b.type_url));
    assert_eq!((&*updates[0].type_url, updates[0].resources.len()), (CLUSTER, 2));
    assert_eq!(addresses(&updates[1].resources[0]), ["10.0.0.2:80"]);
}

#[test]
fn while_an_optional_source_has_no_data_a_wildcard_adds_clusters_and_removes_none() {
    let script = Script::down();
    let optional = crate::feed::source("feed", &[&script.url()], "required = false");
    let settings = format!("datacenter = 'dc1'\n{optional}[[source]]\ntype = 'file'\npaths = ['own.json']");
    let keyway = with_xds().settings(settings).file("own.json", on_ports(&[("db", 1)]).to_string()).start();
    let [mut new, mut returning] = ["", "earlier"].map(|version| {
        let stream = client(&keyway).state_of_the_world().unwrap();
        stream.send(DiscoveryRequest { version_info: version.into(), ..asking(CLUSTER, &[]) });
        stream
    });
    let mut incremental = client(&keyway).incremental().unwrap();
    let initial_resource_versions = [(WEB.to_owned(), "earlier".to_owned())].into();
    incremental.send(DeltaDiscoveryRequest { initial_resource_versions, ..subscribing(CLUSTER, &[]) });
    assert_eq!(names(&accept(&mut incremental)), [DB]);
    let first = new.receive();
    new.send(DiscoveryRequest { response_nonce: first.nonce, ..asking(CLUSTER, &[]) });
    keyway.write("own.json", on_ports(&[("api", 1)]).to_string());
    assert_eq!([first.resources.len(), new.receive().resources.len()], [1, 2]);
    assert_eq!(names(&accept(&mut incremental)), ["api.service.consul"]);

    script.up([upsert("web", &["10.0.0.2"]), upsert("cache", &["10.0.0.3"])]);
    assert_eq!(returning.receive().resources.len(), 3);
    assert_eq!(names(&accept(&mut incremental)), ["cache.service.consul", WEB, "-db.service.consul"]);
}

#[test]
fn what_a_wildcard_keeps_while_an_optional_source_has_no_data_is_bounded() {
    let script = Script::down();
    let optional = crate::feed::source("feed", &[&script.url()], "required = false");
    let settings =
        format!("datacenter = 'dc1'\nxds.max_names = 1\n{optional}[[source]]\ntype = 'file'\npaths = ['own.json']");
    let keyway = with_xds().settings(settings).file("own.json", on_ports(&[("a", 1)]).to_string()).start();
    let mut whole = client(&keyway).state_of_the_world().unwrap();
    whole.send(asking(CLUSTER, &[]));
    let mut incremental = client(&keyway).incremental().unwrap();
    incremental.send(subscribing(CLUSTER, &[]));

    // There is room for the longest list and `max_names`, which makes two.
    for (service, news, count) in [("a", "a", 1), ("b", "b", 2), ("c", "c", 3), ("d", "d -c", 3)] {
        keyway.write("own.json", on_ports(&[(service, 1)]).to_string());
        assert_eq!(names(&accept(&mut incremental)).join(" ").replace(".service.consul", ""), news);
        let update = whole.receive();
        assert_eq!(update.resources.len(), count);
        whole.send(DiscoveryRequest { response_nonce: update.nonce, ..asking(CLUSTER, &[]) });
    }
}

#[test]
fn a_rejected_update_is_reported_and_its_parts_get_one_more_try_each() {
    let keyway = with_xds().catalog(on_ports(&[("web", 1), ("db", 1)])).start();
    let mut stream = client(&keyway).incremental().unwrap();
    stream.send(DeltaDiscoveryRequest { node: node("a"), ..subscribing(CLUSTER, &[]) });
    for expected in [&[DB, WEB][..], &[DB], &[WEB]] {
        let update = stream.receive();
        assert_eq!(names(&update), expected);
        let error_detail = Some(rpc::Status { message: "too\nodd".into(), ..Default::default() });
        stream.send(DeltaDiscoveryRequest { error_detail, ..answering(&update) });
    }
    keyway.write_catalog(on_ports(&[("web", 1), ("db", 1), ("api", 1)]));
    assert_eq!(names(&stream.receive()), ["api.service.consul"]);

    keyway.wait_for_log(r"Cluster: too\nodd");
    assert_eq!(metric(&keyway, "rejections_total"), 3.0);
    let shown = &keyway.json("/status")["XdsClients"][0];
    assert_eq!([&shown["ID"], &shown["Zone"], &shown["LastRejection"]], ["tester", "a", "Cluster: too\nodd"]);
    assert!(Keyway::run(["status", "--http", &keyway.url()]).success().contains("tester"));
}

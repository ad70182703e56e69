//! What is written is read back, and damage is never taken for data.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use super::{id, service, source};
use crate::catalog::{
    Address, Check, CheckType, ClusterHost, ClusterPort, ClusterService, Contents, Coverage, Details, Extent, Instance,
    Locality, NamedPort, Node, PartName, Registration, Route, ServiceId, ServiceKind, Status, Supplies, TaggedAddress,
    Topology, Upstream, Weights,
};
use crate::state::Stored;
use crate::state::read::{Flaw, read};
use crate::state::write::Encoder;

/// Never change these files: they stand for those that users have on disk.
const VERSION_1: &[u8] = include_bytes!("version-1.state");
const VERSION_2: &[u8] = include_bytes!("version-2.state");

/// The catalog that [`VERSION_1`] ends with. It uses every field of the format.
fn sample() -> Vec<Stored> {
    let tagged =
        |tag: &str, address, port| TaggedAddress { tag: tag.into(), address: Address::parse(address).unwrap(), port };
    let node = Arc::new(Node {
        name: "N1".into(),
        id: "40e4a748-2192-161a-0510-9bf59fe950b5".into(),
        address: Address::parse("10.0.0.1"),
        tagged_addresses: [tagged("lan_ipv6", "fd00::1", 0)].into(),
        meta: [("rack", "r\"1\"\né")].into_iter().collect(),
        checks: [Check::new("serfHealth", "Serf Health Status", Status::Passing, "")].into(),
        ..Node::default()
    });
    let full = Instance {
        id: "web-1".into(),
        service: "Web".into(),
        node: Arc::clone(&node),
        address: Address::parse("web.example.com"),
        port: 8080,
        tags: ["v1.2".into(), "Primary".into()].into_iter().collect(),
        meta: [("keyway-ttl", "5s")].into_iter().collect(),
        weights: Weights { passing: 10, warning: 2 },
        tagged_addresses: [tagged("wan", "192.0.2.1", 443)].into(),
        checks: [Check::new("a", "http", Status::Warning, "slow"), Check::new("b", "tcp", Status::Critical, "")].into(),
        unchecked: true,
        by_tag_only: true,
        ..Instance::default()
    };
    let plain = Instance { id: "web-2".into(), service: "Web".into(), node: Arc::clone(&node), ..Instance::default() };
    let datacenters = [("dc1", Coverage::Mirrored), ("dc2", Coverage::Mirrored), ("dc3", Coverage::OnDemand)];
    let mut consul = source("consul", &[("db", &[2, 3])]);
    consul.current_at = UNIX_EPOCH + Duration::from_millis(1_700_000_060_500);
    consul.contents.services.insert(id("web"), Arc::new(vec![Arc::new(full), Arc::new(plain)].into()));
    consul.contents.services.insert(ServiceId::new(Some("dc2"), "default", "db"), service("db", [4]));
    consul.contents.add_node(None, node);
    consul.contents.topology = Arc::new(Topology {
        datacenter: Some("dc1".into()),
        datacenters: datacenters.into_iter().map(|(name, coverage)| (name.into(), coverage)).collect(),
        supplies: Supplies::Names,
        ..Topology::default()
    });

    let ip = "10.96.0.7".parse().unwrap();
    let ports = vec![ClusterPort { name: "http".into(), protocol: "tcp".into(), port: 80 }];
    let route = Route { internal: Some("api.prod.svc.cluster.local".into()), external: Some("api.example.com".into()) };
    let clusters = [
        (
            "api",
            ClusterService::ClusterIp { ips: vec![ip], ports: ports.clone(), hosts: Vec::new() },
            Some(Arc::new(route)),
        ),
        ("pods", ClusterService::Headless(vec![ClusterHost { hostname: Some("pod-0".into()), ip, ports }]), None),
        ("alias", ClusterService::ExternalName("db.example.com".into()), None),
    ];
    let services = clusters.into_iter().map(|(name, cluster, route)| {
        let registration = Registration { cluster: Some(Arc::new(cluster)), route, ..Registration::default() };
        (ServiceId::new(None, "prod", name), Arc::new(registration))
    });
    let topology = Arc::new(Topology { cluster: true, supplies: Supplies::Namespaces, ..Topology::default() });
    let contents = Contents { topology, services: services.collect(), ..Contents::default() };
    vec![consul, Stored { contents, ..source("feed", &[]) }]
}

/// The catalog that [`VERSION_2`] ends with: the same, and every field that version 2 added.
fn sample_2() -> Vec<Stored> {
    let locality = Locality { region: "eu".into(), zone: "a".into() };
    let kind = ServiceKind::ConnectProxy { destination: "web".into() };
    let proxy = Instance {
        node: Arc::new(Node { name: "n9".into(), locality: locality.clone(), ..Node::default() }),
        checks: [Check::new("c", "tcp", Status::Passing, "").of_type(CheckType::Tcp)].into(),
        details: Details { extras: None, kind, ports: vec![NamedPort { name: "admin".into(), port: 19000 }], locality }
            .boxed(),
        ..Instance::default()
    };
    let meta = [("keyway-failover", "dc2")].into_iter().collect();

    let mut relayed = source("feed-2", &[]);
    relayed.source.reads = vec!["http://gateway:8680 []".into()];
    relayed.part = PartName { upstream: vec!["consul".into()], extent: Extent::Datacenter("dc2".into()) };
    relayed.contents.services.insert(id("proxy"), Arc::new(vec![Arc::new(proxy)].into()));
    relayed
        .contents
        .services
        .insert(id("left"), Arc::new(Registration { meta, is_remembered: true, ..Registration::default() }));
    let upstream = Upstream {
        rank: 1,
        is_optional: true,
        is_withheld: true,
        may_be_cluster: true,
        fingerprint: None,
        through: vec![Default::default()],
    };
    let (namespace, partition) = (Some("team".into()), Some("east".into()));
    relayed.contents.topology =
        Arc::new(Topology { upstream: Some(upstream), namespace, partition, ..Topology::default() });
    let awaited =
        Stored { part: PartName::own(Extent::Service(id("huge"))), has_synced: false, ..source("consul", &[]) };
    sample().into_iter().chain([relayed, awaited]).collect()
}

/// Catalogs that follow one another, with every kind of change between them.
fn history() -> Vec<Vec<Stored>> {
    let last = sample_2();
    let mut first = last.clone();
    first[0].current_at -= Duration::from_secs(60);
    first[0].contents.services.insert(id("db"), service("db", [2]));
    first[0].contents.services.insert(id("old"), service("old", [3]));
    first[0].contents.add_node(Some("dc2"), Arc::new(Node { name: "gone".into(), ..Node::default() }));
    first.push(source("retired", &[("gone", &[5])]));
    vec![first, last]
}

/// The file, and its length at each commit.
fn encode(history: &[Vec<Stored>]) -> (Vec<u8>, Vec<usize>) {
    let mut encoder = Encoder::new(Vec::new()).unwrap();
    let commit = |sources: &Vec<Stored>| {
        encoder.commit(sources, None).unwrap();
        encoder.output.len()
    };
    let lengths = history.iter().map(commit).collect();
    (encoder.output, lengths)
}

#[test]
fn a_file_of_version_1_opens_whole() {
    let reading = read(VERSION_1);
    assert!(reading.flaw.is_none(), "{:?}", reading.flaw);
    let mut expected = sample();
    expected[1].lacks = Some("source nomad has not synced yet".into());
    assert_eq!(reading.sources.unwrap(), expected);
}

#[test]
fn a_file_of_version_2_opens_whole() {
    let reading = read(VERSION_2);
    assert!(reading.flaw.is_none(), "{:?}", reading.flaw);
    assert_eq!(reading.sources.unwrap(), sample_2());
}

#[test]
fn a_file_cut_anywhere_gives_its_last_commit_or_nothing() {
    let history = history();
    let (file, commits) = encode(&history);
    for length in 0..=file.len() {
        let reading = read(&file[..length]);
        assert_eq!(reading.flaw.is_none(), commits.contains(&length), "at {length}");
        assert!(matches!(reading.flaw, None | Some(Flaw::Torn)), "at {length}: {:?}", reading.flaw);
        match commits.iter().rposition(|commit| *commit <= length) {
            Some(last) => assert!(reading.sources.unwrap() == history[last], "at {length}"),
            None => assert!(reading.sources.is_none(), "at {length}"),
        }
    }
}

#[test]
fn a_changed_byte_is_always_noticed() {
    let history = history();
    let (file, commits) = encode(&history);
    let mut random = fastrand::Rng::with_seed(5);
    for position in 0..file.len() {
        let mut damaged = file.clone();
        damaged[position] ^= 1 << random.u8(..8);
        let reading = read(&damaged[..]);
        assert!(reading.flaw.is_some(), "at {position}");
        assert_eq!(reading.sources.is_some(), position >= commits[0], "at {position}");
        assert!(reading.sources.is_none_or(|sources| sources == history[0]), "at {position}");
    }
}

#[test]
fn shuffled_records_with_good_checksums_cause_no_panic() {
    let text = std::str::from_utf8(VERSION_1).unwrap();
    let records: Vec<&str> = text.lines().skip(1).filter(|line| !line.starts_with(r#"{"commit""#)).collect();
    let mut random = fastrand::Rng::with_seed(6);
    let mut accepted = 0;
    for _ in 0..500 {
        let mut file = String::from("keyway-state 1\n");
        file.extend((0..random.usize(..12)).map(|_| format!("{}\n", random.choice(&records).unwrap())));
        file += &format!("{{\"commit\":{{\"crc32\":{}}}}}\n", crc32fast::hash(file.as_bytes()));
        let reading = read(file.as_bytes());
        assert!(matches!(reading.flaw, None | Some(Flaw::Damaged(_))), "{file}");
        accepted += usize::from(reading.flaw.is_none());
    }
    assert!((1..500).contains(&accepted));
}

#[test]
fn other_files_are_told_apart() {
    assert!(matches!(read(&b"keyway-state 3\nanything"[..]).flaw, Some(Flaw::Newer(3))));
    assert!(matches!(read(&b"{\"services\": []}\n"[..]).flaw, Some(Flaw::Foreign)));
    assert!(matches!(read(&[0; 4096][..]).flaw, Some(Flaw::Foreign)));
    let endless = std::io::Read::chain(&b"keyway-state 1\n"[..], std::io::repeat(b'x'));
    assert!(matches!(read(std::io::BufReader::new(endless)).flaw, Some(Flaw::TooLarge)));
}

#[test]
fn equal_nodes_are_shared_again() {
    let (file, _) = encode(&[vec![source("consul", &[("web", &[1]), ("db", &[1])])]]);
    let services = read(&file[..]).sources.unwrap().remove(0).contents.services;
    assert!(Arc::ptr_eq(&services[&id("web")].instances[0].node, &services[&id("db")].instances[0].node));
}

#[test]
fn a_commit_holds_only_what_changed() {
    let first = vec![source("consul", &[("web", &[1, 2]), ("db", &[3])])];
    let mut second = first.clone();
    second[0].contents.services.insert(id("db"), service("db", [1]));
    let (file, commits) = encode(&[first, second.clone(), second]);
    let added = std::str::from_utf8(&file[commits[0]..]).unwrap();
    assert!(added.contains("\"db\"") && !added.contains("web") && !added.contains("10.0.0.1"), "{added}");
    assert_eq!(commits[1], commits[2]);
}

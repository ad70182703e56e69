//! Lines as keyway writes them and as scripts do.

use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::catalog::{Instance, Node, PartName, Status};

fn read(line: impl ToString) -> Parsed {
    parse(line.to_string().as_bytes(), &mut SharedNodes::default())
}

fn upsert(instances: Value) -> Parsed {
    read(json!({"type": "upsert", "service": "Web", "instances": instances}))
}

fn instances(parsed: Parsed) -> Vec<Arc<Instance>> {
    match parsed.message {
        Some(Message::Upsert { accounts, .. }) => accounts[0].1.instances.clone(),
        _ => panic!("{parsed:?}"),
    }
}

fn every_type() -> Vec<Value> {
    let node = json!({"name": "n1", "id": "4a", "address": "10.0.0.1", "meta": {"rack": "1"},
        "checks": [{"id": "serfHealth", "name": "", "status": "critical", "output": "gone"}]});
    let instance = json!({"id": "", "service": "Web", "node": node, "address": "web.example.com", "port": 80,
        "tags": ["v1"], "meta": {"a": "b"}, "weights": {"passing": 3, "warning": 0}, "unchecked": true,
        "tagged_addresses": [{"tag": "wan", "address": "192.0.2.1", "port": 443}], "by_tag_only": true,
        "checks": [{"id": "c", "name": "http", "status": "warning"}]});
    vec![
        json!({"type": "reset", "version": 1, "incomplete": true, "error": "no leader"}),
        json!({"type": "topology", "datacenter": "dc1", "datacenters": {"dc2": "on_demand"}, "supplies": "names",
            "cluster": true}),
        json!({"type": "nodes", "datacenter": "dc1", "upsert": [node], "remove": ["n2"]}),
        json!({"type": "upsert", "service": "web", "namespace": "prod", "datacenter": "dc1", "instances": [instance],
            "cluster": {"external_name": "example.com"}, "route": {"internal": "web.prod", "external": null}}),
        json!({"type": "remove", "service": "web", "namespace": "default"}),
        json!({"type": "upsert", "service": "proxy", "namespace": "default", "meta": {"keyway-ttl": "5s"},
            "part": {"source": ["feed", "consul"], "only": {"datacenter": "dc2"}},
            "instances": [{"id": "p", "service": "proxy", "node": {"name": "n2", "locality": {"region": "eu", "zone": "a"}},
                "port": 21000, "kind": "connect-proxy", "destination": "web", "ports": [{"name": "admin", "port": 9}],
                "checks": [{"id": "c", "name": "c", "status": "passing", "type": "tcp"}]}]}),
        json!({"type": "synced"}),
        json!({"type": "heartbeat", "stale_seconds": 1.5}),
    ]
}

fn to_line(message: Message) -> Line {
    match message {
        Message::Reset { version, condition } => Line::Reset { version, condition },
        Message::Topology(topology) => Line::Topology(topology),
        Message::Kept(kept) => Line::Kept(kept),
        Message::Nodes { datacenter, part, upsert, remove } => {
            let upsert = upsert.iter().map(|node| (&**node).into()).collect();
            Line::Nodes { datacenter, upsert, remove, part: part.into() }
        }
        Message::Upsert { id, mut accounts } => {
            let (part, registration) = accounts.remove(0);
            let instances = registration.instances.iter().map(format::Instance::with_node);
            Line::Upsert {
                id,
                merged: Some(format::Registration::new(&registration, instances)),
                part: part.into(),
                parts: Vec::new(),
            }
        }
        Message::Remove(id) => Line::Remove(id),
        Message::Synced(condition) => Line::Synced(condition),
        Message::Heartbeat(condition) => Line::Heartbeat(condition),
    }
}

#[test]
fn keys_that_a_script_already_used_for_its_own_ends_are_still_ignored() {
    let instance = json!({"address": "10.0.0.5", "kind": 7, "ports": {"http": 80}, "locality": "eu",
        "checks": [{"id": "c", "status": "passing", "type": ["x"]}]});
    let line =
        json!({"type": "upsert", "service": "web", "instances": [instance], "meta": [1], "part": "a", "parts": [{}]});
    let parsed = read(line);
    assert!(matches!(&parsed.message, Some(Message::Upsert { accounts, .. }) if accounts[0].0 == PartName::MAIN));
    assert_eq!((parsed.flaws.len(), instances(parsed).len()), (0, 1));
    assert_eq!(read(json!({"type": "synced", "parts": 3})).message, Some(Message::Synced(Condition::default())));
}

#[test]
fn every_line_is_written_as_it_was_read() {
    for line in every_type() {
        let parsed = read(&line);
        assert_eq!(parsed.flaws, [""; 0]);
        let mut written = Vec::new();
        to_line(parsed.message.unwrap()).write(&mut written);
        assert_eq!(serde_json::from_slice::<Value>(&written).unwrap(), line);
    }
}

#[test]
fn an_address_is_enough() {
    let read = instances(upsert(json!([
        {"address": "10.0.0.5", "port": 80},
        {"address": " 10.0.0.5", "port": "81", "status": "critical", "tags": null, "meta": null, "unheard_of": 1},
        {"address": "10.0.0.6", "node": "n6"},
    ])));
    let facts = |one: &Instance| format!("{} {} {} {}", one.service, one.id, one.node.name, one.port);
    assert_eq!(facts(&read[0]), "Web 10.0.0.5:80 10.0.0.5 80");
    assert_eq!(facts(&read[1]), "Web 10.0.0.5:81 10.0.0.5 81");
    assert_eq!(facts(&read[2]), "Web 10.0.0.6:0 n6 0");
    assert_eq!((read[0].status(), read[1].status()), (Status::Passing, Status::Critical));
    assert!(Arc::ptr_eq(&read[0].node, &read[1].node));
}

#[test]
fn marks_line_ends_and_blank_lines_do_not_matter() {
    assert_eq!(read("\u{feff}{\"type\":\"synced\"}\r").message, Some(Message::Synced(Condition::default())));
    let blank = read(" \r");
    assert!(blank.message.is_none() && blank.flaws.is_empty());
}

#[test]
fn a_malformed_instance_costs_only_itself() {
    let bad = [json!({"port": 80}), json!({"address": "a", "port": 70000}), json!({"address": "a", "status": "up"})];
    for bad in bad {
        let parsed = upsert(json!([bad, {"address": "10.0.0.5"}]));
        assert!(parsed.flaws.len() == 1 && parsed.flaws[0].starts_with("service \"web\", instance 0"), "{parsed:?}");
        assert_eq!(instances(parsed).len(), 1);
    }
}

#[test]
fn a_mistake_never_empties_a_service() {
    let misspelt = read(json!({"type": "upsert", "service": "web", "instance": [{"address": "10.0.0.5"}]}));
    for parsed in [misspelt, upsert(json!([{"host": "10.0.0.5"}])), upsert(json!({"address": "10.0.0.5"}))] {
        assert_eq!((parsed.message, parsed.flaws.len()), (None, 1));
        assert_eq!(parsed.spoiled.unwrap().name, "web");
    }
    assert!(instances(upsert(json!([]))).is_empty());
}

#[test]
fn damaged_lines_give_a_message_or_a_flaw() {
    let lines = every_type();
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..3000 {
        let mut line = random.choice(&lines).unwrap().to_string().into_bytes();
        let (at, other) = (random.usize(1..line.len()), random.usize(..line.len()));
        match random.u8(..3) {
            0 => line.truncate(at),
            1 => line.swap(at, other),
            _ => line[at] = random.u8(..),
        }
        let parsed = parse(&line, &mut SharedNodes::default());
        assert!(parsed.message.is_some() || !parsed.flaws.is_empty(), "{}", String::from_utf8_lossy(&line));
    }
}

#[test]
fn nodes_that_nothing_uses_are_let_go() {
    let mut nodes = SharedNodes::default();
    let mut share = |number: u32| nodes.share(Arc::new(Node { name: number.to_string().into(), ..Node::default() }));
    let (kept, dropped) = (share(0), Arc::downgrade(&share(1)));
    (2..1000).for_each(|number| drop(share(number)));
    assert!(Arc::ptr_eq(&kept, &share(0)) && dropped.upgrade().is_none());
}

#[test]
fn packed_pieces_unpack_at_once_and_in_bounded_steps_however_they_are_cut() {
    let mut random = fastrand::Rng::with_seed(9);
    let mut unpacker = Unpacker::new();
    for length in [0, 1, 511, 512, 32_768, 70_000, 300_000, 5] {
        let text: Vec<u8> = (0..length).map(|at| if at % 500 < 9 { random.u8(..) } else { b'x' }).collect();
        for mut piece in [store(&text), pack(&text, Effort::Quick), pack(&text, Effort::Thorough)] {
            let mut unpacked = Vec::new();
            while !piece.is_empty() {
                unpacker.supply(piece.split_to(random.usize(1..=piece.len())));
                while let step @ [_, ..] = unpacker.unpack().unwrap() {
                    assert!(step.len() <= 32 * 1024);
                    unpacked.extend_from_slice(step);
                }
            }
            assert!(unpacked == text, "{length}");
        }
    }
    unpacker.supply(vec![0xff; 9].into());
    assert!(unpacker.unpack().is_err());
}

/// Followers and gateways of different releases resume only while these agree.
#[test]
fn an_offer_stays_as_it_is() {
    let Some(Message::Upsert { id, accounts }) = read(&every_type()[3]).message else { panic!() };
    let (mut digester, (part, registration)) = (Digester::default(), &accounts[0]);
    let node = &registration.instances[0].node;
    let entries = [
        digester.service(&id, [(part, &**registration)].into_iter()),
        digester.listed_node(&crate::catalog::NodeId::new(None, &node.name), part, node),
    ];
    assert_eq!(entries.map(|entry| entry.position.among(1000)), [195, 422]);
    assert_eq!(Buckets::of(&entries).offer().unwrap().header(), "euxg");
    for other in ["", "abc", "not base64", &"AAAA".repeat(2000)] {
        assert!(Offer::parse(other.as_bytes()).is_none());
    }
}

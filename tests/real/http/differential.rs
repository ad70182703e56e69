//! The tree, read as a key-value store, must give the same replies as a Consul with the same keys.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

/// Drops these fields at any depth, and those that are empty, which Consul writes in several ways.
fn without(value: &Value, fields: &[&str]) -> Value {
    match value {
        Value::Array(elements) => elements.iter().map(|element| without(element, fields)).collect(),
        Value::Object(members) => {
            let kept = members.iter().filter(|(name, _)| !fields.contains(&name.as_str()));
            let kept = kept.map(|(name, value)| (name.clone(), without(value, fields)));
            kept.filter(|(_, value)| ![json!(null), json!([]), json!({})].contains(value)).collect()
        }
        other => other.clone(),
    }
}

#[test]
fn kv_replies_equal_those_of_a_consul_that_holds_the_same_keys() {
    let instance = |name: &str, port: u16, tags: &[&str]| {
        let id = format!("{name}-{port}");
        json!({"name": name, "id": id, "address": "10.0.0.1", "port": port, "tags": tags})
    };
    let mut services: Vec<_> = (1..=11).map(|port| instance("web", port, &[])).collect();
    services.extend([
        instance("web", 12, &["v1", "1", "1.2", "a/b"]),
        instance("web-2", 1, &[]),
        instance("web2", 1, &[]),
    ]);
    services.push(json!({"name": "db", "address": "10.2.0.1", "port": 1, "datacenter": "dc2"}));
    let keyway = Keyway::serving(json!({"services": services}));

    // The keys come from the JSON view, so the KV listing is not checked against itself.
    let consul = Consul::start();
    for key in keyway.json("/_consul?recurse").as_object().unwrap().keys() {
        put(&consul, &key[1..], keyway.get(key).ok().body.trim_end());
    }
    for datacenter in ["dc1", "dc2"] {
        put(&consul, &format!("_consul/datacenters/{datacenter}"), datacenter);
    }

    let folders =
        ["", "_", "_consul", "_consul/", "_consul/d", "_consul/dc2", "_consul/serv", "_consul/service/", "other"];
    let services =
        ["we", "web", "web/", "web/1", "web/1/", "web/1/0", "web/11", "web/12", "web/v", "web/a%252Fb/0", "nope"];
    let others = ["_consul/datacenters/dc1", "_consul/datacenters/dc1/", "_consul/nope/service/web", "_consul/a/b/c"];
    let services = services.map(|key| format!("_consul/service/{key}"));
    for key in folders.into_iter().chain(others).chain(services.iter().map(String::as_str)) {
        for query in ["", "?raw", "?recurse", "?recurse=&raw", "?keys", "?keys&separator=/", "?keys&separator=e/"] {
            let path = format!("/v1/kv/{key}{query}");
            let (ours, theirs) = (keyway.get(&path), consul.api.get(&path));
            assert_eq!(ours.status, theirs.status, "{path}: {}", ours.body);
            if theirs.status == 400 {
                continue;
            }
            for header in ["X-Consul-KnownLeader", "X-Consul-LastContact"] {
                assert_eq!(ours.header(header), theirs.header(header), "{path}");
            }
            assert!(ours.header("X-Consul-Index").unwrap().parse::<u64>().unwrap() > 0, "{path}");
            if theirs.status == 404 || query == "?raw" {
                assert_eq!(ours.body, theirs.body, "{path}");
            } else {
                let [ours, theirs] =
                    [ours, theirs].map(|reply| without(&reply.json(), &["CreateIndex", "ModifyIndex"]));
                assert_eq!(ours, theirs, "{path}");
            }
        }
    }
    let pair = &keyway.json("/v1/kv/_consul/datacenters/dc2")[0];
    assert_eq!(pair["Value"], BASE64_STANDARD.encode("dc2"));
    assert!(pair["CreateIndex"].is_u64() && pair["ModifyIndex"].is_u64());
}

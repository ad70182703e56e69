//! What Consul has gained since 1.7.3, added by a proxy in front of the real 1.7.3.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::proxy::{Call, Proxy, Relayed};
use super::*;

const DUMP: &str = "/v1/internal/ui/nodes";

#[test]
fn a_check_that_fails_while_the_dump_is_made_is_not_taken_for_older() {
    let consul = Consul::start();
    consul.seed(fleet(60).chain([web(1), web(2)]));
    let (api, has_failed) = (consul.api.clone(), AtomicBool::new(false));
    let proxy = Proxy::start(&consul, move |call| {
        let reply = call.forward()?;
        if call.path != DUMP || has_failed.swap(true, Ordering::Relaxed) {
            return Some(reply);
        }
        let check = json!({"CheckID": "late", "Name": "late", "ServiceID": "web-8001", "Status": "critical"});
        api.put("/v1/catalog/register", &json!({"Node": "node-10-0-0-1", "SkipNodeUpdate": true, "Check": check})).ok();
        Some(reply.header("x-consul-index", call.forward()?.index()))
    });
    wait_for_ports(&following(&proxy.url()).start(), "web.service", &[8002]);
}

#[test]
fn what_only_the_dump_says_of_a_node_is_left_out() {
    let consul = Consul::start();
    consul.seed(fleet(60).chain([web(1), web(2).node_field("NodeMeta", json!({"consul-version": "1.20.0"}))]));
    let proxy = Proxy::start(&consul, |call| {
        let reply = call.forward()?;
        Some(if call.path == DUMP {
            reply.edit_each(|node| node["Meta"]["consul-version"] = "1.20.0".into())
        } else {
            reply
        })
    });
    let keyway = following(&proxy.url()).start();
    assert_eq!(proxy.count(&[DUMP]), 1);
    let records = |node: u8| keyway.ask(&format!("node-10-0-0-{node}.node.consul"), TXT).answers.len();
    assert_eq!((records(1), records(2)), (0, 1));
}

/// An Enterprise server on which `web` and `svc-…` are in the namespace `team`, and what the real one
/// calls `other` is the default namespace's `web`.
fn enterprise(mut call: Call<'_>, namespace_of_token: &str) -> Option<Relayed> {
    let is_team = call.take("ns").as_deref().unwrap_or(namespace_of_token) == "team";
    let is_here = |service: &str| (service == "web" || service.starts_with("svc-")) == is_team;
    let label = |entry: &mut Value| entry["Service"]["Namespace"] = if is_team { "team" } else { "default" }.into();
    let path = call.path.clone();
    Some(match (path.as_str(), path.strip_prefix("/v1/health/service/")) {
        ("/v1/namespaces", _) => Relayed::new(200, "[]"),
        ("/v1/acl/token/self", _) => {
            Relayed::new(200, json!({"Namespace": namespace_of_token, "Partition": "default"}))
        }
        ("/v1/catalog/services", _) => {
            call.forward()?.edit(|names| names.as_object_mut().unwrap().retain(|name, _| is_here(name)))
        }
        (DUMP, _) if is_team => call.forward()?.edit_each(|node| {
            node["Checks"].as_array_mut().unwrap().retain(|check| check["ServiceID"] != "");
        }),
        (_, Some("web")) if !is_team => {
            call.path = "/v1/health/service/other".to_owned();
            call.forward()?.edit_each(|entry| entry["Service"]["Service"] = "web".into()).edit_each(label)
        }
        (_, Some(name)) if is_here(name) => call.forward()?.edit_each(label),
        (_, Some(_)) => call.forward()?.edit(|entries| *entries = json!([])),
        _ if path.starts_with("/v1/health/state/") => call.forward()?.edit(|checks| {
            checks.as_array_mut().unwrap().retain(|check| is_here(check["ServiceName"].as_str().unwrap()));
        }),
        _ => call.forward()?,
    })
}

#[test]
fn a_dead_node_is_not_served_in_another_namespace() {
    let consul = Consul::start();
    consul.seed(fleet(60).chain([web(1), web(2), web(3)]));
    consul.set_node_check("node-10-0-0-1", "serf", "critical");
    for (keys, namespace_of_token) in [("namespace = 'team'", "default"), ("", "team")] {
        let proxy = Proxy::start(&consul, move |call| enterprise(call, namespace_of_token));
        let keyway = following_with(&proxy.url(), keys).start();
        assert_eq!(ask(&keyway, "web.service").ports(), [8002, 8003]);
        consul.set_node_check("node-10-0-0-2", "serf", "critical");
        wait_for_ports(&keyway, "web.service", &[8003]);
        consul.set_node_check("node-10-0-0-2", "serf", "passing");
        wait_for_ports(&keyway, "web.service", &[8002, 8003]);
        assert!(!keyway.log().contains("ACLs"), "{}", keyway.log());
    }
}

#[test]
fn the_setting_beats_the_namespace_of_the_token_even_if_it_is_default() {
    let consul = Consul::start();
    consul.seed([web(1), Instance::new("other", "10.0.0.2", 2)]);
    let proxy = Proxy::start(&consul, |call| enterprise(call, "team"));
    let keyway = following_with(&proxy.url(), "namespace = 'default'").start();
    assert_eq!(ask(&keyway, "other.service").ports(), [2]);
}

#[test]
fn a_name_that_spells_the_default_namespace_means_the_real_one() {
    let consul = Consul::start();
    consul.seed([web(1), Instance::new("other", "10.0.0.2", 2)]);
    let proxy = Proxy::start(&consul, |call| enterprise(call, "default"));
    let keyway = following_with(&proxy.url(), "namespace = 'team'").start();
    for (name, port) in [("web.service", 8001), ("web.service.default.ns", 2), ("web.service.team.dc1", 8001)] {
        wait_for_ports(&keyway, name, &[port]);
    }
}

#[test]
fn virtual_names_go_to_the_relay() {
    let consul = Consul::start();
    let keyway = following(&consul.url()).start();
    for name in ["web.virtual", "web.virtual.east", "web.virtual.team.east"] {
        let reply = ask(&keyway, name);
        assert!(reply.extended_error_text().is_some_and(|text| text.contains("consul_dns")), "{name}: {reply:?}");
    }
}

#[test]
fn the_nodes_of_a_peer_are_found_and_never_taken_for_local_ones() {
    let (consul, east) = (Consul::start(), Consul::start());
    consul.register(&web(1).node("n1").status("critical"));
    east.register(&web(2).node("n1"));
    for consul in [&consul, &east] {
        consul.api.post("/v1/query", &json!({"Name": "geo", "Service": {"Service": "web"}})).ok();
    }
    let peer = east.api.clone();
    let proxy = Proxy::start(&consul, move |call| {
        let is_of_peer = call.get("peer") == Some("east") && call.path.starts_with("/v1/internal/ui/node/");
        if !is_of_peer && call.path != "/v1/query/geo/execute" {
            return call.forward();
        }
        let reply = peer.get(&call.path);
        let reply = Relayed::new(reply.status, reply.body);
        Some(if reply.status != 200 || reply.body.is_empty() {
            reply
        } else {
            reply.edit(|found| (found["PeerName"], found["Datacenter"]) = ("east".into(), "".into()))
        })
    });
    let keyway = following(&proxy.url()).start();
    eventually_eq("the peer's node", || keyway.addresses("n1.node.east.peer.consul"), ["10.0.0.2"]);
    wait_for_ports(&keyway, "nope.node.east.peer", &[]);
    wait_for_ports(&keyway, "geo.query", &[8002]);
    let target = &ask(&keyway, "geo.query").srv()[0].3;
    assert_eq!(keyway.addresses(target), ["10.0.0.2"], "{target}");
}

#[test]
fn named_ports_are_served_from_watches_from_the_dump_and_on_demand() {
    let (dc1, dc2) = Consul::federation("");
    [&dc1, &dc2].iter().for_each(|consul| consul.register(&web(1)));
    let name_ports = |service: &mut Value, port: u16| {
        service["Port"] = port.into();
        service["Ports"] = json!([{"Name": "admin", "Port": 9001}, {"Name": "http", "Port": 8001, "Default": true}]);
    };
    let proxy = Proxy::start(&dc1, move |call| {
        let reply = call.forward()?;
        Some(match call.path.as_str() {
            "/v1/health/service/web" => reply.edit_each(|entry| name_ports(&mut entry["Service"], 8001)),
            DUMP => reply.edit_each(|node| {
                let services = node["Services"].as_array_mut().unwrap().iter_mut();
                services.filter(|service| service["Service"] == "web").for_each(|service| name_ports(service, 0));
            }),
            _ => reply,
        })
    });
    for others in [0, 60] {
        dc1.seed(fleet(others));
        let keyway = following(&proxy.url()).start();
        wait_for_ports(&keyway, "web.service", &[8001]);
        for name in ["admin.port", "admin.port.dc1.dc", "admin.port.dc2.dc", "dc2.dc.admin.port"] {
            wait_for_ports(&keyway, &format!("web.service.{name}"), &[9001]);
        }
    }
}

#[test]
fn kinds_localities_and_check_types_are_kept() {
    let consul = Consul::start();
    let native = Instance::new("native", "10.0.0.3", 3).field("Connect", json!({"Native": true}));
    [web(1), web_proxy(), native].iter().for_each(|instance| consul.register(instance));
    consul.api.put("/v1/agent/service/register", &json!({"Name": "timed", "Check": {"TTL": "1h"}})).ok();
    let proxy = Proxy::start(&consul, |call| {
        let reply = call.forward()?;
        Some(if call.path != "/v1/health/service/web" {
            reply
        } else {
            reply.edit_each(|entry| {
                entry["Service"]["Locality"] = json!({"Region": "eu", "Zone": "zone-of-service"});
                entry["Node"]["Locality"] = json!({"Region": "eu", "Zone": "zone-of-node"});
            })
        })
    });
    let mut keyway = following(&proxy.url()).args(["--state-dir", "state"]).start();
    eventually("the agent's service", || keyway.get("/_consul/service/timed?health=any").status == 200);
    wait_for_ports(&keyway, "web.connect", &[21000]);
    wait_for_ports(&keyway, "native.connect", &[3]);
    assert_eq!(keyway.json("/_consul/service/web/0")["Zone"], "zone-of-service");
    keyway.stop();
    let saved = std::fs::read_to_string(keyway.path("state/catalog.state")).unwrap();
    for text in ["zone-of-service", "zone-of-node", "\"ttl\"", "connect-proxy", "connect-native"] {
        assert!(saved.contains(text), "{text} is not in {saved}");
    }
}

#[test]
fn newer_refusals_are_named_for_what_they_are() {
    let consul = Consul::start();
    let hides_services = Arc::new(AtomicBool::new(true));
    let hides = Arc::clone(&hides_services);
    let proxy = Proxy::start(&consul, move |call| match call.path.as_str() {
        "/v1/catalog/services" if hides.load(Ordering::Relaxed) => {
            Some(call.forward()?.edit(|names| *names = json!({})))
        }
        "/v1/kv/key%20" => Some(Relayed::new(500, "invalid key name")),
        _ => call.forward(),
    });
    let keyway = following(&proxy.url()).start_unready();
    wait_for_fault(&keyway, "failed", "node:read");
    hides_services.store(false, Ordering::Relaxed);
    keyway.wait_ready();
    let reply = keyway.get("/v1/kv/key%20");
    assert_eq!((reply.status, reply.body.contains("space")), (400, true), "{}", reply.body);
}

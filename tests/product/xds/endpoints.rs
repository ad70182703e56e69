use super::*;
use crate::feed::script::{Script, upsert, upsert_of};

/// Each locality as `priority zone/sub-zone weight: address=weight...`.
fn localities(keyway: &Keyway, name: &str, zone: &str) -> Vec<String> {
    let mut stream = client(keyway).state_of_the_world().unwrap();
    stream.send(DiscoveryRequest { node: node(zone), ..asking(ENDPOINTS, &[name]) });
    let described = assignment(&stream.receive().resources[0]).endpoints.into_iter().map(|one| {
        let endpoints = one
            .lb_endpoints
            .iter()
            .map(|each| format!("{}={}", place(each), each.load_balancing_weight.unwrap().value));
        let (locality, weight) = (one.locality.unwrap(), one.load_balancing_weight.unwrap().value);
        let endpoints = endpoints.collect::<Vec<_>>().join(" ");
        format!("{} {}/{} {weight}: {endpoints}", one.priority, locality.zone, locality.sub_zone)
    });
    described.collect()
}

#[test]
fn priorities_have_no_gaps_and_weights_hold_for_localities_too() {
    let placed = |port, zone, priority, weight| {
        let meta = json!({"zone": zone, "keyway-priority": priority});
        json!({"address": "10.0.0.1", "port": port, "meta": meta, "weights": {"passing": weight, "warning": 0}})
    };
    let mut weightless = placed(6, "a", "3", 1);
    weightless["checks"] = json!([{"id": "load", "status": "warning"}]);
    let webs = [placed(1, "a", "3", 10), placed(2, "A", "3", 10), placed(3, "a", "3", 1), placed(4, "b", "3", 1)];
    let mut remote = upsert("web", &["10.2.0.1"]);
    remote["datacenter"] = "dc2".into();
    let topology = json!({"type": "topology", "datacenter": "dc1", "datacenters": {"dc2": "mirrored"}});
    let local = upsert_of("web", webs.into_iter().chain([placed(5, "a", "9", 1), weightless]));
    let script = Script::serving([topology, local, remote]);
    let settings = "defaults = { prefer = 'zone', failover = ['dc2'] }";
    let keyway = with_xds().args(["--feed", &script.url()]).settings(settings).start();
    assert_eq!(
        localities(&keyway, WEB, "a"),
        [
            "0 a/ 20: 10.0.0.1:1=10 10.0.0.1:2=10",
            "0 a/lighter-1 1: 10.0.0.1:3=1",
            "1 a/ 1: 10.0.0.1:6=1",
            "2 b/ 1: 10.0.0.1:4=1",
            "3 a/ 1: 10.0.0.1:5=1",
            "4 / 1: 10.2.0.1:80=1",
        ]
    );
    assert_eq!(localities(&keyway, WEB, "b")[0], "0 b/ 1: 10.0.0.1:4=1");
    assert_eq!(localities(&keyway, "web.service.dc2.consul", "a"), ["0 / 1: 10.2.0.1:80=1"]);
}

#[test]
fn nothing_is_sent_that_a_client_would_reject() {
    let both = json!({"tagged_addresses": {"lan_ipv6": {"address": "fd00::2"}}});
    let services = [
        instance("web", "10.0.0.1", 80, json!({"tags": ["v1"]})),
        instance("web", "::ffff:10.0.0.1", 80, json!({})),
        instance("web", "10.0.0.2", 80, both),
        instance("web", "fd00::3", 80, json!({})),
        instance("web", "10.0.0.4", 0, json!({})),
        instance("web", "db.service.consul", 81, json!({})),
        instance("db", "10.0.0.5", 5432, json!({})),
        instance("db", "10.0.0.6", 5432, json!({"status": "critical"})),
    ];
    let keyway = with_xds().catalog(catalog(services)).settings("aliases.'old.corp' = 'v1.web.service.consul'").start();
    let first = |name| wait(client(&keyway).following(name).next());
    assert_eq!(first(WEB), ["10.0.0.1:80", "10.0.0.2:80+[fd00::2]:80", "10.0.0.5:81", "[fd00::3]:80"]);
    for name in ["v1.web.service.consul", "V1.Web.Service.Consul.", "_web._v1.service.consul", "old.corp"] {
        assert_eq!(first(name), ["10.0.0.1:80"], "{name}");
    }
    for name in ["v9.web.service.consul", "gone.service.consul", "web", "n1.node.consul"] {
        assert_eq!(first(name), [""; 0], "{name}");
    }
    keyway.wait_for_log("no name of instances");
}

#[test]
fn a_host_name_that_cannot_be_resolved_does_not_make_a_name_empty() {
    let services = [instance("web", "db.service.consul", 80, json!({}))];
    let script = Script::down();
    let keyway = with_xds().catalog(catalog(services)).args(["--feed", &script.url()]).start_unready();
    let mut stream = client(&keyway).state_of_the_world().unwrap();
    stream.send(asking(ENDPOINTS, &[WEB]));
    stream.send(asking(ROUTE, &[WEB]));
    assert_eq!(stream.receive().type_url, ROUTE);

    keyway.write_catalog(on_ports(&[("web", 81)]));
    assert_eq!(addresses(&stream.receive().resources[0]), ["10.0.0.1:81"]);
}

use super::*;
use crate::dns::{catalog, instance};
use crate::feed::following;
use crate::feed::script::{Script, upsert, upsert_of};

#[test]
fn an_instance_answers_under_its_id_whatever_its_health() {
    let member = |id: &str, node: &str, address: &str, status: &str| json!({"id": id, "node": node, "address": address, "port": 2380, "status": status});
    let members = [
        member("Etcd-1", "n1", "10.0.0.1", "critical"),
        member("0", "n2", "10.0.0.2", "passing"),
        member("v1.2", "n3", "10.0.0.3", "passing"),
        member("shared", "n4", "10.0.0.4", "passing"),
        member("shared", "n5", "10.0.0.5", "passing"),
    ];
    let script =
        Script::serving([upsert_of("etcd", members), upsert_of("query", [member("q", "n1", "10.0.0.6", "passing")])]);
    let keyway = following(&script.url()).start();
    for (name, key, addresses) in [
        ("etcd-1.etcd.instance", "instance/etcd/ETCD-1", &["10.0.0.1"][..]),
        ("0.etcd.instance.dc1", "dc1/instance/etcd/0", &["10.0.0.2"]),
        ("v1.2.etcd.instance", "instance/etcd/v1.2", &["10.0.0.3"]),
        ("shared.etcd.instance.all", "all/instance/etcd/shared", &["10.0.0.4", "10.0.0.5"]),
        ("q.query.instance.dc1.dc", "dc/dc1/instance/query/q", &["10.0.0.6"]),
    ] {
        assert_eq!(keyway.addresses(&format!("{name}.consul")), addresses, "{name}");
        assert_eq!(in_tree(&keyway, &format!("/_consul/{key}")), addresses, "{key}");
    }
    assert_eq!(keyway.ask("etcd-1.etcd.instance.consul", SRV).ports(), [2380]);
    assert_eq!(keyway.json("/_consul/instance/etcd/0")["DomainInternal"], "0.etcd.instance.dc1.consul");
    assert_eq!(keyway.json("/_consul/instance/etcd/shared/1")["Address"], "10.0.0.5");
    assert_eq!(keyway.json("/_consul/instance/etcd")["Children"], json!(["0/", "etcd-1/", "shared/", "v1.2/"]));
    assert_eq!(in_tree(&keyway, "/_consul/instance/etcd/etcd-1?health=passing"), [""; 0]);

    for parent in ["instance", "instance.dc1", "etcd.instance", "2.etcd.instance"] {
        assert!(keyway.ask(&format!("{parent}.consul"), A).is_nodata(), "{parent}");
    }
    for absent in ["nope.etcd.instance", "nope.instance", "0.nope.instance"] {
        assert!(keyway.ask(&format!("{absent}.consul"), A).is_nxdomain(), "{absent}");
    }
    assert_eq!(keyway.get("/_consul/instance/etcd/nope").status, 404);
}

#[test]
fn a_real_datacenter_called_instance_keeps_its_names() {
    let mut there = upsert("web", &["10.0.0.9"]);
    there["datacenter"] = "instance".into();
    let script = Script::serving([there, upsert_of("service", [json!({"id": "web", "address": "10.0.0.1"})])]);
    let keyway = following(&script.url()).start();
    assert_eq!(keyway.addresses("web.service.instance.consul"), ["10.0.0.9"]);
    assert_eq!(in_tree(&keyway, "/_consul/instance/service/web"), ["10.0.0.9"]);
}

#[test]
fn a_named_port_answers_for_a_service_and_for_an_instance() {
    let ports = json!([{"name": "http", "port": 80, "default": true}, {"name": "admin", "port": 81}]);
    let keyway = Keyway::serving(catalog([json!({"name": "web", "id": "w", "address": "10.0.0.1", "ports": ports})]));
    for name in ["web.service.admin.port.consul", "w.web.instance.admin.port.consul"] {
        assert_eq!(keyway.ask(name, SRV).ports(), [81], "{name}");
    }
}

#[test]
fn explain_warns_when_a_priority_takes_instances_out_of_the_plain_name() {
    let canary = instance("web", "10.0.0.2", 80, json!({"meta": {"keyway-priority": "0"}}));
    let keyway = Keyway::serving(catalog([instance("web", "10.0.0.1", 80, json!({})), canary]));
    assert_eq!(keyway.addresses("web.service.consul"), ["10.0.0.2"]);
    assert_explains(&keyway, "web", &["warning: 1 of those served", "its priority 1 is worse than 0"]);
}

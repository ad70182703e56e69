//! An agent's own keys beside the services, and the keys of the service mesh.

use std::net::TcpListener;

use super::*;

fn folder(files: &[(&str, &str)]) -> keyway::Builder {
    let builder = Keyway::builder().args(["--file", "d"]);
    files.iter().fold(builder, |builder, (name, content)| builder.file(&format!("d/{name}"), content))
}

fn service(keyway: &Keyway, name: &str) -> Value {
    keyway.json(&format!("/_consul/service/{name}/0?health=any"))["Service"].take()
}

#[test]
fn an_agents_keys_describe_this_host_across_a_folder() {
    let web = "datacenter = \"East\"\nbind_addr = \"10.0.0.4\"\nservice { name = \"web\" }";
    let keyway = folder(&[("web.hcl", web), ("db.json", r#"{"service": {"name": "db"}}"#)]).start();
    for name in [WEB, "db.service.consul", "db.service.east.consul"] {
        assert_eq!(keyway.addresses(name), ["10.0.0.4"], "{name}");
    }
    keyway.write("d/z.hcl", "advertise_addr = \"10.0.0.5\"\nnode_name = \"n1\"\nnode_meta { rack = \"r1\" }");
    eventually_eq("the advertised address", || keyway.addresses("db.service.consul"), ["10.0.0.5"]);
    assert_eq!(keyway.ask("n1.node.consul", TXT).answer_lines(), [r#"n1.node.consul. 0 IN TXT "rack=r1""#]);

    keyway.write("d/z.hcl", "");
    keyway.wait_for_log("lost all its settings");
    assert_eq!(keyway.addresses("n1.node.consul"), ["10.0.0.5"]);
}

#[test]
fn a_files_datacenter_stays_remote_when_something_else_says_what_is_local() {
    let of = |datacenter: Value, address| json!({"datacenter": datacenter, "service": web(address)}).to_string();
    let (here, east, west) =
        (of(Value::Null, "10.0.0.1"), of(json!("east"), "10.0.0.2"), of(json!("west"), "10.0.0.3"));
    for builder in [
        folder(&[("here.json", &here), ("east.json", &east)]).settings("datacenter = 'dc1'"),
        folder(&[("here.json", &here), ("east.json", &east), ("west.json", &west)]),
        folder(&[("here.json", &here)]).file("east.json", &east).args(["--file", "east.json"]),
    ] {
        let keyway = builder.start();
        assert_eq!(keyway.addresses("web.service.dc1.consul"), ["10.0.0.1"]);
        assert_eq!(keyway.addresses(WEB), ["10.0.0.1"]);
        assert_eq!(keyway.addresses("web.service.east.consul"), ["10.0.0.2"]);
    }
}

#[test]
fn what_is_not_applied_is_named() {
    let settings = "datacenter = \"east\"\ndomain = \"corp\"\nencrypt = \"hunter2\"\nports { dns = 53 }\n\
                    advertise_addr = \"10.0.0.5:80\"";
    let services = json!({
        "services": [
            {"name": "a", "node": "n1", "kind": "connect-proxy"},
            {"name": "b", "node": "n1", "kind": "mesh-gatway", "partition": "team"},
            {"name": "c", "node": "n1", "check": {"alias_node": "n9"}},
        ],
        "check": {"tcp": "localhost:1"},
    });
    let builder = folder(&[("consul.hcl", settings), ("services.json", &services.to_string())]);
    let output = builder.args(["--consul", &free_addr().to_string()]).run("check");
    for expected in [
        "line 2: not applied: `domain` (only --consul-config",
        "line 3: not applied: `encrypt`, `ports.dns`",
        "line 5: advertise_addr: ",
        "`datacenter` is \"east\" in one file",
        "add `proxy.destination_service_name`",
        "kind: not applied: write connect-proxy or one of mesh-gateway",
        "partition: not applied",
        "alias of node \"n9\", which these files do not define, so it is not run",
        "a check has no service_id, and no service is on node",
    ] {
        assert!(output.stderr.contains(expected), "{expected}: {}", output.stderr);
    }
    assert!(!output.stderr.contains("hunter2"));
    output.success();
}

#[test]
fn a_sidecar_gets_consuls_defaults() {
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = proxy.local_addr().unwrap().port();
    let settings =
        format!("advertise_addr = \"10.0.0.5\"\nports {{ sidecar_min_port = {port} sidecar_max_port = {port} }}");
    let services = |status| {
        let web = json!({"name": "web", "id": "w1", "tags": ["v1"], "meta": {"rev": "7"}, "connect": {"sidecar_service": {}}});
        let db = json!({"name": "db", "connect": {"sidecar_service": {}}});
        let backing = json!({"name": "backing", "status": status});
        json!({"services": [web, db, backing], "check": {"service_id": "w1", "alias_service": "backing"}}).to_string()
    };
    let keyway = folder(&[("consul.hcl", &settings), ("services.json", &services("passing"))]).start();
    let name = "v1.web-sidecar-proxy.service.consul";
    assert_eq!((keyway.addresses(name), keyway.ask(name, SRV).ports()), (vec!["10.0.0.5".to_owned()], vec![port]));
    let sidecar = service(&keyway, "web-sidecar-proxy");
    assert_eq!((&sidecar["ID"], &sidecar["Meta"]), (&json!("w1-sidecar-proxy"), &json!({"rev": "7"})));
    keyway.wait_for_log("is left out, as no port is free");

    keyway.write("d/services.json", services("critical"));
    eventually("the sidecar to fail with its service", || keyway.ask(name, A).is_nxdomain());
}

#[test]
fn named_ports_and_mesh_kinds_have_their_names() {
    let ports = json!([{"name": "admin", "port": 9000}, {"name": "http", "port": 80, "default": true}]);
    let keyway = Keyway::serving(json!([
        {"name": "web", "address": "10.0.0.1", "ports": ports, "connect": [{"native": true}]},
        {"name": "envoy", "address": "10.0.0.2", "kind": "connect-proxy", "proxy": {"destination_service_name": "db"}},
    ]));
    assert_eq!(keyway.ask(WEB, SRV).ports(), [80]);
    assert_eq!(keyway.ask("web.service.admin.port.consul", SRV).ports(), [9000]);
    assert_eq!(keyway.addresses("web.connect.consul"), ["10.0.0.1"]);
    assert_eq!(keyway.addresses("db.connect.consul"), ["10.0.0.2"]);
}

#[test]
fn a_check_that_matches_no_service_is_named_in_the_status() {
    let catalog = |id| json!({"service": {"name": "web"}, "check": {"service_id": id, "tcp": free_addr().to_string()}});
    let keyway = Keyway::serving(catalog("wbe"));
    assert!(source(&keyway)["Warnings"][0].as_str().unwrap().contains("service_id \"wbe\""));
    keyway.write_catalog(catalog("web"));
    eventually_eq("the warning to go", || source(&keyway)["Warnings"].take(), json!([]));
}

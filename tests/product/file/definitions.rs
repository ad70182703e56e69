//! What a catalog file may hold.

use super::*;

fn everything(name: &str, content: impl AsRef<[u8]>) -> Value {
    Keyway::builder().file(name, content).args(["--file", name]).start().json("/_consul/service?recurse")
}

#[test]
fn every_format_and_way_of_saving_gives_the_same_catalog() {
    let clean = r#"{"services": [{"name": "web", "address": "10.0.0.5", "port": 80, "tags": ["v1"], "meta": {"Rev": "1.10"}}]}"#;
    let expected = everything("a.json", clean);
    assert_eq!(expected["/_consul/service/web/v1/0"]["Service"]["Meta"], json!({"Rev": "1.10"}));

    let api = "\u{feff}{\"Name\": \"web\", \"Address\": \"10.0.0.5 \",\r\n\"Port\": \"80\", \"Tags\": [\"v1\"], \
               \"Meta\": {\"Rev\": 1.10}, \"EnableTagOverride\": false, \"Check\": {}, \"Weights\": null}";
    let keys = "name = \"web\"\naddress = \"10.0.0.5\"\nport = 80\ntags = [\"v1\"]\nmeta = { Rev = \"1.10\" }";
    for (name, content) in [
        ("api.json", api.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("list", format!("[{}]", &api[3..]).into_bytes()),
        ("a.toml", format!("[[services]]\n{keys}").into_bytes()),
        ("a.hcl", format!("service {{\n{keys}\n}}").into_bytes()),
    ] {
        assert_eq!(everything(name, content), expected, "{name}");
    }
}

#[test]
fn an_agents_own_folder_loads() {
    let definition = json!({"service": {
        "name": "web", "address": "10.0.0.5", "port": 80, "token": "hunter2", "enable_tag_override": true,
        "connect": {"sidecar_service": {"address": "127.0.0.1"}}, "weights": {"passing": 5, "warning": 1}, "brand_new": 1,
        "tagged_addresses": {"lan_ipv6": {"address": "fd00::5", "port": 80}},
        "checks": [{"args": ["/bin/false"], "interval": "1s", "status": "critical"}],
    }});
    let keyway = Keyway::builder()
        .file("consul.d/web.json", definition.to_string())
        .file("consul.d/db.hcl", "services { name = \"db\" port = 1 }\nservices { name = \"db\" port = 2 }")
        .file("consul.d/consul.hcl", "server = true\nretry_join = [\"a\"]")
        .file("consul.d/.web.json", "{")
        .file("consul.d/web.json.bak", "{")
        .args(["--file", "consul.d"])
        .start();
    assert_eq!(keyway.ask(WEB, AAAA).addresses(), ["fd00::5"]);
    assert_eq!(keyway.ask(WEB, SRV).srv()[0].1, 5);
    assert_eq!(keyway.json("/_consul/service/db/1")["Service"]["ID"], "db-2");
    for warning in ["`args` is unsupported", "brand_new: unknown key", "consul.hcl defines no service"] {
        keyway.wait_for_log(warning);
    }
    assert!(!keyway.log().contains("hunter2"));
}

#[test]
fn nodes_resolve_and_an_address_defaults_to_the_nodes() {
    let keyway = Keyway::builder()
        .settings("node = 'here'\ndatacenter = 'east'")
        .catalog(json!({"services": [
            {"name": "a", "node": "n1"},
            {"name": "b", "node": "N1", "address": "10.0.0.1"},
            {"name": "c", "node": "n1", "address": "10.0.0.2"},
            {"name": "d", "address": "203.0.113.9"},
            {"name": "e"},
            {"name": "f", "node": "n1", "address": "10.2.0.1", "datacenter": "West"},
        ]}))
        .start();
    assert_eq!(keyway.addresses("n1.node.east.consul"), ["10.0.0.1"]);
    assert_eq!(keyway.addresses("a.service.east.consul"), ["10.0.0.1"]);
    assert_eq!(keyway.addresses("n1.node.west.consul"), ["10.2.0.1"]);
    let host = &keyway.json("/_consul/node/here")["Address"];
    assert_ne!(host, "203.0.113.9");
    assert_eq!(&keyway.json("/_consul/service/e/0")["Service"]["Address"], host);
}

#[test]
fn a_bad_file_stops_the_start_with_its_line_and_remedy() {
    for (keys, expected) in [
        (r#""prot": 80"#, "did you mean `port`?"),
        (r#""port": 80000"#, "from 0 to 65535"),
        (r#""address": "10.0.0.5:80""#, "with the port under `port`"),
        (r#""address": "10.0.0.256""#, "not an IP address"),
        (r#""address": "0.0.0.0""#, "give a real address"),
        (r#""status": "down""#, "passing, warning, critical"),
        (r#""datacenter": "a.b""#, "letters, digits"),
        (r#""check": {"tcp": "localhost"}"#, "a host and a port"),
        (r#""check": {"http": "localhost:80/hunter2"}"#, "write a URL"),
        (r#""check": {"tcp": "localhost:1", "intervall": "1s"}"#, "did you mean `interval`?"),
        (r#""check": {"interval": "1s"}"#, "add `tcp` or `http`"),
        (r#""port": 80}, {"port": 81"#, "add `name`"),
        (r#""port": 80 "id": "a""#, "not valid JSON"),
    ] {
        let keyway = Keyway::builder().catalog(format!("{{\"services\": [\n{{\"name\": \"web\",\n{keys}}}]}}"));
        let error = keyway.run("serve").failure();
        assert!(error.contains("catalog.json, line 3: ") && error.contains(expected), "{keys}: {error}");
        assert!(!error.contains("hunter2"));
        assert_eq!(keyway.run("check").failure(), error);
    }
    for (content, expected) in [("", "no service is defined"), (r#"{"servces": []}"#, "did you mean `services`?")] {
        assert!(Keyway::builder().catalog(content).run("serve").failure().contains(expected));
    }
    assert!(Keyway::run(["serve", "--file", "absent.json"]).failure().contains("cannot read absent.json"));
}

#[test]
fn what_cannot_work_as_written_is_a_warning() {
    let catalog = json!({"service": {"name": "we\u{1b}b"}, "check": {"service_id": "wbe", "tcp": "localhost:1"}});
    let output = Keyway::builder().catalog(catalog).run("check");
    assert!(output.stderr.contains("is not a host name") && output.stderr.contains("service_id \"wbe\""), "{output:?}");
    output.success();
}

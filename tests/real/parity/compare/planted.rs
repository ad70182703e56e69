//! One wrong setting at a time: each must be found, as its own kind, with the setting that mends it.

use std::net::UdpSocket;

use super::{command, compare, mirror, report};
use crate::support::*;

const CONSUL: &str = r#"alt_domain = "svc.example"
    dns_config { only_passing = true, node_ttl = "7s", service_ttl { "*" = "5s" } }"#;
const RIGHT: &str = r#"alt_domains = ["svc.example"]
    dns.node_ttl = "7s"
    dns.node_meta_txt = true
    dns.negative_ttl = "0s"
    defaults.ttl = "5s"
    defaults.weight_scale = 1
    defaults.fail_open = false
    defaults.health = "passing""#;

/// Each as its kind and its questions.
pub fn groups(report: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let group = |group: &Value| {
        let asked =
            group["Questions"].as_array().unwrap().iter().map(|one| text(&one["Name"]) + " " + &text(&one["Type"]));
        format!("{}: {}", text(&group["Kind"]), Vec::from_iter(asked).join(", "))
    };
    report["Differences"].as_array().unwrap().iter().map(group).collect()
}

fn filled(consul: Consul) -> Consul {
    consul.seed([
        Instance::new("web", "10.0.0.1", 80).tags(&["v1"]).node_field("NodeMeta", json!({"rack": "r1"})),
        Instance::new("web", "10.0.0.2", 80).tags(&["v1"]).status("warning"),
        Instance::new("down", "10.0.0.3", 80).status("critical"),
    ]);
    consul
}

#[test]
fn each_wrong_setting_is_found_and_named() {
    let consul = filled(Consul::builder().hcl(CONSUL).start());
    let keyway = mirror(&consul, RIGHT);
    report(&compare(&consul, &keyway, "--json"), 0);
    assert_eq!((keyway.json("/misses"), &keyway.json("/usage/web.service.consul")["Count"]), (json!([]), &json!(0)));
    assert!(keyway.json("/usage")["Services"].as_array().unwrap().iter().all(|service| service["Count"] == 0));

    for (right, wrong, kind, question, advice) in [
        ("\"5s\"", "\"4s\"", "ttl", "v1.web.service.consul SRV", "Set ttl = \"5s\""),
        ("\"7s\"", "\"0s\"", "ttl", "node-10-0-0-1.node.consul A", "Set node_ttl = \"7s\""),
        ("[\"svc.example\"]", "[]", "domain", "web.service.svc.example A", "Add \"svc.example\" to alt_domains"),
        ("open = false", "open = true", "code", "down.service.consul A", "fail_open"),
        ("\"passing\"", "\"warning\"", "records", "_web._v1.service.consul SRV", "Set health = \"passing\""),
        ("scale = 1", "scale = 256", "records", "web.service.consul SRV", "weight_scale"),
        ("\"0s\"", "\"9s\"", "records", "consul SOA", "negative_ttl"),
        ("txt = true", "txt = false", "additional", "web.service.consul SRV", "Set node_meta_txt = true"),
    ] {
        let found = report(&compare(&consul, &mirror(&consul, &RIGHT.replace(right, wrong)), "--json --settle 0s"), 7);
        let groups = groups(&found);
        assert!(groups[0].starts_with(kind) && groups[0].contains(&format!(" {question}")), "{wrong}: {found:#}");
        for group in found["Differences"].as_array().unwrap() {
            assert!(group["Advice"].as_str().unwrap().contains(advice), "{wrong}: {found:#}");
        }
    }
}

#[test]
fn many_equal_differences_make_a_short_page() {
    let consul = filled(Consul::builder().hcl(CONSUL).start());
    consul.seed((1..=100).map(|n| Instance::new(&format!("app-{n}"), "10.0.1.1", n)));
    // Nothing names Consul's HTTP address, which keyway's status gives.
    let keyway = mirror(&consul, "defaults.health = 'passing'");
    let output = run(command(consul.dns(), &keyway).args(["--rate", "5000"]));
    println!("{}{}", output.stderr, output.stdout);
    assert_eq!(output.code, Some(7));
    assert!(output.stdout.lines().count() < 35, "{}", output.stdout);
    for line in
        ["keyway does not serve the domain svc.example", "The TTL of services is 5 s at Consul, and 0 s at keyway"]
    {
        assert_eq!(output.stdout.matches(line).count(), 1, "{}", output.stdout);
    }
}

#[test]
fn a_service_that_keyways_token_hides_is_found() {
    let consul = Consul::builder().acls().hcl(r#"acl { tokens { default = "root" } }"#).start();
    let token = consul.token(
        r#"node_prefix "" { policy = "read" } service_prefix "" { policy = "read" } service "web" { policy = "deny" }"#,
    );
    let consul = filled(consul);
    let keyway = Keyway::builder().args(["--consul", &consul.url()]).env("CONSUL_HTTP_TOKEN", &token).start();
    let as_limited =
        run(command(consul.dns(), &keyway).env("CONSUL_HTTP_TOKEN", token).args(["--consul", &consul.url()]));
    assert!(as_limited.stderr.contains("Consul limits this command's token"), "{as_limited:?}");
    let found = report(&compare(&consul, &keyway, "--json --settle 0s"), 7);
    assert_eq!(found["Differences"][0]["Summary"], "Consul gives an answer, and keyway NXDOMAIN");
    assert!(groups(&found)[0].starts_with("code: web.service.consul A,"), "{found:#}");
    assert!(found["Differences"][0]["Advice"].as_str().unwrap().contains("token"), "{found:#}");
}

#[test]
fn addresses_that_only_one_server_translates_are_found() {
    let (local, remote) = Consul::federation("");
    remote.register(&Instance::new("web", "10.0.0.1", 80).node_field("TaggedAddresses", json!({"wan": "192.0.2.1"})));
    let found = report(&compare(&local, &mirror(&local, "translate_wan_addrs = true"), "--json --settle 0s"), 7);
    assert!(
        groups(&found)[0].starts_with("records: web.service.dc2.consul A, web.service.dc2.consul SRV"),
        "{found:#}"
    );
    assert_eq!(found["Differences"][0]["Advice"], "Set translate_wan_addrs as it is in Consul.");
}

#[test]
fn a_missing_domain_is_found_by_dns_alone() {
    let consul = filled(Consul::builder().hcl(r#"domain = "corp.example" alt_domain = "svc.example""#).start());
    let keyway = mirror(&consul, "domain = 'consul'");
    let advice =
        |output: Output| Vec::from_iter(output.stdout.lines().filter(|line| line.contains('"')).map(String::from));
    let no_agent = free_addr().to_string();
    let output = run(command(consul.dns(), &keyway).env("CONSUL_HTTP_ADDR", &no_agent));
    assert!(output.stderr.contains("only Consul has are not compared"), "{output:?}");
    assert_eq!(advice(output), ["  Set domain = \"corp.example\"."]);
    assert!(run(command(consul.dns(), &keyway).args(["--consul", &no_agent])).failure().contains("Consul's HTTP API"));

    keyway.write("names", "v1.web.service.dc1.svc.example\n");
    assert_eq!(advice(compare(&consul, &keyway, "--names names")), ["  Add \"svc.example\" to alt_domains."]);
}

#[test]
fn recursors_count_but_their_records_do_not() {
    let zone = |address| json!({"services": [{"name": "db", "address": address, "port": 1}]});
    let upstream = |address| Keyway::builder().settings("domain = 'up.test'").catalog(zone(address)).start();
    let [theirs, ours] = ["192.0.2.1", "192.0.2.2"].map(upstream);
    let consul = Consul::builder().hcl(format!("recursors = [\"{}\"]", theirs.addr("dns"))).start();
    consul.register(&Instance::new("db", "10.0.0.1", 5432).field("Address", "db.service.up.test"));
    let run_with = |settings: &str| {
        let keyway = mirror(&consul, settings);
        keyway.write("names", "db\ndb.service.up.test A\n");
        compare(&consul, &keyway, "--json --names names --settle 0s")
    };
    report(&run_with(&format!("forward.upstreams = ['{}']", ours.addr("dns"))), 0);
    let found = report(&run_with("domain = 'consul'"), 7);
    assert!(groups(&found).contains(&"records: db.service.consul A".to_owned()), "{found:#}");
}

/// As when a container publishes only `8600/udp`.
#[test]
fn a_consul_that_is_reached_only_over_udp_is_compared() {
    let consul = Consul::start();
    consul.seed((1..=40).map(|n| Instance::new("web", &format!("10.0.0.{n}"), 80)));
    let (keyway, relay) = (mirror(&consul, "domain = 'consul'"), UdpSocket::bind(free_addr()).unwrap());
    let (front, back) = (Dns::new(relay.local_addr().unwrap()), consul.dns());
    relay.set_read_timeout(Some(std::time::Duration::from_millis(50))).unwrap();
    keyway.write("names", "web\n");
    let mut running = Process::spawn(command(front, &keyway).args(["--names", "names", "--json"]));
    let mut packet = [0; 512];
    running.wait_until("the comparison to end", |running| {
        while let Ok((size, client)) = relay.recv_from(&mut packet) {
            relay.send_to(&back.raw(&packet[..size]).unwrap(), client).unwrap();
        }
        !running.stdout().is_empty()
    });
    assert_eq!(report(&running.finish(), 0)["Same"], 3);
}

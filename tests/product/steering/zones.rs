use hickory_proto::rr::rdata::opt::{ClientSubnet, EdnsCode, EdnsOption};

use super::*;
use crate::dns::{catalog, instance};
use crate::feed::script::{Script, upsert_of};
use crate::feed::{WEB, feed_of, following, wait_for_addresses};

const ZONES: &str = "
    [zones]
    a = ['127.0.1.0/24', '10.0.1.0/24']
    B = ['127.0.0.0/22', '10.0.2.0/24']
    [defaults]
    prefer = 'zone'
";

fn webs(addresses: &[&str], failing: &[&str]) -> Value {
    let status = |address| if failing.contains(address) { "critical" } else { "passing" };
    catalog(addresses.iter().map(|address| instance("web", address, 80, json!({"status": status(address)}))))
}

#[test]
fn an_instances_zone_is_the_first_that_is_given_and_a_follower_finds_the_same() {
    let node = |more: Value| json!({"name": format!("n{}", more.to_string().len()), "meta": more["meta"], "locality": more["locality"]});
    let everything = json!({"meta": {"az": "node-meta"}, "locality": {"zone": "node-locality"}});
    let instances = [
        json!({"meta": {"keyway-zone": "own", "az": "meta"}, "locality": {"zone": "locality"}, "node": node(everything.clone())}),
        json!({"tags": ["keyway-zone=tag"], "locality": {"zone": "locality"}}),
        json!({"meta": {"az": "meta"}, "locality": {"zone": "locality"}, "node": node(everything.clone())}),
        json!({"meta": {"az": "meta"}, "node": node(everything)}),
        json!({"meta": {"az": "meta"}, "node": node(json!({"meta": {"az": "node-meta"}}))}),
        json!({"node": node(json!({"meta": {"az": "node-meta"}}))}),
        json!({"meta": {"zone": "not-the-key"}}),
    ];
    let placed = instances.into_iter().zip(1..).map(|(mut instance, port)| {
        (instance["address"], instance["port"]) = ("10.0.1.1".into(), port.into());
        instance
    });
    let script = Script::serving([upsert_of("web", placed)]);
    let settings = format!("zone_meta = 'az'\n{}", ZONES.replace("'zone'", "'none'"));
    let gateway = following(&script.url()).settings(&settings).start();
    for keyway in [&following(&feed_of(&gateway)).settings(&settings).start(), &gateway] {
        let mut instances = keyway.json("/_consul/service/web")["Instances"].as_array().unwrap().clone();
        instances.sort_by_key(|one| one["Port"].as_u64());
        let zones: Vec<_> = instances.iter().map(|one| one["Zone"].as_str().unwrap()).collect();
        assert_eq!(zones, ["own", "tag", "locality", "node-locality", "meta", "node-meta", "a"]);
        assert_eq!(keyway.json("/explain/web.service.consul")["Notes"], json!([]));
    }
}

#[test]
fn a_clients_zone_is_asked_or_its_network_or_its_node_or_this_hosts() {
    let instances = ["a", "b", "c", "d"]
        .into_iter()
        .zip(1..)
        .map(|(zone, last)| json!({"address": format!("10.0.9.{last}"), "port": 80, "meta": {"zone": zone}}));
    let nodes = json!({"type": "nodes", "upsert": [{"name": "app", "address": "127.0.9.1", "meta": {"zone": "C"}}]});
    let script = Script::serving([nodes, upsert_of("web", instances)]);
    let keyway = following(&script.url()).settings(ZONES).start();
    let from = |client| keyway.dns().source(client).addresses(WEB);
    assert_eq!([from("127.0.1.7"), from("127.0.2.7"), from("127.0.9.1")], [["10.0.9.1"], ["10.0.9.2"], ["10.0.9.3"]]);
    assert_eq!(in_tree(&keyway, "/_consul/service/web"), ["10.0.9.2"]);
    assert_eq!(in_tree(&keyway, "/_consul/service/web?zone=D"), ["10.0.9.4"]);
    assert_eq!(in_tree(&keyway, "/name/web.service.consul?client=127.0.9.1"), ["10.0.9.3"]);
    assert_eq!(in_tree(&keyway, "/_consul/service/web?zone=nowhere").len(), 4);
    assert_eq!(keyway.json("/v1/kv/_consul/service/web/0?raw")["Address"], "10.0.9.2");
    assert_eq!(keyway.json("/v1/kv/_consul/service/web/?keys"), json!(["_consul/service/web/0"]));
    assert_eq!(keyway.json("/v1/health/service/web?passing").as_array().unwrap().len(), 4);
    assert_explains(&keyway, "web --client 127.0.9.1", &["zone C, as is its node app", "in SRV answers only"]);
    assert_explains(&keyway, "web --zone e", &["zone e, as was asked", "spills over"]);
    assert_eq!(keyway.get("/_consul/service/web?client=app").status, 400);

    keyway.write_settings(format!("zone = 'd'\n{ZONES}"));
    keyway.signal(Signal::SIGHUP);
    eventually_eq("this host's zone", || from("127.0.9.2"), ["10.0.9.4"]);
}

#[test]
fn srv_keeps_the_other_zones_and_a_subnet_stands_in_for_the_address() {
    let services = [
        instance("web", "10.0.1.1", 1, json!({})),
        instance("web", "10.0.2.1", 2, json!({})),
        instance("web", "fd00::1", 3, json!({})),
        instance("web", "10.0.1.2", 4, json!({"meta": {"keyway-priority": "2"}})),
        instance("db", "10.0.1.1", 5, json!({"meta": {"keyway-prefer": "none"}})),
    ];
    let keyway = Keyway::builder().catalog(catalog(services)).settings(ZONES).start();
    let in_a = keyway.dns().source("127.0.1.1").edns(1232);
    let priorities: Vec<_> = in_a.ask(WEB, SRV).srv().iter().map(|srv| (srv.0, srv.2)).collect();
    assert_eq!(priorities, [(1, 1), (2, 2), (2, 3), (3, 4)]);
    assert_eq!(in_a.ask(WEB, AAAA).addresses(), ["fd00::1"]);

    let with_subnet = |name, subnet: &str| {
        let mut query = in_a.query(name, A);
        query.edns.as_mut().unwrap().options_mut().insert(EdnsOption::Subnet(subnet.parse::<ClientSubnet>().unwrap()));
        let reply = in_a.send(&query);
        let Some(EdnsOption::Subnet(echoed)) = reply.edns.as_ref().unwrap().option(EdnsCode::Subnet) else { panic!() };
        (reply.addresses().join(" "), echoed.scope_prefix())
    };
    assert_eq!(with_subnet(WEB, "10.0.2.0/24"), ("10.0.2.1".into(), 24));
    assert_eq!(with_subnet(WEB, "0.0.0.0/0"), ("10.0.1.1".into(), 0));
    assert_eq!(with_subnet("db.service.consul", "10.0.2.0/24"), ("10.0.1.1".into(), 0));
    assert_eq!(with_subnet(WEB, "10.0.0.0/16").1, 16);
}

#[test]
fn a_share_counts_those_registered_and_a_watcher_follows_the_spill_and_a_reload() {
    let all = ["10.0.1.1", "10.0.2.1", "10.0.2.2", "10.0.2.3"];
    let settings = format!("{ZONES}min_healthy = '50%'");
    let keyway = Keyway::builder().catalog(webs(&all, &[])).settings(&settings).start();
    let mut lines = watch(&keyway, "/_consul/service/web");
    assert_eq!(lines.next().unwrap(), all[1..]);
    keyway.write_catalog(webs(&all, &all[3..]));
    assert_eq!(lines.next().unwrap(), all[1..3]);
    keyway.write_catalog(webs(&all, &all[2..]));
    assert_eq!(lines.next().unwrap(), all[..2]);

    keyway.write_settings(settings.replace("127.0.1.0/24", "127.0.0.0/24"));
    keyway.signal(Signal::SIGHUP);
    assert_eq!(lines.next().unwrap(), all[..1]);
}

#[test]
fn more_zones_than_are_kept_with_a_service_still_get_their_own() {
    let services = (1..=20).map(|n| {
        instance("web", &format!("10.0.9.{n}"), 80, json!({"tags": ["x", "y"], "meta": {"zone": format!("z{n}")}}))
    });
    let keyway = Keyway::builder().catalog(catalog(services)).settings(ZONES).start();
    for (n, key) in (1..=20).flat_map(|n| [(n, "web"), (n, "web/x/y")]) {
        assert_eq!(in_tree(&keyway, &format!("/_consul/service/{key}?zone=z{n}")), [format!("10.0.9.{n}")]);
    }
}

#[test]
fn below_min_healthy_the_failover_datacenters_are_added_in_order() {
    let service = |datacenter: &str, statuses: &[&str]| {
        let instance = |(last, status)| json!({"address": format!("10.{}.0.{last}", &datacenter[2..]), "port": 80, "status": status});
        let mut line = upsert_of("web", (1..).zip(statuses).map(instance));
        line["datacenter"] = datacenter.into();
        line
    };
    let script = Script::serving(["dc1", "dc2", "dc3", "dc4"].map(|name| service(name, &["passing"])));
    let keyway = following(&script.url())
        .settings("[defaults]\nmin_healthy = 3.0\nfailover = ['dc1', 'dc3', 'dc2', 'dc4']")
        .start();
    assert_eq!(keyway.addresses(WEB), ["10.1.0.1", "10.2.0.1", "10.3.0.1"]);
    assert_eq!(in_tree(&keyway, "/_consul/service/web"), keyway.addresses(WEB));
    assert_eq!(keyway.addresses("web.service.dc1.consul"), ["10.1.0.1"]);
    assert_explains(&keyway, "web", &["below min_healthy", "1 from dc1, 1 from dc3, 1 from dc2"]);

    script.send(service("dc1", &["passing", "passing", "critical"]));
    wait_for_addresses(&keyway, WEB, &["10.1.0.1", "10.1.0.2", "10.3.0.1"]);
    script.send(service("dc1", &["passing"; 3]));
    wait_for_addresses(&keyway, WEB, &["10.1.0.1", "10.1.0.2", "10.1.0.3"]);
}

#[test]
fn settings_that_cannot_work_are_refused_with_their_line() {
    for (settings, expected) in [
        ("[zones]\na = ['10.0.0.0/8']\nb = ['10.1.2.3/8']", "line 3: zones.b: 10.0.0.0/8 is also in zone \"a\""),
        ("[zones]\na = ['ten']", "line 2: zones.a: \"ten\" is not a network"),
        ("[defaults]\nmin_healthy = 0", "line 2: defaults.min_healthy: write a number from 1 up"),
        ("[defaults]\nmin_healthy = '101%'", "line 2: defaults.min_healthy"),
        ("[services.web]\nprobe_interval = '1ms'", "line 2: services.web.probe_interval: it is too short"),
        ("zone = ' '", "line 1: zone: it is empty"),
    ] {
        let error = Keyway::builder().settings(settings).run("check").failure();
        assert!(error.contains(expected), "{error}");
    }
}

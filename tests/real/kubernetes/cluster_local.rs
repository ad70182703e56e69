//! `cluster.local`, compared with CoreDNS on the same objects.

use std::net::IpAddr;
use std::time::Duration;

use hickory_proto::rr::Name;

use super::server::{ADMIN, Cluster, PORT, endpoint, headless, service, slice};
use crate::support::*;

/// Under `svc.cluster.local`, each asked for every one of `TYPES`.
const NAMES: [&str; 34] = [
    "default",
    "data",
    "nowhere",
    "missing.default",
    "kubernetes.default",
    "_https._tcp.kubernetes.default",
    "web.default",
    "WEB.Default",
    "web.data",
    "_http._tcp.web.default",
    "_dns._udp.web.default",
    "_dns._tcp.web.default",
    "_typo._tcp.web.default",
    "unnamed.default",
    "db.data",
    "_http._tcp.db.data",
    "db-0.db.data",
    "db-1.db.data",
    "db-9.db.data",
    "192-0-2-13.db.data",
    "192-0-2-14.db.data",
    "2001-db8--13.db.data",
    "down.default",
    "_http._tcp.down.default",
    "empty.default",
    "portless.default",
    "192-0-2-31.portless.default",
    "a.b.c.web.default",
    "queue.default",
    "queue-0.queue.default",
    "queue-1.queue.default",
    "192-0-2-43.queue.default",
    "_http._tcp.queue.default",
    "_http._tcp.pair.default",
];
/// Not TXT, for which CoreDNS says that even a missing name exists.
const TYPES: [RecordType; 4] = [A, AAAA, SRV, RecordType::MX];
/// Under `pod.cluster.local`. Not asked for SRV, for which CoreDNS makes up a record with port 0.
const POD_NAMES: [&str; 4] = ["default", "192-0-2-1.default", "2001-db8--1.data", "192-0-2.default"];
const ADDRESSES: [&str; 6] = ["192.0.2.45", "10.96.0.20", "fd00:96::20", "192.0.2.11", "192.0.2.13", "2001:db8::11"];

pub fn answers_equal_coredns(cluster: &Cluster, keyway: &Keyway) {
    cluster.add_namespace("data");
    objects().iter().for_each(|object| cluster.apply(object));
    let (_coredns, coredns) = start_coredns(cluster, keyway);
    for dns in [coredns, keyway.dns()] {
        for name in ["alias.default.svc.cluster.local", "twin.default.svc.cluster.local"] {
            eventually("the last objects", || dns.try_ask(name, A).is_ok_and(|reply| !reply.answers.is_empty()));
        }
    }

    let names = NAMES.iter().map(|name| format!("{name}.svc.cluster.local"));
    let mut questions: Vec<_> = names.flat_map(|name| TYPES.map(|kind| (name.clone(), kind))).collect();
    questions
        .extend(POD_NAMES.iter().flat_map(|name| [A, AAAA].map(|kind| (format!("{name}.pod.cluster.local"), kind))));
    questions.extend(ADDRESSES.map(|ip| (Name::from(ip.parse::<IpAddr>().unwrap()).to_ascii(), PTR)));
    questions.extend([
        ("svc.cluster.local".to_owned(), A),
        ("typo.cluster.local".to_owned(), A),
        ("dns-version.cluster.local".to_owned(), TXT),
        ("alias.default.svc.cluster.local".to_owned(), A),
        ("alias.default.svc.cluster.local".to_owned(), AAAA),
        ("alias.default.svc.cluster.local".to_owned(), CNAME),
        ("outside.default.svc.cluster.local".to_owned(), CNAME),
    ]);
    let mut differences = Vec::new();
    for (name, kind) in questions {
        let [theirs, ours] = [coredns, keyway.dns()].map(|dns| essence(&dns.edns(4096).ask(&name, kind)));
        if theirs != ours {
            differences.push(format!("{name} {kind}\n  CoreDNS {theirs}\n  keyway  {ours}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));

    // Here CoreDNS leaves the CNAME out, though one holds for every type.
    let aliased = keyway.ask("alias.default.svc.cluster.local", SRV);
    assert_eq!((aliased.answers[0].record_type(), aliased.ports()), (CNAME, vec![53, 80]));
}

pub fn pod_names_need_their_setting(cluster: &Cluster) {
    assert!(cluster.keyway(ADMIN).start().ask("192-0-2-1.default.pod.cluster.local", A).is_nxdomain());
}

pub fn a_ttl_of_zero_is_kept(cluster: &Cluster, keyway: &Keyway) {
    const NAME: &str = "brief.default.svc.cluster.local";
    let ttl = |keyway: &Keyway| keyway.ask(NAME, A).answers.first().map(|record| record.ttl);
    let mut brief = service("brief", json!({"ports": [{"port": 80}]}));
    cluster.apply(&brief);
    eventually_eq("the usual TTL", || ttl(keyway), Some(5));
    assert_eq!(ttl(&cluster.keyway(ADMIN).settings("[defaults]\nttl = '0s'").start()), Some(0));

    // The Service has no endpoints, so only its own meta can carry this.
    brief["metadata"]["annotations"] = json!({"keyway-ttl": "0s"});
    cluster.apply(&brief);
    eventually_eq("the annotated TTL", || ttl(keyway), Some(0));
}

/// All but the SOA's own data, and letter case.
fn essence(reply: &Reply) -> String {
    let has_soa = reply.is_nodata() || reply.is_nxdomain();
    format!("{:?} soa={has_soa} {:?} {:?}", reply.code(), reply.answer_lines(), reply.additional_lines()).to_lowercase()
}

fn start_coredns(cluster: &Cluster, keyway: &Keyway) -> (Process, Dns) {
    let (address, kubeconfig) = (free_addr(), cluster.kubeconfig(ADMIN, PORT));
    let zones = "cluster.local in-addr.arpa ip6.arpa";
    let plugin = format!("kubernetes {zones} {{\npods insecure\nkubeconfig {} test\n}}", kubeconfig.display());
    keyway.write("Corefile", format!(".:{} {{\nbind 127.0.0.1\n{plugin}\n}}\n", address.port()));
    let process = Process::spawn(program("coredns").arg("-conf").arg(keyway.path("Corefile")));
    (process, Dns::new(address).timeout(Duration::from_secs(5)))
}

fn objects() -> Vec<Value> {
    let named = |address: &str, hostname: &str, ready: bool| {
        let mut endpoint = endpoint(address, ready);
        endpoint["hostname"] = hostname.into();
        endpoint
    };
    let ports = json!([{"name": "http", "port": 80}, {"name": "dns", "port": 53, "protocol": "UDP"}]);
    let ips = ["10.96.0.20", "fd00:96::20"];
    let mut portless = slice("portless", "a", [endpoint("192.0.2.31", true)]);
    portless["ports"].take();
    let mut other_number = slice("pair", "b", [endpoint("192.0.2.45", true)]);
    other_number["ports"][0]["port"] = 8081.into();
    vec![
        service(
            "web",
            json!({"ipFamilyPolicy": "RequireDualStack", "clusterIP": ips[0], "clusterIPs": ips, "ports": ports}),
        ),
        slice("web", "a", [endpoint("192.0.2.1", false)]),
        service("unnamed", json!({"clusterIP": "10.96.0.21", "ports": [{"port": 80}]})),
        headless("db.data"),
        slice("db.data", "a", [named("192.0.2.11", "db-0", true), named("192.0.2.12", "db-1", false)]),
        slice("db.data", "b", [json!({"addresses": ["192.0.2.13", "192.0.2.14"]})]),
        slice("db.data", "c", [named("2001:db8::11", "db-0", true), endpoint("2001:db8::13", true)]),
        headless("down"),
        slice("down", "a", [endpoint("192.0.2.21", false)]),
        headless("empty"),
        service("portless", json!({"clusterIP": "None"})),
        portless,
        service("queue", json!({"clusterIP": "10.96.0.22", "ports": [{"name": "http", "port": 80}]})),
        slice(
            "queue",
            "a",
            [named("192.0.2.41", "queue-0", true), named("192.0.2.42", "queue-1", false), endpoint("192.0.2.43", true)],
        ),
        // One address with two numbers for a port, and in two Services.
        headless("pair"),
        slice("pair", "a", [endpoint("192.0.2.45", true)]),
        other_number,
        headless("twin"),
        slice("twin", "a", [endpoint("192.0.2.45", true)]),
        service("outside", json!({"type": "ExternalName", "externalName": "www.example.com."})),
        service("alias", json!({"type": "ExternalName", "externalName": "web.default.svc.cluster.local"})),
    ]
}

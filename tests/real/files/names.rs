//! One agent's folder gives the same names and records in Consul and in keyway.

use std::net::TcpListener;

use super::*;

const SERVICES: [&str; 18] = [
    "api",
    "api-sidecar-proxy",
    "batch_jobs",
    "billing",
    "billing-sidecar-proxy",
    "cache",
    "db",
    "edge",
    "ledger",
    "legacy",
    "legacy-proxy",
    "mail",
    "reports",
    "search",
    "search-envoy",
    "search-sidecar-proxy",
    "web",
    "web-sidecar-proxy",
];
const TAGS: [&str; 7] = ["", "v1.", "v2.", "primary.", "replica.", "own.", "envoy."];

/// For other types keyway differs from Consul on purpose, whatever its source is.
fn questions() -> Vec<(String, RecordType)> {
    let mut questions = Vec::new();
    for service in SERVICES {
        let tagged = TAGS.map(|tag| format!("{tag}{service}.service.consul"));
        let others = [format!("{service}.service.east.consul"), format!("{service}.connect.consul")];
        for name in tagged.into_iter().chain(others) {
            questions.extend([A, AAAA, SRV].map(|kind| (name.clone(), kind)));
        }
        questions.push((format!("_{service}._tcp.consul"), SRV));
    }
    for node in ["app-1.node.consul", "app-1.node.east.consul", "other.node.consul"] {
        questions.extend([A, TXT].map(|kind| (node.to_owned(), kind)));
    }
    questions
}

/// Whether the name exists, and its records without the meta that every agent adds to its node.
fn records(dns: &Dns, name: &str, kind: RecordType) -> (bool, Vec<String>) {
    let reply = dns.ask(name, kind);
    let mut lines = [reply.answer_lines(), reply.additional_lines()].concat();
    lines.retain(|line| !line.contains("consul-network-segment"));
    lines.iter_mut().for_each(|line| line.make_ascii_lowercase());
    (reply.code() == NoError, lines)
}

#[test]
fn an_agents_folder_gives_the_same_names_and_records() {
    in_namespace(|| {
        ip("address add 10.0.0.5/24 dev lo");
        // The service `api`, and the sidecars of `api`, `web` and `billing`.
        let listeners = [9000, 22000, 22002, 22005].map(|port| TcpListener::bind(("0.0.0.0", port)).unwrap());
        // Nothing accepts the checks' connections, which would fill the usual queue in ten seconds.
        listeners.iter().for_each(|listener| socket2::SockRef::from(listener).listen(4096).unwrap());
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/real/files/consul.d");
        let consul = Agent::start(&folder);
        let keyway = Keyway::builder().arg("--file").arg(&folder).start();
        // Consul puts off a sidecar's first check for up to ten seconds.
        for (name, port) in
            [("api.connect.consul", 22000), ("web.connect.consul", 22002), ("search.connect.consul", 22001)]
        {
            eventually_eq(name, || consul.dns.ask(name, SRV).ports(), [port]);
        }

        let listed = |catalog: Value| {
            let names = catalog.as_object().unwrap().keys().filter(|name| *name != "consul");
            names.map(|name| name.to_lowercase()).collect::<std::collections::BTreeSet<_>>()
        };
        assert_eq!(listed(keyway.json("/v1/catalog/services")), listed(consul.api.json("/v1/catalog/services")));

        let (mut differences, mut answered) = (Vec::new(), 0);
        for (name, kind) in questions() {
            let (theirs, ours) = (records(&consul.dns, &name, kind), records(&keyway.dns(), &name, kind));
            answered += usize::from(!theirs.1.is_empty());
            if theirs != ours {
                differences.push(format!("{name} {kind}\n  consul: {theirs:?}\n  keyway: {ours:?}"));
            }
        }
        assert!(differences.is_empty(), "{}", differences.join("\n"));
        assert!(answered > 70, "only {answered} questions had records");
    });
}

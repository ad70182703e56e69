//! The same requests to Consul's HTTP API and to keyway. The replies and the wake-ups must be equal,
//! except where a row of the manual's table says otherwise.

mod differences;
mod filters;
mod wake_ups;

use std::collections::BTreeSet;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use self::differences::{DIFFERENCES, Used, essence};
use super::catalog::{Catalog, LOCAL, REMOTE, Registrar, TAGS, prepared_queries};
use super::{federation, seed};
use crate::support::wait::within;
use crate::support::*;

const FILTERS_A_ROUTE: usize = 150;
const MOST_MISMATCHES: usize = 8;
/// A name that is fetched on demand may be refused at first, and a listing that was slow to read is kept longer.
const SETTLING: Duration = Duration::from_secs(30);

/// keyway mirrors the local datacenter, and fetches the other on demand.
struct Pair {
    catalog: Catalog,
    local: Consul,
    remote: Consul,
    /// keyway reads from it, since it does not translate addresses as the server does.
    _agent: Consul,
    keyway: Keyway,
}

impl Pair {
    fn start() -> Self {
        let catalog = Catalog::generate(seed(), Registrar::Api);
        let (local, remote) =
            federation(&catalog, "translate_wan_addrs = true limits { http_max_conns_per_client = 2000 }");
        register_what_only_agents_have(&local);
        let agent = Consul::builder().client_of(&local).start();
        agent.wait_for_datacenter(REMOTE);
        let keyway = Keyway::builder().settings("translate_wan_addrs = true").args(["--consul", &agent.url()]).start();
        Self { catalog, local, remote, _agent: agent, keyway }
    }

    /// Without a filter.
    fn paths(&self) -> Vec<String> {
        let mut paths = vec!["/v1/catalog/datacenters".to_owned(), "/v1/catalog/nodes?dc=nowhere".to_owned()];
        paths.extend(ODD_PATHS.map(str::to_owned));
        for datacenter in [LOCAL, REMOTE] {
            let mut add = |path: String| {
                paths.push(format!("/v1/{path}{}dc={datacenter}", if path.contains('?') { '&' } else { '?' }))
            };
            let entries = self.catalog.entries.iter().filter(|entry| entry.node.datacenter == datacenter);
            let services: BTreeSet<_> =
                entries.map(|entry| entry.service.as_str()).chain(["consul", "shop", "absent"]).collect();
            for (position, service) in services.into_iter().enumerate() {
                let [one, two] = [0, 1].map(|step| TAGS[(position + step) % TAGS.len()].to_lowercase());
                for query in
                    ["", "?passing", "?node-meta=rack:r1", &format!("?tag={one}"), &format!("?tag={one}&tag={two}")]
                {
                    ["health/service", "health/checks", "catalog/service"]
                        .iter()
                        .for_each(|route| add(format!("{route}/{service}{query}")));
                }
            }
            for service in ["web", "db", "shop", "native", "absent"] {
                ["health/connect", "catalog/connect"].iter().for_each(|route| add(format!("{route}/{service}")));
            }
            let nodes = self.catalog.nodes.iter().filter(|node| node.datacenter == datacenter);
            for name in nodes.clone().map(|node| node.name.as_str()).chain(["HOST-2", "client", "server-dc1", "absent"])
            {
                ["health/node", "catalog/node", "catalog/node-services"]
                    .iter()
                    .for_each(|route| add(format!("{route}/{name}")));
            }
            nodes.take(3).for_each(|node| add(format!("catalog/node/{}", &node.id[..8])));
            for list in [
                "catalog/services",
                "catalog/nodes",
                "health/state/any",
                "health/state/passing",
                "health/state/warning",
                "health/state/critical",
            ] {
                ["", "?node-meta=rack:r1", "?node-meta=empty", "?near=host-2", "?stale"]
                    .iter()
                    .for_each(|query| add(format!("{list}{query}")));
            }
            let queries = prepared_queries().map(|(name, _)| name);
            queries.iter().chain(&["any-db", "absent"]).for_each(|name| add(format!("query/{name}/execute")));
        }
        paths
    }

    fn filtered_paths(&self) -> Vec<String> {
        let (mut paths, mut rng) = (Vec::new(), fastrand::Rng::with_seed(seed()));
        for route in [
            "health/service/web?",
            "health/service/api?passing&dc=dc2&",
            "health/connect/shop?",
            "health/checks/large?",
            "health/node/plain-1?",
            "health/state/any?",
            "catalog/nodes?dc=dc2&",
            "catalog/service/mixed?",
            "catalog/connect/shop?",
            "catalog/node/server-dc1?",
            "catalog/node-services/plain-1?",
        ] {
            let reply = self.local.api.json(&format!("/v1/{route}"));
            let entries = match reply.get("Services").unwrap_or(&reply) {
                Value::Object(by_id) => by_id.values().cloned().collect(),
                list => list.as_array().unwrap().clone(),
            };
            for _ in 0..FILTERS_A_ROUTE {
                paths.push(format!("/v1/{route}filter={}", encoded(&filters::generate(&mut rng, &entries))));
            }
        }
        for filter in
            ["ServicePort != 0", "primary in ServiceTags and NodeMeta is not empty", "ServiceKind == `connect-proxy`"]
        {
            paths.push(format!("/v1/catalog/services?filter={}", encoded(filter)));
        }
        paths
    }

    /// `None` once the two agree.
    fn mismatch(&self, path: &str, used: &mut Used) -> Option<String> {
        let mut last = String::new();
        let agreed = within(SETTLING, || {
            let (theirs, ours) = (self.local.api.get(path), self.keyway.get(path));
            differences::explain(path, &self.local, &theirs, &ours).map_err(|mismatch| last = mismatch).ok()
        });
        let Some(rows) = agreed else { return Some(format!("{path}\n{last}")) };
        used.extend(rows);
        None
    }
}

const ODD_PATHS: [&str; 15] = [
    "/v1/health/service/",
    "/v1/health/state/",
    "/v1/catalog/node/",
    "/v1/health/service/web?passing=maybe",
    "/v1/health/service/web?passing=false",
    "/v1/health/service/web?stale&consistent",
    "/v1/catalog/nodes?index=x",
    "/v1/catalog/nodes?wait=5",
    "/v1/health/state/poorly",
    "/v1/health/ingress/web",
    "/v1/health/state/any?filter=Notes==x",
    "/v1/status/leader",
    "/v1/status/peers",
    "/v1/status/leader?dc=nowhere",
    "/v1/agent/services",
];

fn encoded(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

/// Check types, notes, and a proxy's wiring.
fn register_what_only_agents_have(consul: &Consul) {
    let check = json!({"TTL": "1h", "Notes": "a note", "Status": "passing"});
    let proxy =
        json!({"Config": {"protocol": "http"}, "Upstreams": [{"DestinationName": "db", "LocalBindPort": 9191}]});
    let sidecar = json!({"Checks": [{"TTL": "1h"}], "Proxy": proxy});
    for service in [
        json!({"Name": "shop", "Port": 81, "Tags": ["a"], "Meta": {"env": "prod", "team-name": "a b"}, "Check": check,
            "EnableTagOverride": true, "Connect": {"SidecarService": sidecar}}),
        json!({"Name": "shop", "ID": "shop-native", "Port": 83, "Connect": {"Native": true}}),
        json!({"Name": "native", "Port": 82, "Connect": {"Native": true}}),
        json!({"Name": "edge", "Port": 84, "Kind": "mesh-gateway"}),
    ] {
        consul.api.put("/v1/agent/service/register", &service).ok();
    }
    eventually("the agent's services", || consul.api.json("/v1/catalog/services").get("edge").is_some());
}

/// Filters that were all refused, or that all kept everything or nothing, would prove little.
fn assert_telling<'a>(keyway: &Keyway, paths: impl ExactSizeIterator<Item = &'a String>) {
    let (total, mut refused, mut selective) = (paths.len(), 0, 0);
    for path in paths {
        let (narrowed, whole) = (keyway.get(path), keyway.get(path.split("filter=").next().unwrap()));
        refused += usize::from(narrowed.status == 400);
        selective +=
            usize::from(narrowed.status == 200 && narrowed.body != "[]\n" && narrowed.body.len() < whole.body.len());
    }
    assert!(
        refused > total / 10 && selective > total / 5,
        "of {total}, {refused} were refused and {selective} kept a part"
    );
}

#[test]
fn any_request_gives_consuls_reply_and_any_change_its_wake_ups() {
    let pair = Pair::start();
    let (plain, filtered, mut used) = (pair.paths(), pair.filtered_paths(), Used::new());
    let mismatches = plain.iter().chain(&filtered).filter_map(|path| pair.mismatch(path, &mut used));
    let mismatches: Vec<_> = mismatches.take(MOST_MISMATCHES).collect();
    assert!(mismatches.is_empty(), "unlisted differences:\n\n{}", mismatches.join("\n\n"));

    println!("{} requests and {} filters agree", plain.len(), filtered.len());
    assert_telling(&pair.keyway, filtered.iter().step_by(5));

    let follower = Keyway::builder().args(["--feed", &pair.keyway.url()]).start();
    for path in ["/v1/catalog/node/server-dc1", "/v1/health/connect/shop", "/v1/health/state/any"] {
        let [ours, of_follower] = [&pair.keyway, &follower].map(|keyway| essence(keyway.json(path)));
        assert_eq!(of_follower, ours, "{path}");
    }
    drop(follower);

    wake_ups::compare(&pair, &mut used);
    assert_eq!(used, Used::from(DIFFERENCES), "each row of the table must be needed");
}

#[test]
fn the_manual_lists_exactly_the_differences() {
    let section =
        include_str!("../../../../docs/consul-api.md").split_once("\n## Differences from Consul\n").unwrap().1;
    let rows =
        section.lines().skip_while(|line| !line.starts_with('|')).take_while(|line| line.starts_with('|')).skip(2);
    let listed: Vec<_> = rows.map(|row| row.split('|').nth(1).unwrap().trim_matches([' ', '`'])).collect();
    assert_eq!(listed, DIFFERENCES);
}

//! Consul's health, catalog and status routes, as far as they need no Consul.

use super::*;

const ROUTES: [(&str, &str); 16] = [
    ("/v1/health/service/{service}", "web"),
    ("/v1/health/connect/{service}", "web"),
    ("/v1/health/ingress/{service}", "web"),
    ("/v1/health/checks/{service}", "web"),
    ("/v1/health/node/{node}", "n1"),
    ("/v1/health/state/{state}", "critical"),
    ("/v1/catalog/services", ""),
    ("/v1/catalog/nodes", ""),
    ("/v1/catalog/datacenters", ""),
    ("/v1/catalog/service/{service}", "web"),
    ("/v1/catalog/connect/{service}", "web"),
    ("/v1/catalog/node/{node}", "n1"),
    ("/v1/catalog/node-services/{node}", "n1"),
    ("/v1/query/{name}/execute", "web"),
    ("/v1/status/leader", ""),
    ("/v1/status/peers", ""),
];

fn filled((template, name): (&str, &str)) -> String {
    template
        .split('/')
        .map(|segment| if segment.starts_with('{') { name } else { segment })
        .collect::<Vec<_>>()
        .join("/")
}

#[test]
fn writes_are_refused() {
    let keyway = demo();
    for path in [
        "/v1/kv/_consul/service/web/0",
        "/v1/kv/app/setting",
        "/v1/kv/",
        "/v1/agent/service/register",
        "/_consul/service/web",
    ] {
        for response in [keyway.http().put(path, &json!("x")), keyway.http().delete(path)] {
            assert_eq!((response.status, response.header("Allow")), (405, Some("GET,HEAD")), "{path}");
            assert!(response.body.contains("read-only") && response.body.contains("send writes to"), "{path}");
        }
    }
}

#[test]
fn health_and_catalog_routes_ignore_the_policy() {
    let keyway = demo_with("node = 'n1'\n[defaults]\nhealth = 'passing'\nprefer = 'node'");
    let ids = |query: &str| each(&keyway.json(&format!("/v1/health/service/{query}")), "/Service/ID").join(" ");
    assert_eq!(ids("web"), "web-1 web-2 web-3 web-4");
    assert_eq!(ids("WEB?passing=1&tag=v1"), "web-1");
    assert_eq!(ids("db?dc=dc2"), "db-1");
    assert_eq!(ids("nope"), "");
    assert_eq!(keyway.get("/v1/health/service/web?dc=nope").status, 500);
    assert_eq!(ids("web?filter=v2+in+Service.Tags&near=n4"), "web-4 web-2");
    assert_eq!(
        keyway.json("/v1/catalog/services"),
        json!({"cache": [], "db": ["primary", "replica"], "mail": [], "web": ["v1", "v2"]})
    );
    assert_eq!(keyway.json("/v1/catalog/datacenters"), json!(["dc1", "dc2"]));
}

#[test]
fn every_route_is_described_and_any_other_is_not_implemented() {
    let keyway = demo();
    let api = keyway.json("/openapi.json");
    for route in ROUTES {
        assert!(api["paths"][route.0]["get"]["responses"]["200"].is_object(), "{}", route.0);
        assert_eq!(keyway.get(&filled(route)).status, if route.0.contains("query") { 404 } else { 200 }, "{}", route.0);
    }
    for path in ["/v1/agent/services", "/v1/query", "/v1/session/list", "/v1/query/web/execute?connect=true"] {
        assert_eq!(keyway.get(path).status, 501, "{path}");
    }
}

#[test]
fn no_route_is_empty_while_a_source_has_no_data() {
    let keyway = Keyway::builder().args(["--consul", &free_addr().to_string()]).start_unready();
    for route in ROUTES {
        assert_eq!(keyway.get(&filled(route)).status, 503, "{}", route.0);
    }

    // The missing source may hold the very instances that a caller narrows the list down to.
    let builder = Keyway::builder().settings("datacenter = 'dc1'").catalog(catalog(&[instance("web", 1, &[])]));
    let keyway = builder.args(["--consul", &free_addr().to_string()]).start_unready();
    eventually("the file", || keyway.http().is_ok("/v1/health/service/web?filter=Service.Port==80"));
    for query in
        ["health/service/web?filter=Service.Port==81", "catalog/service/web?node-meta=a:b", "health/checks/web"]
    {
        assert_eq!(keyway.get(&format!("/v1/{query}")).status, 503, "{query}");
    }
}

#[test]
fn consul_policy_makes_passing_give_what_dns_serves() {
    let remote = with(instance("db", 5, &[]), "datacenter", "dc2");
    let instances = [
        with(instance("web", 1, &[]), "status", "warning"),
        instance("web", 2, &[]),
        failing(instance("api", 3, &[])),
        failing(instance("db", 4, &[])),
        remote,
    ];
    let policy = "node = 'n1'\n[services]\nweb.prefer = 'node'\napi.fail_open = true\ndb.failover = ['dc2']";
    let keyway = Keyway::builder().settings(policy).catalog(catalog(&instances)).start();
    let addresses =
        |query: &str| each(&keyway.json(&format!("/v1/health/service/{query}")), "/Service/Address").join(" ");
    let passing = || ["web", "api", "db"].map(|name| addresses(&format!("{name}?passing")));
    assert_eq!(passing(), ["10.0.0.2", "", ""]);

    keyway.write_settings(format!("{policy}\n[http]\nconsul_policy = true"));
    keyway.signal(Signal::SIGHUP);
    eventually_eq("the policy", passing, ["10.0.0.1", "10.0.0.3", "10.0.0.5"]);
    assert_eq!(
        passing(),
        ["web", "api", "db"].map(|name| keyway.addresses(&format!("{name}.service.consul")).join(" "))
    );
    assert_eq!([addresses("web"), addresses("db")], ["10.0.0.1 10.0.0.2", "10.0.0.4"]);
}

#[test]
fn an_index_that_is_printed_to_14_digits_blocks_and_wakes() {
    const PATH: &str = "/v1/health/state/any";
    let keyway = Keyway::serving(catalog(&[instance("web", 1, &[])]));
    for (host, plus) in [(2, "%2B"), (3, "+")] {
        let seen = index(&keyway.get(PATH));
        let printed = format!("{:.13e}", seen as f64).replace('e', &format!("e{plus}"));
        let http = keyway.http();
        let request = thread::spawn(move || http.get(&format!("{PATH}?index={printed}&wait=50s")));
        eventually("the request to wait", || watchers(&keyway) == 1.0);
        keyway.write_catalog(catalog(&[instance("web", host, &[])]));
        assert!(index(&request.join().unwrap().ok()) > seen);
        eventually("the request to end", || watchers(&keyway) == 0.0);
    }
}

/// Fabio routes to an instance only if this list has a passing check with its tags.
#[test]
fn an_instance_without_checks_is_in_the_list_of_states() {
    let keyway = Keyway::serving(catalog(&[instance("web", 1, &["urlprefix-/"]), failing(instance("web", 2, &[]))]));
    let passing = keyway.json("/v1/health/state/passing");
    assert_eq!((each(&passing, "/ServiceID"), each(&passing, "/ServiceTags/0")), (vec!["web-1"], vec!["urlprefix-/"]));
    assert_eq!(each(&keyway.json("/v1/health/state/critical"), "/ServiceID"), ["web-2"]);
}

#[test]
fn entries_have_the_fields_of_newer_consuls() {
    let ports = json!([{"name": "admin", "port": 81}, {"name": "http", "port": 80, "default": true}]);
    let rich = with(with(instance("web", 1, &[]), "ports", ports), "locality", json!({"region": "r", "zone": "z"}));
    let keyway = Keyway::serving(catalog(&[rich]));
    let ports = json!([{"Name": "admin", "Port": 81, "Default": false}, {"Name": "http", "Port": 80, "Default": true}]);
    let (nested, flat) =
        (&keyway.json("/v1/health/service/web")[0]["Service"], &keyway.json("/v1/catalog/service/web")[0]);
    assert_eq!([&nested["Ports"], &flat["ServicePorts"]], [&ports; 2]);
    assert_eq!([&nested["Locality"], &flat["ServiceLocality"]], [&json!({"Region": "r", "Zone": "z"}); 2]);
    assert!(nested["ModifyIndex"].as_u64() > Some(0));
}

#[test]
fn keyways_own_token_may_be_a_parameter_under_v1_alone() {
    let keyway = Keyway::builder().arg("--demo").file("token", "own").settings("[http]\ntoken_file = 'token'").start();
    let statuses = ["/v1/catalog/nodes?token=own", "/v1/catalog/nodes?token=other", "/status?token=own"];
    assert_eq!(statuses.map(|path| keyway.get(path).status), [200, 401, 401]);
}

#[test]
fn aliases_and_zones_apply_under_consul_policy_alone() {
    let in_zone = |host, zone| with(instance("next", host, &[]), "meta", json!({"keyway-zone": zone}));
    let settings = "[http]\nconsul_policy = true\n[defaults]\nprefer = 'zone'\n\
                    [aliases]\n'web.service.consul' = 'next.service.consul'";
    let instances = [instance("web", 1, &[]), in_zone(2, "a"), in_zone(3, "b")];
    let keyway = Keyway::builder().settings(settings).catalog(catalog(&instances)).start();
    let ids = |query: &str| each(&keyway.json(&format!("/v1/health/service/{query}")), "/Service/ID").join(" ");
    assert_eq!(
        ["web?passing", "web?passing&zone=b", "web", "next?zone=b"].map(ids),
        ["next-2 next-3", "next-3", "web-1", "next-2 next-3"]
    );

    let request = wait_on(&keyway, "/v1/health/service/web", index(&keyway.get("/v1/health/service/web")));
    keyway.write_catalog(catalog(&[failing(instance("web", 1, &[])), in_zone(2, "a"), in_zone(3, "b")]));
    assert_eq!(each(&request.join().unwrap().json(), "/Checks/0/Status"), ["critical"]);
}

#[test]
fn a_drain_is_a_failing_check_on_every_route() {
    let builder = Keyway::builder().file("admin", "secret").settings("[http]\nadmin_token_file = 'admin'");
    let keyway = builder.catalog(catalog(&[instance("web", 1, &[]), instance("web", 2, &[])])).start();
    let request = wait_on(&keyway, "/v1/health/state/critical", index(&keyway.get("/v1/health/state/critical")));
    let token = keyway.path("admin");
    Keyway::run(["drain", "web", "web-1", "--http", &keyway.url(), "--token-file", token.to_str().unwrap()]).success();

    for checks in
        [request.join().unwrap().json(), keyway.json("/v1/health/checks/web"), keyway.json("/v1/health/node/n1")]
    {
        assert_eq!((each(&checks, "/ServiceID"), each(&checks, "/Status")), (vec!["web-1"], vec!["critical"]));
        assert!(each(&checks, "/CheckID")[0].starts_with("keyway:"));
    }
    assert_eq!(each(&keyway.json("/v1/health/service/web?passing"), "/Service/ID"), ["web-2"]);
    assert_eq!(each(&keyway.json("/v1/health/state/passing"), "/ServiceID"), ["web-2"]);
}

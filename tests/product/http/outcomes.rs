//! Empty, unknown and "cannot tell" stay apart on every route.

use super::*;

const LISTS: [&str; 12] = [
    "/_consul",
    "/_consul?recurse",
    "/_consul/service",
    "/_consul/service?format=text",
    "/_consul/service?format=prometheus",
    "/_consul/node",
    "/_consul/datacenters",
    "/v1/kv/?recurse",
    "/v1/kv/_consul?keys",
    "/v1/kv/_consul/service/?recurse",
    "/v1/catalog/services",
    "/v1/catalog/datacenters",
];

const OF_WEB: [&str; 7] = [
    "/_consul/service/web",
    "/_consul/service/web?recurse",
    "/_consul/service/web?format=prometheus",
    "/name/web.service.consul",
    "/v1/kv/_consul/service/web/0",
    "/v1/kv/_consul/service/web?recurse=",
    "/v1/health/service/web",
];

/// `web2` comes from a file, beside a Consul that never answers.
fn beside_a_dead_consul(required: bool) -> Keyway {
    let dead = free_addr();
    let settings =
        format!("datacenter = 'dc1'\n[[source]]\ntype = 'consul'\naddresses = ['{dead}']\nrequired = {required}");
    let keyway = Keyway::builder().settings(settings).catalog(catalog(&[instance("web2", 1, &[])])).start_unready();
    eventually("the file to load", || keyway.http().is_ok("/_consul/service/web2"));
    keyway
}

#[test]
fn a_known_service_may_be_empty_and_an_unknown_key_is_404() {
    let keyway = demo();
    for path in ["/_consul/service/mail", "/_consul/service/web/typo"] {
        assert_eq!(keyway.json(path)["Instances"], json!([]), "{path}");
    }
    assert_eq!(keyway.json("/_consul/service/mail?recurse"), json!({}));
    assert_eq!(keyway.json("/_consul/service/mail?format=prometheus"), json!([]));
    for (path, cause) in [
        ("/_consul/service/wbe", "/explain/_consul/service/wbe"),
        ("/_consul/service/wbe?format=prometheus", "no source has"),
        ("/_consul/service/web/3", "3 are served"),
        ("/_consul/service/web/99999999999999999999999", "3 are served"),
        ("/_consul/nope/service/web", "datacenter"),
        ("/_consul/datacenters/nope", "datacenter"),
        ("/_consul/ns/nope/service", "namespace"),
        ("/_consul/node/nope", "nodes"),
        ("/_consul/a/b/c", "keys look like"),
        ("/name/web.example.com", "names look like"),
        ("/nope", "/openapi.json"),
    ] {
        let response = keyway.get(path);
        assert_eq!(response.status, 404, "{path}");
        assert!(response.json()["Error"].as_str().unwrap().contains(cause), "{path}: {}", response.body);
    }
    assert_eq!(keyway.get("/_consul/query").status, 501);
}

#[test]
fn a_required_source_without_data_never_looks_like_nothing() {
    let keyway = beside_a_dead_consul(true);
    for path in LISTS.iter().chain(&OF_WEB).chain(&["/readyz", "/v1/kv/app/setting"]) {
        let response = keyway.get(path);
        assert_eq!(response.status, 503, "{path}: {}", response.body);
        assert!(response.json()["Error"].as_str().unwrap().to_lowercase().contains("consul"), "{path}");
    }
    assert_eq!(keyway.json("/explain/web.service.consul")["Outcome"], "cannot_tell");
    assert_eq!(keyway.json("/status")["Ready"], false);
    assert_eq!(keyway.json("/v1/kv/_consul/service/web2?keys"), json!(["_consul/service/web2/0"]));
    keyway.get("/healthz").ok();
}

#[test]
fn an_optional_source_without_data_hides_no_list_but_proves_no_miss() {
    let keyway = beside_a_dead_consul(false);
    keyway.get("/readyz").ok();
    assert_eq!(keyway.json("/_consul/service")["Children"], json!(["web2/"]));
    for path in OF_WEB.iter().chain(&["/_consul/ns", "/_consul/service?format=prometheus&tag=x"]) {
        assert_eq!(keyway.get(path).status, 503, "{path}");
    }
}

#[test]
fn data_from_a_source_that_is_down_is_served_as_stale() {
    let keyway = Keyway::serving(catalog(&[instance("web", 1, &[])]));
    keyway.write_catalog("{\"services\": [");
    eventually("stale data", || keyway.json("/_consul/service/web")["Stale"] == true);
    assert_eq!(addresses(&keyway.json("/_consul/service/web")), ["10.0.0.1"]);
    assert_eq!(keyway.get("/v1/health/service/web").ok().header("X-Consul-KnownLeader"), Some("false"));
}

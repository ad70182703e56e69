//! Consul's KV, health and catalog routes, as far as they need no Consul.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

/// What `getvs "/_consul/service/web/*"` and `json` make of confd's read.
fn confd_servers(keyway: &Keyway) -> Vec<String> {
    let pairs = keyway.json("/v1/kv/_consul/service/web?recurse=");
    let matched = each(&pairs, "/Key")
        .into_iter()
        .zip(each(&pairs, "/Value"))
        .filter(|(key, _)| key.strip_prefix("_consul/service/web/").is_some_and(|rest| !rest.contains('/')));
    let instances =
        matched.map(|(_, value)| serde_json::from_slice::<Value>(&BASE64_STANDARD.decode(value).unwrap()).unwrap());
    instances.map(|instance| format!("server {}:{}", instance["Address"].as_str().unwrap(), instance["Port"])).collect()
}

#[test]
fn confds_requests_follow_a_service() {
    let keyway = Keyway::serving(catalog(&[instance("web", 1, &["v1"]), instance("web2", 9, &[])]));
    let root = keyway.get("/v1/kv/?recurse=").ok();
    assert_eq!((root.header("X-Consul-KnownLeader"), root.header("X-Consul-LastContact")), (Some("true"), Some("0")));
    assert_eq!(confd_servers(&keyway), ["server 10.0.0.1:80"]);

    let request = wait_on(&keyway, "/v1/kv/?recurse=", index(&root));
    keyway.write_catalog(catalog(&[instance("web", 1, &["v1"]), instance("web", 2, &[])]));
    assert!(index(&request.join().unwrap().ok()) > index(&root));
    assert_eq!(confd_servers(&keyway), ["server 10.0.0.1:80", "server 10.0.0.2:80"]);
}

#[test]
fn the_tree_reads_as_a_store() {
    let keyway = demo();
    let keys = |query: &str| keyway.json(&format!("/v1/kv/{query}"));
    assert_eq!(keys("?keys&separator=/"), json!(["_consul/"]));
    assert_eq!(keys("_consul/d?keys&separator=/"), json!(["_consul/datacenters/", "_consul/dc1/", "_consul/dc2/"]));
    assert_eq!(keys("_consul/service/CA?keys"), json!(["_consul/service/CAche/0"]));
    assert_eq!(keys("_consul/*/service/db/primary?keys"), json!(["_consul/*/service/db/primary/0"]));
    assert_eq!(keys("_consul/dc2/node/?keys"), json!(["_consul/dc2/node/m1", "_consul/dc2/node/m2"]));
    assert_eq!(keys("_consul/service/web/1?raw"), keyway.json("/_consul/service/web/1"));
    assert_eq!(keyway.get("/v1/kv/_consul/datacenters/dc2?raw").ok().body, "dc2");

    for missing in ["_consul/service/web", "_consul/service/web/9", "_consul/service/mail?recurse", "app/setting"] {
        let response = keyway.get(&format!("/v1/kv/{missing}"));
        assert_eq!((response.status, response.body.as_str()), (404, ""), "{missing}");
        assert!(index(&response) > 0 && response.header("X-Consul-LastContact").is_some(), "{missing}");
    }
    assert_eq!(keyway.get("/v1/kv/").status, 400);
}

#[test]
fn writes_are_refused() {
    let keyway = demo();
    for path in ["/v1/kv/_consul/service/web/0", "/v1/kv/app/setting", "/v1/kv/", "/_consul/service/web"] {
        for response in [keyway.http().put(path, &json!("x")), keyway.http().delete(path)] {
            assert_eq!((response.status, response.header("Allow")), (405, Some("GET,HEAD")), "{path}");
            assert!(response.json()["Error"].as_str().unwrap().contains("read-only"));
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
    assert_eq!(keyway.get("/v1/health/service/web?filter=Service.Port==1").status, 400);
    assert_eq!(
        keyway.json("/v1/catalog/services"),
        json!({"cache": [], "db": ["primary", "replica"], "mail": [], "web": ["v1", "v2"]})
    );
    assert_eq!(keyway.json("/v1/catalog/datacenters"), json!(["dc1", "dc2"]));
}

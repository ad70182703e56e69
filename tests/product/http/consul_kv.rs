//! Consul's KV routes, as far as they need no Consul.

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

fn without_consul(settings: &str) -> crate::support::keyway::Builder {
    Keyway::builder().args(["--consul", &free_addr().to_string()]).settings(settings)
}

#[test]
fn the_first_version_of_the_saved_replies_is_read_and_a_damaged_file_is_set_aside() {
    const FILE: &str = include_str!("../released/kv-1.state");
    let start = |file: &str| {
        without_consul("state_dir = 'state'\n[http]\nsave_kv = true").file("state/kv.state", file).start_unready()
    };
    let keyway = start(FILE);
    let held = keyway.get("/v1/kv/app/setting?raw&token=reader").ok();
    assert_eq!((held.body.as_str(), index(&held), held.header("X-Consul-KnownLeader")), ("on", 17, Some("false")));
    assert_eq!(keyway.get("/v1/kv/app/setting?raw&token=another").status, 503);

    for damaged in [FILE.replace("b24=", "b2Y="), FILE.replace("kv 1", "kv 2"), FILE[..60].to_owned()] {
        let keyway = start(&damaged);
        assert_eq!(keyway.get("/v1/kv/app/setting?raw&token=reader").status, 503);
        assert_eq!(std::fs::read_to_string(keyway.path("state/kv.state.aside")).unwrap(), damaged);
    }
}

#[test]
fn saving_needs_a_state_folder() {
    assert!(without_consul("[http]\nsave_kv = true").run("check").failure().contains("set state_dir"));
}

#[test]
fn a_follower_has_no_keys_only_if_its_gateway_is_known_to_have_no_consul() {
    let following = |gateway: &str| Keyway::builder().args(["--feed", gateway]).start_unready();
    let (of_files, of_consul) = (demo(), without_consul("").arg("--demo").start_unready());
    let follower = following(&of_files.url());
    follower.wait_ready();
    drop(of_files);
    assert_eq!(follower.get("/v1/kv/app/setting").status, 404);
    for gateway in [of_consul.url(), format!("http://{}", free_addr())] {
        let follower = following(&gateway);
        eventually("the first attempt", || follower.json("/status")["Sources"][0]["State"] != "syncing");
        assert_eq!(follower.get("/v1/kv/app/setting").status, 503, "{gateway}");
    }
}

//! Keys outside the tree, and names in datacenters that are fetched on demand.

use std::thread::{self, JoinHandle};

use super::*;

pub const ROOT: &str = "/v1/kv/?recurse=";

/// Repeats a request with the index of its last reply, and returns once it waits.
pub fn next(keyway: &Keyway, path: &str, last: &Response) -> JoinHandle<Response> {
    let path = format!("{path}&index={}&wait=50s", last.header("X-Consul-Index").unwrap());
    let watchers = |count: usize| keyway.get("/metrics").body.contains(&format!("\nkeyway_http_watchers {count}\n"));
    eventually("earlier requests to end", || watchers(0));
    let http = keyway.http();
    let request = thread::spawn(move || http.get(&path));
    eventually("the request to wait", || watchers(1));
    request
}

pub fn keys(listing: &Response) -> Vec<String> {
    listing.json().as_array().unwrap().iter().map(|pair| pair["Key"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_root_watch_wakes_on_either_side() {
    let consul = Consul::start();
    for key in ["A", "_consul/hidden", "app/a b"] {
        put(&consul, key, "1");
    }
    let keyway = mirroring(&consul);
    let first = keyway.get(ROOT).ok();
    let listed = keys(&first);
    assert!(listed.is_sorted() && !listed.contains(&"_consul/hidden".into()), "{listed:?}");
    assert_eq!((listed[0].as_str(), listed[listed.len() - 1].as_str()), ("A", "app/a b"));
    assert_eq!(keyway.json("/v1/kv/?keys&separator=/"), json!(["A", "_consul/", "app/"]));
    assert_eq!(keyway.json("/v1/kv/app?recurse="), consul.api.json("/v1/kv/app?recurse="));

    let request = next(&keyway, ROOT, &first);
    put(&consul, "app/new", "2");
    let second = request.join().unwrap().ok();
    assert!(keys(&second).contains(&"app/new".into()));

    let request = next(&keyway, ROOT, &second);
    consul.register(&web(1));
    assert!(keys(&request.join().unwrap().ok()).contains(&"_consul/service/web/0".into()));

    let request = next(&keyway, "/v1/kv/app/a%20b?raw", &keyway.get("/v1/kv/app/a%20b?raw"));
    put(&consul, "app/a b", "3");
    assert_eq!(request.join().unwrap().body, "3");
}

#[test]
fn an_outage_hides_neither_settings_nor_service_changes() {
    let mut consul = Consul::start();
    put(&consul, "app/setting", "1");
    let catalog = |port: u16| json!({"service": {"name": "api", "address": "10.0.0.1", "port": port}});
    let keyway = Keyway::builder().args(["--consul", &consul.url()]).catalog(catalog(1)).start();
    let (root, settings) = (keyway.get(ROOT).ok(), keyway.json("/v1/kv/app?recurse="));

    let request = next(&keyway, ROOT, &root);
    consul.kill();
    let held = keyway.get("/v1/kv/app?recurse=").ok();
    assert_eq!((held.json(), held.header("X-Consul-KnownLeader")), (settings, Some("false")));
    for unknown in ["/v1/kv/never/read", "/v1/kv/app?recurse=&consistent"] {
        assert_eq!(keyway.get(unknown).status, 503, "{unknown}");
    }

    keyway.write_catalog(catalog(2));
    let woken = request.join().unwrap().ok();
    assert_eq!(keyway.json("/v1/kv/_consul/service/api/0?raw")["Port"], 2);
    let request = next(&keyway, ROOT, &woken);
    keyway.write_catalog(catalog(3));
    assert_eq!(keys(&request.join().unwrap().ok()), keys(&root));
}

#[test]
fn only_the_callers_own_token_reaches_consul() {
    let mut consul = Consul::builder().acls().start();
    let reader = consul.token(r#"key_prefix "app" { policy = "read" }"#);
    put(&consul, "app/setting", "1");
    // Consul would accept keyway's HTTP token too, so passing it on would show.
    let own = consul::ROOT_TOKEN;
    let builder = Keyway::builder().args(["--consul", &consul.url()]).env("CONSUL_HTTP_TOKEN", own);
    let keyway = builder.file("token", own).settings("[http]\ntoken_file = 'token'").start();

    let bearer = keyway.http().header("Authorization", &format!("Bearer {own}"));
    for client in [&bearer, &keyway.http().header("X-Consul-Token", own)] {
        assert_eq!(client.get("/v1/kv/app/setting").status, 403);
        assert_eq!(client.get(&format!("/v1/kv/app/setting?token={own}")).status, 403);
        assert!(!client.get(ROOT).ok().body.contains("app/setting"));
    }
    assert_eq!(bearer.header("X-Consul-Token", "unknown").get(ROOT).status, 403);

    // As confd does with -basic-auth.
    let get = |key| {
        let mut command = consul_cli(&keyway, &["kv", "get", key]);
        run(command.env("CONSUL_HTTP_AUTH", format!("confd:{own}")).env("CONSUL_HTTP_TOKEN", &reader)).success()
    };
    assert_eq!((get("app/setting"), get("_consul/datacenters/dc1")), ("1\n".into(), "dc1\n".into()));

    consul.kill();
    assert_eq!(get("app/setting"), "1\n");
    assert_eq!(bearer.get("/v1/kv/app/setting").status, 503);
}

#[test]
fn an_unmirrored_datacenter_answers_and_wakes_by_name_but_is_not_listed_in_the_tree() {
    let (dc1, dc2) = Consul::federation("");
    dc2.register(&web(1));
    let keyway = mirroring(&dc1);
    let path = "/v1/kv/_consul/dc2/service/web?recurse=";
    let first = eventually_some("dc2", || Some(keyway.get(path)).filter(|reply| reply.status == 200));
    assert_eq!(keys(&first), ["_consul/dc2/service/web/0"]);
    for listing in ["/_consul/dc2/service", "/v1/kv/_consul/dc2/service?keys"] {
        assert_eq!(keyway.get(listing).status, 501, "{listing}");
    }

    let request = next(&keyway, path, &first);
    dc2.register(&web(2));
    assert_eq!(keys(&request.join().unwrap().ok()).len(), 2);
    assert_eq!(keyway.get("/_consul/*/service/web?format=text").ok().body, "10.0.0.1:80\n10.0.0.2:80\n");
}

/// Such an agent has no usable dump of another datacenter, so its services are read one by one.
#[test]
fn an_unmirrored_datacenter_is_listed_through_a_translating_agent_a_follower_and_an_outage() {
    let (dc1, mut dc2) = Consul::federation("translate_wan_addrs = true");
    dc2.register(&web(1).tags(&["v1"]));
    let gateway = mirroring(&dc1);
    let follower = Keyway::builder().args(["--feed", &gateway.url()]).start();
    let path = "/v1/catalog/services?datacenter=dc2&dc=dc1";
    let first = eventually_some("dc2", || Some(follower.get(path)).filter(|reply| reply.status == 200));
    assert_eq!(first.json(), json!({"consul": [], "web": ["v1"]}));

    let request = next(&follower, path, &first);
    dc2.register(&web(2).tags(&["v2"]));
    let expected = json!({"consul": [], "web": ["v1", "v2"]});
    assert_eq!(request.join().unwrap().ok().json(), expected);

    dc2.kill();
    eventually("the listing to be stale", || follower.get(path).header("X-Consul-KnownLeader") == Some("false"));
    assert_eq!(follower.json(path), expected);
    let newcomer = mirroring(&dc1);
    assert!([500, 503].contains(&newcomer.get(path).status));
}

#[test]
fn a_node_without_services_never_passes_for_healthy() {
    let mut consul = Consul::start();
    consul.api.put("/v1/catalog/register", &json!({"Node": "idle", "Address": "10.0.0.9"})).ok();
    consul.set_node_check("idle", "disk", "critical");
    let mut keyway = Keyway::builder().args(["--consul", &consul.url()]).settings("state_dir = 'state'").start();
    assert_eq!(keyway.json("/v1/health/node/idle")[0]["Status"], "critical");

    consul.kill();
    keyway.stop();
    keyway.restart();
    assert_eq!(keyway.get("/v1/health/node/idle").status, 503);
    let checks = keyway.get("/v1/health/state/any").ok();
    assert_eq!(
        (&checks.json()[0]["CheckID"], checks.header("X-Consul-KnownLeader")),
        (&json!("serfHealth"), Some("false"))
    );
}

/// Consul's own index falls then, so its watch says nothing until its time is up.
#[test]
fn the_last_proxy_of_a_name_leaves_the_mesh_name() {
    let consul = Consul::start();
    let [kept, removed] = ["one", "two"].map(|name| {
        Instance::new(name, "10.0.0.1", 80)
            .field("Kind", "connect-proxy")
            .field("Proxy", json!({"DestinationServiceName": "web"}))
    });
    [&kept, &removed].into_iter().for_each(|proxy| consul.register(proxy));
    let keyway = mirroring(&consul);
    let proxies = || keyway.json("/v1/health/connect/web").as_array().unwrap().len();
    eventually("the first fetch", || keyway.http().is_ok("/v1/health/connect/web"));
    assert_eq!(proxies(), 2);
    consul.deregister(&removed);
    eventually_eq("the proxy to go", proxies, 1);
}

//! Recursive listings, text and Prometheus targets.

use super::*;

fn keys(keyway: &Keyway, path: &str) -> Vec<String> {
    let mut keys: Vec<_> = keyway.json(path).as_object().unwrap().keys().cloned().collect();
    keys.sort();
    keys
}

#[test]
fn recursion_gives_the_index_keys_beneath_as_the_request_spelled_them() {
    let remote = with(instance("web", 2, &[]), "datacenter", "dc2");
    let keyway =
        Keyway::serving(catalog(&[instance("web", 1, &["a", "b"]), failing(instance("web2", 3, &[])), remote]));
    assert_eq!(
        keys(&keyway, "/_consul?recurse"),
        [
            "/_consul/dc1/service/web/0",
            "/_consul/dc1/service/web/a/0",
            "/_consul/dc1/service/web/b/0",
            "/_consul/dc2/service/web/0",
            "/_consul/service/web/0",
            "/_consul/service/web/a/0",
            "/_consul/service/web/b/0",
        ]
    );
    assert_eq!(keys(&keyway, "/_consul/dc/DC1/service/Web/a/b/?recurse"), ["/_consul/dc/DC1/service/Web/a/b/0"]);
    assert_eq!(keys(&keyway, "/_consul/*/service?recurse&tag=zzz&health=any"), [""; 0]);
    assert_eq!(keys(&keyway, "/_consul/service/web2?recurse&health=any"), ["/_consul/service/web2/0"]);
    let everywhere = keyway.json("/_consul/*/service?recurse");
    assert_eq!(everywhere["/_consul/*/service/web/1"], keyway.json("/_consul/dc2/service/web/0"));
}

#[test]
fn text_gives_each_instance_once() {
    let keyway = demo();
    let text = |path: &str| keyway.get(&format!("{path}?format=text")).ok().body;
    assert_eq!(text("/_consul/service/web"), "10.0.0.11:8080\n10.0.0.12:8080\n[fd00::14]:8080\n");
    assert_eq!(text("/_consul/service/web/1"), "10.0.0.12:8080\n");
    assert_eq!(text("/_consul/dc2"), "10.2.0.21:5432\n10.2.0.11:8080\n");
    assert_eq!(text("/_consul"), text("/_consul/service") + &text("/_consul/dc2"));
    assert_eq!(text("/_consul/service/mail"), "");
}

#[test]
fn prometheus_labels_have_names_that_it_accepts() {
    let web = with(instance("web", 1, &["a", "b"]), "meta", json!({"app.io/team": "x\"y"}));
    let keyway = Keyway::serving(catalog(&[web]));
    let groups = keyway.json("/_consul/service?format=prometheus");
    assert_eq!(each(&groups, "/targets/0"), ["10.0.0.1:80"]);
    let labels = &groups[0]["labels"];
    assert_eq!(labels["__meta_consul_tags"], ",a,b,");
    assert_eq!(labels["__meta_consul_service_metadata_app_io_team"], "x\"y");
}

#[test]
fn a_large_result_is_streamed_whole() {
    let many: Vec<_> =
        (1..=5000).map(|port| with(with(instance("web", 1, &[]), "port", port), "id", format!("{port:04}"))).collect();
    let keyway = Keyway::serving(catalog(&many));
    let response = keyway.get("/_consul/service/web").ok();
    assert_eq!(response.header("Transfer-Encoding"), Some("chunked"));
    let view = response.json();
    let ports = view["Instances"].as_array().unwrap().iter().map(|instance| instance["Port"].as_u64().unwrap());
    assert!(ports.eq(1..=5000));
    assert_eq!(watch(&keyway, "/_consul/service/web?watch").next(), Some(view));
}

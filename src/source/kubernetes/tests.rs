//! Objects and kubeconfigs as people write them.

use serde_json::{Value, json};

use super::Settings;
use super::access::Access;
use super::api::{Login, PATIENCE};
use super::mirror::Mirror;
use super::objects::{Content, Item, Kind, Object};
use super::reflector::Scope;
use crate::catalog::{ServiceId, Status};

fn item(kind: Kind, name: &str, mut object: Value) -> Item {
    object["metadata"]["name"] = name.into();
    object["metadata"]["namespace"] = "default".into();
    Item::parse(kind, &object.to_string(), &|_| {}).unwrap()
}

fn web(annotations: Value) -> Item {
    let spec =
        json!({"clusterIP": "192.0.2.9", "ports": [{"name": "http", "port": 80}, {"name": "admin", "port": 81}]});
    item(Kind::Service, "web", json!({"metadata": {"annotations": annotations}, "spec": spec}))
}

fn slice(name: &str, service: &str, ports: Value, endpoints: Value) -> Item {
    let metadata = json!({"labels": {"kubernetes.io/service-name": service}});
    item(Kind::Slice, name, json!({"metadata": metadata, "ports": ports, "endpoints": endpoints}))
}

/// The IDs of the instances that answer without a tag.
fn served(mirror: &mut Mirror) -> Vec<String> {
    let contents = mirror.contents();
    let instances = contents.services[&ServiceId::new(None, "default", "web")].instances.iter();
    instances.filter(|one| !one.by_tag_only && one.status() == Status::Passing).map(|one| one.id.to_string()).collect()
}

#[test]
fn the_default_port_is_the_annotated_one_or_the_services_first() {
    let mut mirror = Mirror::default();
    let ports = json!([{"name": "admin", "port": 9000}, {"name": "http", "port": 8080}]);
    mirror.apply(slice("a", "web", ports, json!([{"addresses": ["192.0.2.1"]}])));
    for (annotation, port) in [("admin", "admin"), ("81", "admin"), ("typo", "http")] {
        mirror.apply(web(json!({"keyway-port": annotation})));
        assert_eq!(served(&mut mirror), [format!("192.0.2.1-{port}")]);
    }
}

#[test]
fn annotations_outlive_the_endpoints_which_have_their_zone_and_named_ports() {
    let mut mirror = Mirror::default();
    let id = ServiceId::new(None, "default", "web");
    mirror.apply(web(json!({"keyway-failover": "west", "owner": "shop"})));
    assert_eq!(Vec::from_iter(mirror.contents().services[&id].meta.iter()), [("keyway-failover", "west")]);

    let ports = json!([{"name": "admin", "port": 9000}, {"name": "http", "port": 8080}]);
    mirror.apply(slice("a", "web", ports, json!([{"addresses": ["192.0.2.1"], "zone": "a"}])));
    let contents = mirror.contents();
    let details = contents.services[&id].instances.iter().find(|one| !one.by_tag_only).unwrap().details();
    assert_eq!(details.locality.zone, "a");
    let ports = Vec::from_iter(details.ports.iter().map(|port| (port.name.as_str(), port.port)));
    assert_eq!(ports, [("admin", 9000), ("http", 8080)]);
}

#[test]
fn slices_are_merged_and_follow_their_label_and_their_list() {
    let mut mirror = Mirror::default();
    let endpoint = |ip: &str, ready: bool| json!({"addresses": [ip], "conditions": {"ready": ready}});
    mirror.apply(web(Value::Null));
    mirror.apply(slice("a", "web", Value::Null, json!([endpoint("192.0.2.1", false), endpoint("192.0.2.2", true)])));
    mirror.apply(slice("b", "web", Value::Null, json!([endpoint("192.0.2.1", true), endpoint("010.0.0.1", true)])));
    mirror.apply(slice("c", "web", Value::Null, Value::Null));
    assert_eq!(served(&mut mirror), ["192.0.2.1", "192.0.2.2"]);
    mirror.apply(slice("b", "other", Value::Null, json!([endpoint("192.0.2.1", true)])));
    assert_eq!(served(&mut mirror), ["192.0.2.2"]);
    let listed = slice("d", "web", Value::Null, json!([endpoint("192.0.2.4", true)]));
    mirror.replace(&Scope { kind: Kind::Slice, namespace: None }, vec![listed]);
    assert_eq!(served(&mut mirror), ["192.0.2.4"]);
}

#[test]
fn a_route_gives_its_hosts_unless_it_has_failed() {
    const INSIDE: &str = "web.default.svc.cluster.local";
    let hosts = |generation: u8, ready: &str, mut status: Value| {
        status["observedGeneration"] = 1.into();
        status["conditions"] = json!([{"type": "Ready", "status": ready}]);
        let route = json!({"metadata": {"generation": generation}, "status": status});
        let Content::Object(_, Object::Route(route)) = item(Kind::Route, "web", route).content else { return None };
        Some((route.hosts.internal.clone(), route.hosts.external.clone()))
    };
    let new =
        json!({"url": "https://Web.example.com:8443/", "address": {"url": format!("http://{INSIDE}")}, "domain": ""});
    let old = json!({"domain": "web.example.com", "domainInternal": INSIDE});
    let both = Some((Some(INSIDE.into()), Some("web.example.com".into())));
    assert_eq!(hosts(1, "True", new.clone()), both);
    assert_eq!(hosts(1, "True", old), both);
    assert_eq!(hosts(1, "True", json!({"url": format!("http://{INSIDE}")})), Some((None, None)));
    assert_eq!((hosts(1, "False", new.clone()), hosts(2, "True", new)), (None, both));
}

#[test]
fn a_bad_kubeconfig_is_explained_without_being_quoted() {
    let error = |text: &str| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let settings = Settings { kubeconfig: Some(file.path().into()), ..Settings::default() };
        format!("{:#}", Access::read(&settings).err().unwrap())
    };
    let broken = error("users:\n- name: u\n  user:\n    token: s3cret: x\n");
    assert!(broken.contains("line 4") && !broken.contains("s3cret"), "{broken}");
    let undecided = error("contexts:\n- name: prod\n  context: {cluster: c}\n");
    assert!(undecided.contains("set `context` to one of [\"prod\"]"), "{undecided}");
}

#[tokio::test]
async fn a_hanging_credential_plugin_is_not_run_again() {
    let folder = tempfile::TempDir::new().unwrap();
    let [kubeconfig, runs, release] = ["kubeconfig", "runs", "release"].map(|name| folder.path().join(name));
    let script =
        format!("echo >>{runs:?}; for _ in $(seq 300); do [ -e {release:?} ] && break; sleep 0.1; done; exit 1");
    let content = json!({
        "current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
        "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1"}}],
        "users": [{"name": "c", "user": {"exec": {"command": "sh", "args": ["-c", script]}}}],
    });
    std::fs::write(&kubeconfig, content.to_string()).unwrap();
    let settings = Settings { kubeconfig: Some(kubeconfig), ..Settings::default() };
    let mut login = Login::default();
    let mut error = async |patience| login.finish(settings.clone(), patience).await.err().unwrap().to_string();
    for _ in 0..3 {
        assert!(error(std::time::Duration::from_millis(20)).await.contains("has not finished"));
    }
    std::fs::write(release, "").unwrap();
    assert!(error(PATIENCE).await.contains("plugin failed"));
    assert_eq!(std::fs::read_to_string(runs).unwrap(), "\n");
}

//! The HTTP face, over catalog files.

mod access;
mod bounds;
mod consul_api;
mod consul_kv;
mod explain;
mod formats;
mod keys;
mod large;
mod names;
mod operations;
mod outcomes;
mod rotation;
mod watches;

use std::io::{BufRead, BufReader};
use std::thread::{self, JoinHandle};

use crate::support::*;

fn instance(service: &str, host: u8, tags: &[&str]) -> Value {
    json!({
        "name": service, "id": format!("{service}-{host}"), "node": format!("n{host}"),
        "address": format!("10.0.0.{host}"), "port": 80, "tags": tags,
    })
}

fn with(mut instance: Value, key: &str, value: impl Into<Value>) -> Value {
    instance[key] = value.into();
    instance
}

fn failing(instance: Value) -> Value {
    with(instance, "status", "critical")
}

fn catalog(instances: &[Value]) -> Value {
    json!({"services": instances})
}

fn demo() -> Keyway {
    Keyway::builder().arg("--demo").start()
}

fn demo_with(settings: &str) -> Keyway {
    Keyway::builder().arg("--demo").settings(settings).start()
}

/// One field of each element of an array.
fn each<'a>(array: &'a Value, pointer: &str) -> Vec<&'a str> {
    let elements = array.as_array().unwrap_or_else(|| panic!("not an array: {array}"));
    elements.iter().map(|element| element.pointer(pointer).and_then(Value::as_str).unwrap()).collect()
}

fn addresses(view: &Value) -> Vec<&str> {
    each(&view["Instances"], "/Address")
}

fn index(response: &Response) -> u64 {
    response.header("X-Consul-Index").expect("an index").parse().unwrap()
}

fn blocking(path: &str, index: u64, wait: &str) -> String {
    format!("{path}{}index={index}&wait={wait}", if path.contains('?') { '&' } else { '?' })
}

fn metric(keyway: &Keyway, series: &str) -> f64 {
    let text = keyway.get("/metrics").ok().body;
    text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok()).unwrap_or_default()
}

fn watchers(keyway: &Keyway) -> f64 {
    metric(keyway, "keyway_http_watchers")
}

/// Returns once the request is waiting.
#[track_caller]
fn wait_on(keyway: &Keyway, path: &str, index: u64) -> JoinHandle<Response> {
    let (http, path, before) = (keyway.http(), blocking(path, index, "50s"), watchers(keyway));
    let request = thread::spawn(move || http.get(&path));
    eventually("the request to wait", || {
        assert!(!request.is_finished(), "it did not wait");
        watchers(keyway) > before
    });
    request
}

fn watch(keyway: &Keyway, path: &str) -> impl Iterator<Item = Value> + use<> {
    let response = keyway.http().request(reqwest::Method::GET, path).send().unwrap();
    assert_eq!(response.status(), 200);
    BufReader::new(response).lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap())
}

/// Returns once the new catalog is served.
fn change(keyway: &Keyway, instances: &[Value]) {
    let marker = with(instance("marker", 250, &[]), "id", fastrand::u64(..).to_string());
    keyway.write_catalog(catalog(&[instances, std::slice::from_ref(&marker)].concat()));
    eventually("the new catalog", || keyway.get("/_consul/service/marker/0").json()["Service"]["ID"] == marker["id"]);
}

//! Consul's own keys, read through keyway.

use std::thread;

use super::tap::Tap;
use super::*;

fn index(response: &Response) -> &str {
    response.header("X-Consul-Index").unwrap()
}

#[test]
fn keys_are_read_with_the_callers_token_and_no_other_credential() {
    let consul = Consul::builder().acls().start();
    consul.api.put("/v1/kv/app/a%20b%3F", &json!(1)).ok();
    let reader = r#"key_prefix "app/" {policy="read"}"#;
    let (own, callers) = (consul.token(&format!("{READ_ALL} {reader}")), consul.token(reader));
    let tap = Tap::new(consul.http_addr());
    let keyway = following(&tap.url()).env("CONSUL_HTTP_TOKEN", &own).env("CONSUL_HTTP_AUTH", "me:pw").start();

    let path = "/v1/kv/app/a%20b%3F?raw";
    let as_caller = keyway.http().header("X-Consul-Token", &callers);
    assert_eq!(as_caller.get(path).ok().body, "1");
    assert_eq!(as_caller.get("/v1/kv/app/missing").status, 404);
    assert_eq!(keyway.get(path).status, 403);
    let reads = tap.requests("/v1/kv/");
    assert!(reads.len() >= 3 && reads.iter().all(|read| !read.contains(&own) && !read.contains("authorization")));
}

#[test]
fn watchers_share_a_watch_and_those_past_the_budget_are_polled() {
    let consul = Consul::start();
    let keys: Vec<String> = (0..30).map(|number| format!("/v1/kv/key-{number:02}")).collect();
    keys.iter().for_each(|key| drop(consul.api.put(key, &json!(1)).ok()));
    let tap = Tap::new(consul.http_addr());
    let keyway = following(&tap.url()).start();
    let (http, blocked) =
        (keyway.http(), || tap.requests("/v1/kv/").iter().filter(|read| read.contains("index=")).count());
    let watch = |key: &str| format!("{key}?raw&wait=50s&index={}", index(&http.get(&format!("{key}?raw"))));
    let wait_for = |path: String| assert_eq!(http.get(&path).ok().body, "2");

    thread::scope(|scope| {
        let path = watch(&keys[0]);
        for path in std::iter::repeat_n(path, 20) {
            scope.spawn(|| wait_for(path));
        }
        eventually_eq("the shared watch", blocked, 1);
        for path in keys[1..].iter().map(|key| watch(key)) {
            scope.spawn(|| wait_for(path));
        }
        eventually("the last key to be polled", || {
            tap.requests("key-29").len() >= 3 || tap.requests("key-28").len() >= 3
        });
        assert_eq!(blocked(), 10);
        assert_eq!(tap.requests("key-00").iter().filter(|read| read.contains("index=")).count(), 1);
        keys.iter().for_each(|key| drop(consul.api.put(key, &json!(2)).ok()));
    });
}

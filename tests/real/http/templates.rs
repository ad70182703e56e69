//! The requests of confd and consul-template, through outages, restarts and followers. Neither has a
//! package, so their requests are replayed, some by Consul's command line, which has the same library.

use std::os::unix::fs::PermissionsExt;

use super::read_through::{ROOT, keys, next};
use super::*;

const SAVING: &str = "state_dir = 'state'\n[http]\nsave_kv = true";
const SETTING: &str = "/v1/kv/app/setting";

fn keeping(consul: &Consul, settings: &str) -> Keyway {
    Keyway::builder().args(["--consul", &consul.url()]).settings(settings).start()
}

/// consul-template's `key`: a stale read, which it repeats as a usual one if the reply is old.
fn key(http: &Http) -> Response {
    let stale = http.get(&format!("{SETTING}?stale=&wait=60000ms"));
    if stale.header("X-Consul-KnownLeader") == Some("false") {
        http.get(&format!("{SETTING}?wait=60000ms"))
    } else {
        stale
    }
}

fn value(reply: Response) -> Value {
    reply.ok().json()[0]["Value"].take()
}

fn state_files(keyway: &Keyway) -> String {
    let files = std::fs::read_dir(keyway.path("state")).unwrap().map(|entry| entry.unwrap().path());
    files.filter_map(|file| std::fs::read_to_string(file).ok()).collect()
}

#[test]
fn without_saving_a_restart_in_an_outage_renders_services_and_no_value_is_on_disk() {
    let mut consul = Consul::start();
    consul.register(&web(1));
    put(&consul, "app/setting", "1");
    let mut keyway = keeping(&consul, "state_dir = 'state'");
    assert_eq!(value(key(&keyway.http())), "MQ==");
    assert_eq!(keyway.get(ROOT).ok().header("X-Keyway-Partial"), None);
    consul.kill();
    assert_eq!(value(key(&keyway.http())), "MQ==");

    keyway.stop();
    keyway.restart();
    assert!(!keyway.path("state/kv.state").exists());
    let root = keyway.get(ROOT).ok();
    assert_eq!((root.header("X-Keyway-Partial"), root.header("X-Consul-KnownLeader")), (Some("true"), Some("false")));
    assert_eq!(keys(&keyway.get("/v1/kv/_consul/service/web?recurse=").ok()), ["_consul/service/web/0"]);
    for path in [SETTING, "/v1/kv/app?recurse=", "/v1/kv/?keys", "/v1/kv/?recurse&consistent", "/v1/kv/?recurse&stale"]
    {
        assert_eq!(keyway.get(path).status, 503, "{path}");
    }

    let request = next(&keyway, ROOT, &root);
    consul.restart();
    request.join().unwrap().ok();
    eventually("the whole listing", || keyway.get(ROOT).ok().header("X-Keyway-Partial").is_none());
}

#[test]
fn saved_values_outlast_a_restart_for_their_own_token_alone() {
    let mut consul = Consul::builder().acls().start();
    let [reader, other, revoked] = [(); 3].map(|()| consul.token(r#"key_prefix "app" { policy = "read" }"#));
    put(&consul, "app/setting", "1");
    let builder = Keyway::builder().args(["--consul", &consul.url()]).env("CONSUL_HTTP_TOKEN", consul::ROOT_TOKEN);
    let mut keyway = builder.settings(SAVING).start();
    let [as_reader, as_other, as_revoked] =
        [&reader, &other, &revoked].map(|token| keyway.http().header("X-Consul-Token", token));
    for client in [&as_reader, &as_revoked] {
        assert_eq!(value(key(client)), "MQ==");
    }
    let root = keys(&as_reader.get(ROOT).ok());
    let accessor = consul.api.json(&format!("/v1/acl/token/self?token={revoked}"))["AccessorID"].take();
    consul.api.delete(&format!("/v1/acl/token/{}", accessor.as_str().unwrap())).ok();
    eventually("the revocation", || as_revoked.get(SETTING).status == 403);

    consul.kill();
    keyway.stop();
    keyway.restart();
    assert_eq!(value(key(&as_reader)), "MQ==");
    assert_eq!(keys(&as_reader.get(ROOT).ok()), root);
    for stranger in [&as_other, &as_revoked, &keyway.http()] {
        assert_eq!(key(stranger).status, 503);
        assert!(!stranger.get(ROOT).ok().body.contains("app/setting"));
    }
    assert!(!state_files(&keyway).contains(&reader));
    let file = keyway.path("state/kv.state");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    keyway.write_settings("state_dir = 'state'");
    keyway.signal(Signal::SIGHUP);
    eventually("the saved values to be removed", || !file.exists());
}

#[test]
fn a_follower_reads_keys_through_its_gateway_with_the_callers_token() {
    let mut consul = Consul::builder().acls().start();
    let token = consul.token(r#"key_prefix "app" { policy = "read" }"#);
    put(&consul, "app/setting", "1");
    let builder = Keyway::builder().args(["--consul", &consul.url()]).env("CONSUL_HTTP_TOKEN", consul::ROOT_TOKEN);
    let mut gateway = builder.file("token", "own").settings("[http]\ntoken_file = 'token'").start();
    let source = format!("[[source]]\ntype = 'feed'\naddresses = ['{}']\ntoken = 'own'", gateway.url());
    let mut follower = Keyway::builder().settings(format!("{SAVING}\n{source}")).start();
    let reader = follower.http().header("X-Consul-Token", &token);

    assert_eq!(follower.get(SETTING).status, 403);
    assert_eq!(reader.get("/v1/kv/app/absent").status, 404);
    let root = keys(&reader.get(ROOT).ok());
    assert!(root.contains(&"app/setting".into()) && root.contains(&"_consul/service/consul/0".into()), "{root:?}");

    let mut watch = consul_cli(&follower, &["watch", "-type=key", "-key=app/setting", "jq -r .Value"]);
    let mut watch = Process::spawn(watch.env("CONSUL_HTTP_TOKEN", &token));
    watch.wait_until("the first value", |watch| watch.stdout() == "MQ==\n");
    put(&consul, "app/setting", "2");
    watch.wait_until("the second value", |watch| watch.stdout() == "MQ==\nMg==\n");
    drop(watch);

    consul.kill();
    let newcomer = Keyway::builder().settings(&source).start();
    let held = key(&newcomer.http().header("X-Consul-Token", &token));
    assert_eq!((held.header("X-Consul-KnownLeader"), value(held.clone())), (Some("false"), json!("Mg==")));
    assert_eq!(newcomer.get(SETTING).status, 503);

    gateway.kill();
    follower.stop();
    follower.restart();
    assert_eq!(value(key(&reader)), "Mg==");
    assert_eq!(keys(&reader.get(ROOT).ok()), root);
    assert_eq!(follower.get(SETTING).status, 503);
}

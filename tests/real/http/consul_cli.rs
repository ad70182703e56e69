//! Consul's command line, which uses the same client library as confd.

use super::*;

#[test]
fn kv_get_reads_the_tree() {
    let keyway = Keyway::builder().arg("--demo").start();
    let get = |arguments: &[&str]| run(&mut consul_cli(&keyway, &[&["kv", "get"], arguments].concat()));

    let value: Value = serde_json::from_str(&get(&["_consul/service/db/primary/0"]).success()).unwrap();
    assert_eq!(value, keyway.json("/_consul/service/db/primary/0"));
    assert_eq!(
        get(&["-recurse", "_consul/datacenters"]).success(),
        "_consul/datacenters/dc1:dc1\n_consul/datacenters/dc2:dc2\n"
    );
    assert_eq!(get(&["-recurse", "/_consul/service/web"]).success().lines().count(), 6);
    assert_eq!(
        get(&["-keys", "_consul/service/"]).success(),
        "_consul/service/cache/\n_consul/service/db/\n_consul/service/web/\n"
    );
    assert!(get(&["_consul/service/mail/0"]).failure().contains("No key exists"));
    assert!(run(&mut consul_cli(&keyway, &["kv", "put", "a", "b"])).failure().contains("read-only"));
}

#[test]
fn a_keyprefix_watch_sees_each_change_also_across_a_restart() {
    let catalog = |ports: &[u16]| {
        let instance = |port| json!({"name": "web", "id": format!("web-{port}"), "address": "10.0.0.1", "port": port});
        json!({"services": ports.iter().map(instance).collect::<Vec<_>>()})
    };
    let mut keyway = Keyway::serving(catalog(&[1]));
    let handler = "jq -c '[.[]?.Value | @base64d | fromjson | .Port]'";
    let watch = ["watch", "-type=keyprefix", "-prefix=_consul/service/web/", handler];
    let mut watch = Process::spawn(&mut consul_cli(&keyway, &watch));
    watch.wait_until("the first listing", |watch| watch.stdout() == "[1]\n");

    keyway.write_catalog(catalog(&[1, 2]));
    watch.wait_until("the new instance", |watch| watch.stdout() == "[1]\n[1,2]\n");

    keyway.kill();
    keyway.write_catalog(catalog(&[3]));
    keyway.restart();
    watch.wait_until("the change during the restart", |watch| watch.stdout() == "[1]\n[1,2]\n[3]\n");
}

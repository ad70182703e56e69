//! Delays that are no outage: the watches resume, and nothing is listed again.

use super::proxy::Proxy;
use super::server::{ADMIN, Cluster, endpoint, headless, slice};
use super::wait_for_addresses;
use crate::support::*;

const NAME: &str = "busy.service.consul";

pub fn start(cluster: &Cluster, proxy: &Proxy, user: Value) -> Keyway {
    let kubeconfig = cluster.kubeconfig_with(json!({"server": proxy.url}), user);
    Keyway::builder()
        .settings(format!("[[source]]\ntype = 'kubernetes'\nkubeconfig = {kubeconfig:?}\nknative = false"))
        .start()
}

fn move_to(cluster: &Cluster, address: &str) {
    cluster.apply(&slice("busy", "a", [endpoint(address, true)]));
}

fn errors(keyway: &Keyway) -> String {
    let metrics = keyway.get("/metrics").ok().body;
    let line = metrics.lines().find(|line| line.starts_with("keyway_source_errors_total")).unwrap();
    line.rsplit(' ').next().unwrap().to_owned()
}

pub fn a_throttled_watch_resumes(cluster: &Cluster) {
    cluster.apply(&headless("busy"));
    let proxy = Proxy::to(cluster);
    proxy.state().refusals = 1;
    let keyway = start(cluster, &proxy, json!({"token": ADMIN}));

    proxy.state().refusals = 2;
    proxy.end_watches();
    move_to(cluster, "192.0.2.71");
    wait_for_addresses(keyway.dns(), NAME, &["192.0.2.71"]);
    eventually_eq("both watches", || proxy.state().opened_watches, 4);
    assert_eq!(errors(&keyway), "0");

    // Refusals that last leave the data behind, and must say so.
    proxy.state().refusals = usize::MAX;
    proxy.state().refuses_in_stream = true;
    proxy.end_watches();
    move_to(cluster, "192.0.2.72");
    assert!(keyway.wait_for_state("stale").contains("limiting requests"));
    assert_eq!(keyway.addresses(NAME), ["192.0.2.71"]);
    proxy.state().refusals = 0;
    keyway.wait_for_state("live");
    wait_for_addresses(keyway.dns(), NAME, &["192.0.2.72"]);
    assert_eq!(proxy.state().lists, 2);
}

pub fn a_slow_plugin_is_no_outage(cluster: &Cluster) {
    const VERSION: &str = "client.authentication.k8s.io/v1";
    let folder = tempfile::TempDir::new().unwrap();
    let plugin = folder.path().join("plugin");
    let credential = |expiry: &str| json!({"apiVersion": VERSION, "kind": "ExecCredential", "status": {"token": ADMIN, "expirationTimestamp": expiry}});
    // The first token has expired, so each request renews it.
    write_atomically(&plugin, format!("echo '{}'", credential("2001-01-01T00:00:00Z")));
    let proxy = Proxy::to(cluster);
    let keyway = start(cluster, &proxy, json!({"exec": {"apiVersion": VERSION, "command": "sh", "args": [plugin]}}));

    // Longer than the time between two probes and the time that one may take, together.
    write_atomically(&plugin, format!("sleep 9; echo '{}'", credential("2999-01-01T00:00:00Z")));
    proxy.end_watches();
    move_to(cluster, "192.0.2.73");
    wait_for_addresses(keyway.dns(), NAME, &["192.0.2.73"]);
    assert_eq!((errors(&keyway).as_str(), proxy.state().lists), ("0", 2));
}

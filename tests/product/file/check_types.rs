//! Checks other than `tcp` and `http`. Those that need HTTP/2 are among the tests with real programs.

use std::net::{TcpListener, UdpSocket};

use super::*;

fn status(keyway: &Keyway, name: &str) -> Value {
    keyway.json(&format!("/_consul/service/{name}/0?health=any"))["Status"].take()
}

fn is_unchecked(keyway: &Keyway, name: &str) -> bool {
    keyway.get(&format!("/explain/{name}.service.consul")).body.contains("unchecked: ")
}

#[test]
fn a_udp_check_fails_only_when_the_port_is_closed() {
    let socket = UdpSocket::bind(free_addr()).unwrap();
    let check = json!({"udp": socket.local_addr().unwrap().to_string(), "interval": "100ms"});
    let keyway = checking(json!({"name": "web", "check": check}));
    assert_eq!(status(&keyway, "web"), "passing");
    drop(socket);
    eventually_eq("the closed port", || status(&keyway, "web"), "critical");
}

#[test]
fn a_closed_port_or_a_target_that_is_not_valid_fails() {
    let closed = free_addr().to_string();
    let keyway = checking(json!([
        {"name": "a", "check": {"grpc": format!("{closed}/db")}},
        {"name": "b", "check": {"h2ping": closed}},
        {"name": "c", "check": {"grpc": "localhost"}},
    ]));
    for name in ["a", "b", "c"] {
        assert_eq!(status(&keyway, name), "critical", "{name}");
    }
    keyway.wait_for_log("grpc: the check always fails: write a host and a port");
}

#[test]
fn an_alias_follows_its_target_through_other_aliases() {
    let listener = TcpListener::bind(free_addr()).unwrap();
    let port = json!({"tcp": listener.local_addr().unwrap().to_string(), "interval": "100ms"});
    let keyway = checking(json!([
        {"name": "db", "node": "n1", "checks": [port, {"alias_node": "n2", "alias_service": "web"}]},
        {"name": "api", "node": "n2", "check": {"alias_node": "N1", "alias_service": "db"}},
        {"name": "web", "node": "n2", "check": {"alias_service": "api"}},
        {"name": "of-node", "check": {"alias_node": "n1"}},
        {"name": "of-nothing", "check": {"alias_service": "db"}},
    ]));
    let statuses = || ["web", "api", "of-node", "of-nothing"].map(|name| status(&keyway, name));
    assert_eq!(statuses(), ["passing", "passing", "passing", "critical"]);
    drop(listener);
    eventually_eq("the closed port", statuses, ["critical", "critical", "passing", "critical"]);
}

#[test]
fn a_check_that_keyway_cannot_run_shows_in_explain() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = json!({"tcp": listener.local_addr().unwrap().to_string()});
    let keyway = checking(json!([
        {"name": "checked", "check": port},
        {"name": "script", "checks": [port, {"args": ["/bin/false"]}]},
        {"name": "docker", "check": {"docker_container_id": "f00", "args": ["false"]}},
        {"name": "ttl", "check": {"ttl": "30s"}},
        {"name": "unit", "check": {"os_service": "db.service"}},
        {"name": "alias", "check": {"alias_service": "ttl"}},
        {"name": "far", "check": {"alias_node": "elsewhere"}},
    ]));
    assert!(!is_unchecked(&keyway, "checked"));
    for name in ["script", "docker", "ttl", "unit", "alias", "far"] {
        assert!(is_unchecked(&keyway, name), "{name}");
    }
}

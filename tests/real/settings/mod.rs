//! Settings that depend on the host or on a real agent. Each test has a network of its own.

mod agent_folder;

use crate::support::*;

#[track_caller]
fn ip(words: &str) {
    run(program("ip").args(words.split_whitespace())).success();
}

/// An interface that is up, and whose other end is too.
fn add_interface(name: &str, networks: &[&str]) {
    ip(&format!("link add {name} type veth peer name peer-{name}"));
    for end in [name.to_owned(), format!("peer-{name}")] {
        ip(&format!("link set {end} addrgenmode none"));
        ip(&format!("link set {end} up"));
    }
    for network in networks {
        ip(&format!("address add {network} dev {name} {}", if network.contains(':') { "nodad" } else { "" }));
    }
}

#[test]
fn the_hosts_address_is_an_error_until_there_is_one() {
    in_namespace(|| {
        let settings = "\ndns.listen = ['${host.ip}:53']";
        let keyway = Keyway::builder().arg("--demo").no_listen_flags().settings(settings);
        add_interface("eth0", &["169.254.7.7/16", "fe80::7/64"]);
        let error = keyway.run("serve").failure();
        assert!(error.contains("line 2: dns.listen: ${host.ip} has no value"), "{error}");
        Keyway::builder().arg("--demo").start().get("/_consul/service/web").ok();

        ip("address add 10.0.0.5/24 dev eth0");
        eventually("the link to come up", || keyway.run("check").code == Some(0));
        let keyway = keyway.start();
        assert_eq!(keyway.addr("dns").to_string(), "10.0.0.5:53");
        assert!(!keyway.addresses("web.service.consul").is_empty());
    });
}

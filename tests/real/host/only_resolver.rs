//! keyway as the only nameserver of a host, with Unbound and dnsmasq as its upstreams.

use std::process::Command;

use tempfile::NamedTempFile;

use crate::support::namespace::cover_file;
use crate::support::*;

/// Its root zone is on loopback too.
const UNBOUND: &str = r#"
server:
    interface: 127.0.0.2
    username: ""
    chroot: ""
    directory: ""
    pidfile: ""
    use-syslog: no
    module-config: "iterator"
    ede: yes
    do-not-query-localhost: no
    local-zone: "app.example." redirect
    local-data: "app.example. CNAME web.service.consul."
stub-zone:
    name: "."
    stub-addr: 127.0.0.3
"#;

fn start(command: &mut Command, address: &str) -> Process {
    let mut process = Process::spawn(command);
    process.wait_until("the resolver", |_| Dns::new(address.parse().unwrap()).connect().is_ok());
    process
}

fn unbound(more: &str) -> Process {
    let settings = NamedTempFile::new().unwrap();
    std::fs::write(&settings, UNBOUND.to_owned() + more).unwrap();
    start(program("unbound").args(["-d", "-c"]).arg(settings.path()), "127.0.0.2:53")
}

/// It has no upstream of its own.
fn dnsmasq(address: &str, rules: &[&str]) -> Process {
    let mut command = program("dnsmasq");
    command.args(["--no-daemon", "--no-resolv", "--no-hosts", "--conf-file=/dev/null", "--bind-interfaces"]);
    start(command.arg(format!("--listen-address={address}")).args(rules), &format!("{address}:53"))
}

fn dig(server: &str, name: &str) -> String {
    run(program("dig").args([&format!("@{server}"), name])).success()
}

fn on_port_53() -> keyway::Builder {
    Keyway::builder().dns("127.0.0.1:53").catalog(json!({"services": [{"name": "web", "address": "10.0.0.1"}]}))
}

#[test]
fn a_cname_that_unbound_cannot_follow_ends_at_the_service() {
    in_namespace(|| {
        let _root = Keyway::builder().dns("127.0.0.3:53").arg("--demo").settings("domain = 'service.consul'").start();
        let _unbound = unbound("stub-zone:\n    name: service.consul\n    stub-addr: 127.0.0.3\n");
        let _keyway = on_port_53().args(["--forward", "127.0.0.2"]).start();
        let direct = dig("127.0.0.2", "app.example");
        assert!(direct.contains("status: NXDOMAIN") && direct.contains("CNAME"), "{direct}");
        let through = dig("127.0.0.1", "app.example");
        assert!(through.contains("status: NOERROR") && through.contains("A\t10.0.0.1"), "{through}");
    });
}

#[test]
fn unbounds_extended_error_reaches_dig() {
    in_namespace(|| {
        let _unbound = unbound("server:\n    access-control: 127.0.0.0/8 refuse\n");
        let _keyway = on_port_53().args(["--forward", "127.0.0.2"]).start();
        for _ in ["forwarded", "kept"] {
            let reply = dig("127.0.0.1", "www.example");
            assert!(reply.contains("status: SERVFAIL") && reply.contains("EDE: 18 (Prohibited)"), "{reply}");
        }
    });
}

#[test]
fn from_a_boot_without_a_network_to_a_vpn() {
    in_namespace(|| {
        cover_file("/etc/resolv.conf", "nameserver 127.0.0.1\n");
        let gateway = Keyway::builder().arg("--demo").start();
        let keyway = Keyway::builder()
            .dns("127.0.0.1:53")
            .args(["--feed", &format!("http://gateway.corp.example:{}", gateway.addr("http").port())])
            .args(["--forward", "/etc/resolv.conf"])
            .start_unready();
        assert!(keyway.wait_for_state("failed").contains("cannot resolve gateway.corp.example"));
        assert!(dig("127.0.0.1", "www.example").contains("status: SERVFAIL"));
        assert!(dig("127.0.0.1", "localhost").contains("A\t127.0.0.1"));

        // The lease is written before the server can be reached.
        std::fs::write("/etc/resolv.conf", "nameserver 127.0.0.1\nnameserver 127.0.0.4\n").unwrap();
        eventually_eq("the upstream to be named", || keyway.problems(), ["upstream 127.0.0.4:53"]);
        let _home = dnsmasq("127.0.0.4", &["--local=/#/", "--host-record=www.example,192.0.2.1,300"]);
        eventually_eq("the home network", || Dns::new(ports::loopback(53)).addresses("www.example"), ["192.0.2.1"]);

        let records =
            ["--local=/#/", "--host-record=www.example,192.0.2.2", "--host-record=gateway.corp.example,127.0.0.1"];
        let _office = dnsmasq("127.0.0.5", &records);
        std::fs::write("/etc/resolv.conf", "nameserver 127.0.0.1\nnameserver 127.0.0.5\n").unwrap();
        keyway.wait_for_state("live");
        assert!(dig("127.0.0.1", "www.example").contains("A\t192.0.2.2"));
        assert!(dig("127.0.0.1", "web.service.consul").contains("A\t10.0.0.11"));
        assert!(keyway.problems().is_empty());
    });
}

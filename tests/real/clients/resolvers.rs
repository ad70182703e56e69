//! Unbound and dnsmasq in front of keyway, with the files in deploy/unbound and deploy/dnsmasq.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::{addresses, catalog, instances, shipped};
use crate::support::ports::loopback;
use crate::support::*;

/// The strictest settings, and a root zone that leads nowhere. The trust anchor is made up: with it,
/// only a zone that is declared insecure can pass validation.
const UNBOUND_MAIN: &str = r#"
server:
    interface: 127.0.0.1
    username: ""
    chroot: ""
    directory: ""
    pidfile: ""
    use-syslog: no
    verbosity: 3
    infra-cache-min-rtt: 4000
    qname-minimisation: yes
    qname-minimisation-strict: yes
    use-caps-for-id: yes
    private-address: 10.0.0.0/8
    trust-anchor: ". DS 1 8 2 0000000000000000000000000000000000000000000000000000000000000000"
stub-zone:
    name: "."
    stub-addr: 127.0.0.1@9
"#;

pub fn resolver() -> Dns {
    Dns::new(loopback(53)).edns(1232)
}

fn start_resolver(command: &mut Command) -> Process {
    let mut process = Process::spawn(command);
    process.wait_until("the resolver", |_| resolver().connect().is_ok());
    process
}

fn unbound() -> Process {
    unbound_with(&shipped("unbound/keyway.conf"))
}

pub fn unbound_with(file: &Path) -> Process {
    let folder = TempDir::new().unwrap();
    let main = folder.path().join("unbound.conf");
    let include = format!("include-toplevel: {file:?}\n");
    fs::write(&main, UNBOUND_MAIN.to_owned() + &include).unwrap();
    start_resolver(program("unbound").args(["-d", "-c"]).arg(main))
}

fn dnsmasq_with(file: &Path) -> Process {
    start_resolver(
        program("dnsmasq")
            .args(["--no-daemon", "--no-resolv", "--no-hosts", "--stop-dns-rebind", "--bogus-priv"])
            .arg(format!("--conf-file={}", file.display())),
    )
}

fn assert_serves_the_catalog(keyway: &Keyway) {
    let dns = resolver();
    for name in ["web.service.consul", "v1.web.service.dc1.consul", "WeB.service.consul"] {
        assert_eq!(dns.addresses(name), addresses("10.0.1", 20), "{name}");
    }
    assert_eq!(dns.ask("six.service.consul", AAAA).addresses(), ["fd00::6"]);

    for name in ["_web._tcp.service.consul", "_web._v1.service.dc1.consul", "_web._tcp.consul"] {
        let records = dns.ask(name, SRV).srv();
        let targets: Vec<_> = records.iter().flat_map(|srv| dns.addresses(&srv.3)).collect();
        assert_eq!(targets, addresses("10.0.1", 20), "{name}");
    }
    assert!(dns.ask("big.service.consul", SRV).truncated());
    assert_eq!(dns.tcp().ask("big.service.consul", SRV).srv().len(), 100);

    assert!(dns.ask("web.service.consul", AAAA).is_nodata());
    assert!(dns.ask("nope.service.consul", A).is_nxdomain());
    assert!(dns.ask("down.service.consul", A).is_nxdomain());

    // Neither an answer nor a miss stays in the resolver's cache.
    keyway.write_catalog(json!({"services": instances("down", &addresses("10.0.3", 1))}));
    eventually_eq("the recovered service", || dns.addresses("down.service.consul"), ["10.0.3.1"]);
    eventually("the removed service to go", || dns.ask("web.service.consul", A).is_nxdomain());
}

#[test]
fn unbound_resolves_with_strict_minimisation_and_mixed_case() {
    in_namespace(|| {
        let keyway = Keyway::builder().no_listen_flags().catalog(catalog()).start();
        let unbound = unbound();
        assert_serves_the_catalog(&keyway);

        let log = unbound.stderr().to_lowercase();
        assert!(log.contains("sending query: service.consul. a in"), "Unbound did not minimise");
        // Unbound would hide a reply in the wrong case by asking again.
        assert!(!log.contains("capsforid") && !log.contains("wrong 0x20"));
    });
}

/// The control for the test above: these settings do break a server that denies parent names.
#[test]
fn the_same_unbound_cannot_resolve_through_consul() {
    in_namespace(|| {
        let _consul = Consul::builder().hcl("ports{dns=8653}").start();
        let name = "consul.service.consul";
        assert_eq!(Dns::new(loopback(8653)).addresses(name), ["127.0.0.1"]);
        let _unbound = unbound();
        assert_eq!(resolver().ask(name, A).code(), NXDomain);
    });
}

#[test]
fn dnsmasq_resolves_with_rebinding_protection_on() {
    in_namespace(|| {
        let keyway = Keyway::builder().no_listen_flags().catalog(catalog()).start();
        let _dnsmasq = dnsmasq_with(&shipped("dnsmasq/keyway.conf"));
        assert_serves_the_catalog(&keyway);
    });
}

#[test]
fn the_examples_add_an_alternative_domain_and_a_reverse_zone() {
    in_namespace(|| {
        let builder = Keyway::builder().no_listen_flags().settings("alt_domains = ['consul.example.com']");
        let keyway = builder.catalog(catalog()).start();
        for (name, start) in [("unbound", unbound_with as fn(&Path) -> Process), ("dnsmasq", dnsmasq_with)] {
            // A comment has a space after its `#`, and an example has none.
            let enabled = |line: &str| match line.trim_start().strip_prefix('#') {
                Some(example) if example.starts_with(char::is_alphabetic) => format!("{example}\n"),
                _ => format!("{line}\n"),
            };
            let text = fs::read_to_string(shipped(&format!("{name}/keyway.conf"))).unwrap();
            keyway.write(name, text.lines().map(enabled).collect::<String>());
            let _resolver = start(&keyway.path(name));

            for domain in ["consul", "consul.example.com"] {
                assert_eq!(resolver().addresses(&format!("web.service.{domain}")), addresses("10.0.1", 20), "{name}");
            }
            let pointers = resolver().ask("7.1.0.10.in-addr.arpa", PTR).answer_lines();
            assert_eq!(pointers, ["7.1.0.10.in-addr.arpa. 0 IN PTR web.service.dc1.consul."], "{name}");
        }
    });
}

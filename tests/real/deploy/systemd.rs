//! The files in deploy/systemd and deploy/systemd-resolved, under a real systemd.

use std::fs;
use std::time::Duration;

use super::host::Host;
use crate::support::ports::loopback;
use crate::support::wait::DEADLINE;
use crate::support::*;

const WEB: &str = "web.service.consul";
const UNITS: &str = "/etc/systemd/system";
const SETTINGS: &str = "/etc/keyway/keyway.toml";
const SOURCE: &str = "log.queries = true\n[[source]]\ntype = 'file'\npaths = ['/etc/keyway/catalog.toml']\n";

#[test]
fn the_units_run_under_systemd() {
    in_namespace(|| {
        let host = Host::boot();
        host.write(SETTINGS, SOURCE);
        host.write("/etc/keyway/catalog.toml", "[[services]]\nname = 'web'\naddress = '10.0.0.5'\nport = 80\n");
        for unit in ["systemd/keyway.service", "systemd/keyway.socket", "systemd-resolved/keyway-resolved.service"] {
            host.install(unit, UNITS);
        }
        host.run("systemctl daemon-reload").success();
        host.run("systemctl start keyway.socket keyway.service").success();

        restarts_lose_no_query(&host);
        a_bad_reload_fails_and_a_good_one_applies(&host);
        let _upstream = start_resolved_with_an_uplink(&host);
        the_link_gets_only_consul(&host);
        the_drop_in_leaves_dnssec_on(&host);
    });
}

fn nameserver() -> Dns {
    Dns::new(loopback(53)).timeout(DEADLINE)
}

fn resolved() -> Dns {
    Dns::new("127.0.0.53:53".parse().unwrap()).timeout(Duration::from_secs(10))
}

fn main_pid(host: &Host) -> String {
    host.run("systemctl show --value --property MainPID keyway").success().trim().to_owned()
}

fn restarts_lose_no_query(host: &Host) {
    eventually_eq("the first answer", || nameserver().ask(WEB, A).addresses(), ["10.0.0.5"]);
    let status = fs::read_to_string(host.path(&format!("/proc/{}/status", main_pid(host)))).unwrap();
    assert!(!status.contains("Uid:\t0\t") && status.contains("Seccomp:\t2"), "{status}");

    let steady = Steady::start(nameserver(), WEB, A);
    steady.wait_for_more(2);
    host.run("systemctl restart keyway").success();
    steady.wait_for_more(2);
    assert!(steady.replies().iter().all(|reply| reply.addresses() == ["10.0.0.5"]));
    assert!(host.path("/var/lib/private/keyway/catalog.state").exists());

    let crashed = main_pid(host);
    host.run("systemctl kill --signal KILL keyway").success();
    eventually("another process", || ![crashed.as_str(), "0"].contains(&main_pid(host).as_str()));
    assert_eq!(nameserver().addresses(WEB), ["10.0.0.5"]);
}

fn a_bad_reload_fails_and_a_good_one_applies(host: &Host) {
    eventually("the start to end", || host.run("systemctl is-active keyway").code == Some(0));
    let pid = main_pid(host);
    for bad in ["typo = 1", "http.token_file = '/etc/keyway/missing'"] {
        host.write(SETTINGS, format!("{bad}\n{SOURCE}"));
        host.run("systemctl reload keyway").failure();
    }
    host.write(SETTINGS, format!("alt_domains = ['other']\n{SOURCE}"));
    host.run("systemctl reload keyway").success();
    eventually_eq("the new domain", || nameserver().ask("web.service.other", A).addresses(), ["10.0.0.5"]);
    assert_eq!(main_pid(host), pid);
}

/// The uplink's server gives every name an address, unsigned.
fn start_resolved_with_an_uplink(host: &Host) -> Process {
    let flags = "--no-daemon --conf-file=/dev/null --no-resolv --no-hosts --bind-interfaces \
        --listen-address=127.0.0.1 --port=5300 --address=/#/192.0.2.9";
    let mut upstream = Process::spawn(program("dnsmasq").args(flags.split_whitespace()));
    upstream.wait_until("the uplink's server", |_| Dns::new(loopback(5300)).connect().is_ok());
    host.write("/etc/systemd/resolved.conf", "[Resolve]\nDNSSEC=yes\nFallbackDNS=\nLLMNR=no\nMulticastDNS=no\n");
    for line in [
        "ip link add name uplink type veth peer name uplink-peer",
        "ip link set dev uplink-peer up",
        "ip link set dev uplink up",
        "ip address add 192.0.2.1/32 dev uplink",
        "systemctl start systemd-resolved",
        "resolvectl dns uplink 127.0.0.1:5300",
    ] {
        host.run(line).success();
    }
    upstream
}

/// Gives whether keyway was asked for a name that is not its own. `label` keeps such names apart.
fn assert_resolves_and_validates(host: &Host, label: &str) -> bool {
    eventually_eq("consul through resolved", || resolved().ask(WEB, A).addresses(), ["10.0.0.5"]);
    // resolved exempts `internal` from validation, and the unsigned `org` must fail it.
    eventually_eq("another name", || resolved().ask(&format!("{label}.internal"), A).addresses(), ["192.0.2.9"]);
    let refusal = host.run(&format!("resolvectl query {label}.example.org")).failure();
    assert!(refusal.contains("DNSSEC validation failed"), "{refusal}");

    let last = format!("last-{}.service.consul", fastrand::u64(..));
    assert_eq!(resolved().ask(&last, A).code(), NXDomain);
    let journal = || host.run("journalctl --no-pager --unit keyway").success();
    eventually("the last query to be logged", || journal().contains(&last));
    journal().contains(label)
}

fn the_link_gets_only_consul(host: &Host) {
    host.run("systemctl start keyway-resolved").success();
    assert!(!assert_resolves_and_validates(host, "by-link"));
    host.run("systemctl restart systemd-resolved").success();
    assert!(!assert_resolves_and_validates(host, "after-restart"));
    host.run("systemctl stop keyway-resolved").success();
    host.run("ip link show dev keyway").failure();
}

fn the_drop_in_leaves_dnssec_on(host: &Host) {
    host.install("systemd-resolved/keyway.conf", "/etc/systemd/resolved.conf.d");
    host.install("systemd-resolved/keyway.negative", "/etc/dnssec-trust-anchors.d");
    host.run("systemctl restart systemd-resolved").success();
    assert!(assert_resolves_and_validates(host, "by-drop-in"), "the drop-in says that keyway gets other names too");
}

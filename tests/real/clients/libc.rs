//! Unchanged programs on glibc and musl, with keyway as the only nameserver in resolv.conf.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::{addresses, catalog};
use crate::support::namespace::cover_file;
use crate::support::*;

/// Before a short name is found, it must miss once through the upstream and once in keyway's zone.
const RESOLV_CONF: &str = "nameserver 127.0.0.1
search corp.example node.consul service.consul
options ndots:2
";
const NO_SUCH_NAME: Option<i32> = Some(2);

/// keyway on port 53, and the upstream to which it forwards. That knows only `wiki.corp.example`.
fn only_nameserver() -> (Keyway, Process) {
    let address = free_addr();
    let mut upstream = Process::spawn(
        program("dnsmasq")
            .args(["--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts"])
            .args(["--local=/#/", "--host-record=wiki.corp.example,192.0.2.7"])
            .arg(format!("--port={}", address.port())),
    );
    upstream.wait_until("the upstream", |_| Dns::new(address).try_ask("wiki.corp.example", A).is_ok());
    cover_file("/etc/resolv.conf", RESOLV_CONF);
    let keyway = Keyway::builder().catalog(catalog()).dns("127.0.0.1:53");
    (keyway.args(["--forward", &address.to_string()]).start(), upstream)
}

/// The distinct addresses that start the lines of a successful lookup, in numeric order.
fn found(output: Output) -> Vec<String> {
    let first_word = |line: &str| line.split_whitespace().next().unwrap().parse().unwrap();
    let addresses: BTreeSet<IpAddr> = output.success().lines().map(first_word).collect();
    addresses.iter().map(IpAddr::to_string).collect()
}

fn assert_resolves(lookup: impl Fn(&str) -> Output) {
    for name in ["web", "v1.web", "web.service.consul", "WEB.service.dc1.consul."] {
        assert_eq!(found(lookup(name)), addresses("10.0.1", 20), "{name}");
    }
    assert_eq!(found(lookup("six")), ["fd00::6"]);
    assert_eq!(found(lookup("wiki")), ["192.0.2.7"]);
    for name in ["nope", "down", "typo.web"] {
        assert_eq!(lookup(name).code, NO_SUCH_NAME, "{name}");
    }
}

#[test]
fn glibc_sees_every_instance_through_the_search_list() {
    in_namespace(|| {
        let _servers = only_nameserver();
        let getent = |name: &str| run(program("getent").args(["-s", "dns", "ahosts", name]));
        assert_resolves(getent);
        assert_eq!(found(getent("big")), addresses("10.0.2", 100));
    });
}

#[test]
fn musl_sees_every_instance_through_the_search_list() {
    in_namespace(|| {
        let (keyway, _upstream) = only_nameserver();
        keyway.write("resolve.c", include_str!("resolve.c"));
        let compile = ["-static", "-o", "resolve", "resolve.c"];
        run(program("musl-gcc").current_dir(keyway.folder()).args(compile)).success();
        let resolve = |name: &str| run(process::isolated(keyway.path("resolve")).arg(name));
        assert_resolves(resolve);

        // Before 1.2.4 musl has no TCP fallback, and lives on what the truncated packet holds.
        let (some, all) = (found(resolve("big")), addresses("10.0.2", 100));
        assert!(some.len() >= 29 && some.iter().all(|address| all.contains(address)), "{some:?}");
    });
}

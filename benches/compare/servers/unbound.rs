//! Unbound as a forwarding cache with one thread. It knows of no server beyond loopback.

use std::net::SocketAddr;

use super::{Place, Server};
use crate::machine::Core;
use crate::support::program;

/// `known` is a name that the upstream resolves.
pub fn start(upstream: SocketAddr, known: &str) -> Server {
    let place = Place::new();
    let (port, upstream) = (place.dns.port(), upstream.port());
    // Without the validator, since keyway does not validate either.
    let settings = format!(
        r#"server:
    interface: 127.0.0.1@{port}
    num-threads: 1
    module-config: "iterator"
    msg-cache-size: 32m
    rrset-cache-size: 64m
    so-rcvbuf: 4m
    do-ip6: no
    do-not-query-localhost: no
    outgoing-interface: 127.0.0.1
    root-hints: "root.hints"
    username: ""
    chroot: ""
    directory: ""
    pidfile: ""
    use-syslog: no
forward-zone:
    name: "."
    forward-addr: 127.0.0.1@{upstream}
"#
    );
    place.write("unbound.conf", settings);
    place.write("root.hints", ". 3600 NS root.\nroot. 3600 A 127.0.0.1\n".to_owned());
    place.spawn(Core::Server, program("unbound").args(["-d", "-c", "unbound.conf"])).once_it_resolves(known)
}

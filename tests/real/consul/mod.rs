//! The Consul source, through the real binary.

mod access;
mod documented;
mod fake;
mod faults;
mod federation;
mod history;
mod in_use;
mod interruptions;
mod isolation;
mod kv;
mod mirror;
mod newer;
mod proxy;
mod tap;

use crate::support::keyway::Builder;
use crate::support::*;

const READ_ALL: &str = r#"service_prefix "" {policy="read"} node_prefix "" {policy="read"}"#;
/// The Extended DNS Error for a stale answer.
const STALE: Option<u16> = Some(3);

fn following(url: &str) -> Builder {
    Keyway::builder().args(["--consul", url])
}

/// With further keys for the source.
fn following_with(url: &str, keys: &str) -> Builder {
    Keyway::builder().settings(format!("[[source]]\ntype = 'consul'\naddresses = ['{url}']\n{keys}"))
}

fn web(number: u16) -> Instance {
    Instance::new("web", &format!("10.0.0.{number}"), 8000 + number)
}

fn fleet(services: u16) -> impl Iterator<Item = Instance> {
    (0..services).map(|number| Instance::new(&format!("svc-{number:04}"), &format!("10.1.0.{}", number % 50), 9000))
}

fn web_proxy() -> Instance {
    let proxy = Instance::new("web-proxy", "10.0.0.1", 21000).field("Kind", "connect-proxy");
    proxy.field("Proxy", json!({"DestinationServiceName": "web"}))
}

fn ask(keyway: &Keyway, name: &str) -> Reply {
    keyway.dns().edns(4096).ask(&format!("{name}.consul"), SRV)
}

#[track_caller]
fn wait_for_ports(keyway: &Keyway, name: &str, ports: &[u16]) {
    let read = || {
        let reply = ask(keyway, name);
        (reply.code(), reply.ports(), reply.extended_error())
    };
    eventually_eq(name, read, (if ports.is_empty() { NXDomain } else { NoError }, ports.to_vec(), None));
}

fn source(keyway: &Keyway) -> Value {
    keyway.json("/status")["Sources"][0].clone()
}

#[track_caller]
fn wait_for_fault(keyway: &Keyway, state: &str, cause: &str) {
    let read = || {
        let source = source(keyway);
        let error = source["Error"].as_str().unwrap_or_default();
        (source["State"].clone(), if error.contains(cause) { cause } else { error }.to_owned())
    };
    eventually_eq("a fault in /status", read, (json!(state), cause.to_owned()));
    keyway.wait_for_log(cause);
}

/// A Consul that also serves HTTPS to clients with a certificate, and that address.
fn with_mutual_tls(ca: &Ca) -> (Consul, std::net::SocketAddr) {
    let address = free_addr();
    let (port, ca, cert, key) = (address.port(), &ca.cert, &ca.server.cert, &ca.server.key);
    let hcl =
        format!("ports{{https={port}}} verify_incoming_https=true ca_file={ca:?} cert_file={cert:?} key_file={key:?}");
    (Consul::builder().hcl(hcl).start(), address)
}

fn client_tls(ca: &Ca) -> String {
    format!("tls = {{ ca_file = {:?}, cert_file = {:?}, key_file = {:?} }}", ca.cert, ca.client.cert, ca.client.key)
}

//! Real resolvers and load balancers as keyway's clients. Those with a file under deploy/ run in a
//! namespace, so that the file is used as it is, default ports included.

pub mod backend;
mod dig;
mod haproxy;
mod libc;
mod nginx;
mod resolvers;
mod steering;
#[cfg(feature = "xds")]
mod xds;

use std::net::TcpStream;
use std::path::{Path, PathBuf};

use crate::support::ports::loopback;
use crate::support::{Http, Process, Value, json};

/// Where the load balancers' shipped files listen.
const FRONTEND_PORT: u16 = 8000;

fn shipped(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy").join(file)
}

/// A client for a load balancer that has just been started.
fn frontend(balancer: &mut Process) -> Http {
    let address = loopback(FRONTEND_PORT);
    balancer.wait_until("the frontend", |_| TcpStream::connect(address).is_ok());
    Http::new(&format!("http://{address}"))
}

/// `<network>.1` to `<network>.<count>`.
fn addresses(network: &str, count: u8) -> Vec<String> {
    (1..=count).map(|host| format!("{network}.{host}")).collect()
}

/// Catalog-file entries for a service with one instance at each address, on port 8080 and tagged `v1`.
fn instances(service: &str, addresses: &[String]) -> Vec<Value> {
    let entry = |address| {
        let id = format!("{service}-{address}");
        json!({"name": service, "id": id, "address": address, "port": 8080, "tags": ["v1"]})
    };
    addresses.iter().map(entry).collect()
}

/// `web` with 20 IPv4 instances, `big` with more than fit a 1232-byte packet, `six` with only
/// IPv6, and `down` with nothing healthy.
fn catalog() -> Value {
    let mut services = instances("web", &addresses("10.0.1", 20));
    services.extend(instances("big", &addresses("10.0.2", 100)));
    services.push(json!({"name": "six", "address": "fd00::6", "port": 8080}));
    services.push(json!({"name": "down", "address": "10.0.3.1", "port": 8080, "status": "critical"}));
    json!({"services": services})
}

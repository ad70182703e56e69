//! What the tests and benchmarks share: the keyway binary, clients for it, and real peers.
//! Everything here is synchronous, stays on loopback, and panics when something goes wrong.

// Several targets include this folder, and each uses only a part of it.
#![allow(dead_code, unused_imports)]

pub mod consul;
pub mod dns;
pub mod http;
pub mod keyway;
pub mod namespace;
pub mod past;
pub mod ports;
pub mod process;
pub mod saved;
pub mod steady;
pub mod tls;
pub mod wait;
pub mod wire;
#[cfg(feature = "xds")]
pub mod xds;

pub use self::consul::{Consul, Instance};
pub use self::dns::{Dns, Reply};
pub use self::http::{Http, Response};
pub use self::keyway::Keyway;
pub use self::namespace::in_namespace;
pub use self::ports::{free_addr, free_port};
pub use self::process::{Output, Process, program, run, write_atomically};
pub use self::steady::Steady;
pub use self::tls::Ca;
pub use self::wait::{eventually, eventually_eq, eventually_some};
pub use self::wire::Wire;
pub use hickory_proto::op::ResponseCode::{self, NXDomain, NoError, Refused, ServFail};
pub use hickory_proto::rr::RecordType::{self, A, AAAA, ANY, CNAME, NS, PTR, SOA, SRV, TXT};
pub use nix::sys::signal::Signal;
pub use serde_json::{Value, json};

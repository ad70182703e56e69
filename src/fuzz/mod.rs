//! What must hold for any input. The targets under `fuzz/` call these, and so does a quick test.

#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use hickory_proto::op::Message;
use hickory_proto::rr::RecordType;
use tokio::runtime::Runtime;

use crate::catalog::{Address, Instance, Node, Status};
use crate::dns::fixture::{Fixture, Transport, question};
pub use crate::http::fuzz_filter as filter;
use crate::key::{Domain, Key, Scope};
use crate::lookup::fixture::at;
use crate::lookup::{Asker, View};

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap());

static SERVER: LazyLock<Fixture> = LazyLock::new(|| {
    let meta = [("note", "`".repeat(200))].into_iter().collect();
    let node = Node { name: "a.example".into(), address: Address::parse("10.1.0.1"), meta, ..Node::default() };
    let webs = (1..40).map(|last| at("web", &format!("10.0.0.{last}"), 80).tagged(&["v1.2", "keyway-weighted=true"]));
    let others = [
        at("web", "fd00::1", 81).tagged(&["udp", "keyway-priority=2"]),
        Instance { address: None, ..at("db", "", 5432) }.on(node),
        at("down", "10.0.1.1", 80).checked("http", Status::Critical),
        at("alias", "web.service.consul", 80),
    ];
    RUNTIME.block_on(Fixture::serving(webs.chain(others)))
});

/// Any packet gets no reply, or one that hickory can read and that fits the client's size.
pub fn packet(packet: &[u8]) {
    let query = Message::from_vec(packet).ok();
    for transport in [Transport::Udp, Transport::Tcp] {
        let Some(bytes) = SERVER.reply(packet, transport) else {
            return assert!(packet.len() < 12 || packet[2] & 0x80 != 0, "a query got no reply");
        };
        let reply = Message::from_vec(&bytes).unwrap();
        assert_eq!(bytes[..2], packet[..2]);
        if let Some(query) = &query {
            assert!(transport == Transport::Tcp || bytes.len() <= query.max_payload().into());
            assert!(reply.queries.is_empty() || reply.queries == query.queries);
        }
    }
}

/// Any text is no key, or one that survives printing and can be looked up.
pub fn key(bytes: &[u8]) {
    let (text, domains) = (String::from_utf8_lossy(bytes), [Domain::consul()]);
    let snapshot = SERVER.catalog().snapshot();
    for key in [Key::from_path(&text).ok(), Key::from_name(&text, &domains)].into_iter().flatten() {
        View::new(&snapshot).lookup(&key, Asker::default()).ok();
        if let Some(name) = key.name(&domains[0]) {
            assert!(Key::from_name(&name, &domains).is_some(), "{name} does not parse");
        }
    }
    if let Ok(key) = Key::from_path(&text) {
        assert_eq!(Key::from_path(&key.to_string()), Ok(key));
    }
}

/// Any file is refused, or gives a catalog that can be served.
pub fn state(file: &[u8]) {
    static RESTORED: LazyLock<Fixture> = LazyLock::new(|| RUNTIME.block_on(Fixture::serving([])));
    crate::state::read(file);

    // With a right checksum, damage reaches the catalog instead of stopping at the door.
    let lines = file.split_inclusive(|byte| *byte == b'\n').filter(|line| !line.starts_with(b"{\"commit\""));
    let mut sealed: Vec<u8> = lines.flatten().copied().collect();
    sealed.extend(format!("{{\"commit\":{{\"crc32\":{}}}}}\n", crc32fast::hash(&sealed)).bytes());
    for saved in crate::state::read(&sealed[..]).sources.into_iter().flatten() {
        RUNTIME.block_on(RESTORED.catalog().sink("main").publish(saved.into_updates()));
        for service in RESTORED.catalog().snapshot().services() {
            let id = &service.service.id;
            let key = Key::service(Scope::new(id.datacenter.as_deref(), &id.namespace), &id.name);
            let cluster = format!("{}.{}.svc.cluster.local", id.name, id.namespace);
            let names = key.name(&Domain::consul()).into_iter().chain([cluster]);
            for name in names.filter(|name| crate::key::is_host_name(name)) {
                for kind in [RecordType::ANY, RecordType::SRV] {
                    let reply = RESTORED.reply(&question(&name, kind, Some(1232)), Transport::Udp);
                    assert!(reply.is_none_or(|bytes| bytes.len() <= 1232 && Message::from_vec(&bytes).is_ok()));
                }
            }
        }
    }
}

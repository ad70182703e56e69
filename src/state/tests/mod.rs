//! The format and the file on disk. The tests in tests/product cover restarts.

mod disk;
mod format;

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use super::Saved;
use crate::catalog::{Address, Contents, Instance, Node, Registration, ServiceId};

fn id(name: &str) -> ServiceId {
    ServiceId::new(None, "default", name)
}

/// One instance on each of the nodes with these numbers.
fn service(name: &str, nodes: impl IntoIterator<Item = u8>) -> Arc<Registration> {
    let instance = |number| {
        let address = Address::parse(&format!("10.0.0.{number}"));
        let node = Arc::new(Node { name: format!("n{number}").into(), address, ..Node::default() });
        Arc::new(Instance { id: name.into(), service: name.into(), node, port: 80, ..Instance::default() })
    };
    Arc::new(nodes.into_iter().map(instance).collect::<Vec<_>>().into())
}

fn source(name: &str, services: &[(&str, &[u8])]) -> Saved {
    let services = services.iter().map(|(name, nodes)| (id(name), service(name, nodes.iter().copied()))).collect();
    let current_at = UNIX_EPOCH + Duration::from_secs(1_700_000_000);
    Saved { name: name.into(), current_at, contents: Contents { services, ..Contents::default() } }
}

fn same(left: &[Saved], right: &[Saved]) -> bool {
    let parts = |source: &Saved| {
        let Contents { topology, services, nodes } = source.contents.clone();
        (source.name.clone(), source.current_at, topology, services, nodes)
    };
    left.iter().map(parts).eq(right.iter().map(parts))
}

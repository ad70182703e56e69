//! The format and the file on disk. The tests in tests/product cover restarts.

mod disk;
mod format;

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use super::Stored;
use crate::catalog::{Address, Contents, Identity, Instance, Node, PartName, Registration, ServiceId};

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

fn source(name: &str, services: &[(&str, &[u8])]) -> Stored {
    let services = services.iter().map(|(name, nodes)| (id(name), service(name, nodes.iter().copied()))).collect();
    let current_at = UNIX_EPOCH + Duration::from_secs(1_700_000_000);
    let (source, contents) =
        (Identity { name: name.into(), reads: Vec::new() }, Contents { services, ..Contents::default() });
    Stored { source, part: PartName::MAIN, current_at, has_synced: true, contents, lacks: None }
}

//! DNS answers, from catalog files.

mod external;
mod names;
mod policy;
mod protocol;
mod sizes;
mod transport;

use crate::support::{Value, json};

/// One service definition. `more` adds to it.
pub fn instance(name: &str, address: &str, port: u16, more: Value) -> Value {
    let id = format!("{name}-{address}-{port}");
    let mut definition = json!({"name": name, "id": id, "address": address, "port": port});
    definition.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    definition
}

pub fn catalog(instances: impl IntoIterator<Item = Value>) -> Value {
    json!({"services": instances.into_iter().collect::<Vec<_>>()})
}

/// Instances of `web`, each with its own address and port.
pub fn webs(count: u16) -> impl Iterator<Item = Value> {
    (1..=count).map(|n| instance("web", &format!("10.0.{}.{}", n / 256, n % 256), 10000 + n, json!({})))
}

pub const WEB: &str = "web.service.consul";

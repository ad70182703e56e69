//! An instance as a target of Prometheus's HTTP service discovery. The labels are those of its
//! Consul discovery, so that existing relabelling rules keep working.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::catalog::{Address, Meta};
use crate::http::views::ShownInstance;

#[derive(Serialize)]
pub struct TargetGroup {
    targets: [String; 1],
    labels: BTreeMap<String, String>,
}

pub fn target_group(entry: &ShownInstance) -> Option<TargetGroup> {
    let (endpoint, instance) = (&entry.endpoint, &entry.endpoint.instance);
    let text = |address: &Option<Address>| address.as_ref().map(Address::to_string).unwrap_or_default();
    let fixed = [
        ("address", text(&instance.node.address)),
        ("dc", endpoint.datacenter().unwrap_or_default().to_owned()),
        ("health", endpoint.status.as_str().to_owned()),
        ("namespace", endpoint.namespace().to_owned()),
        ("node", instance.node.name.to_string()),
        ("service", instance.service.to_string()),
        ("service_address", text(&instance.address)),
        ("service_id", instance.id.to_string()),
        ("service_port", instance.port.to_string()),
        ("tags", format!(",{},", instance.tags.join(","))),
    ];
    let labels = (fixed.into_iter().map(|(name, value)| (format!("__meta_consul_{name}"), value)))
        .chain(meta_labels("__meta_consul_metadata_", &instance.node.meta))
        .chain(meta_labels("__meta_consul_service_metadata_", &instance.meta))
        .chain([("__meta_keyway_source".to_owned(), entry.source.to_string())]);
    Some(TargetGroup { targets: [entry.target()?], labels: labels.collect() })
}

/// One label with a name that Prometheus does not accept would make it reject the whole list.
fn meta_labels(prefix: &str, meta: &Meta) -> impl Iterator<Item = (String, String)> {
    meta.iter().map(move |(key, value)| {
        (format!("{prefix}{}", key.replace(|one: char| !one.is_ascii_alphanumeric(), "_")), value.to_owned())
    })
}

//! A check's entry.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::specimen::SPECIMEN;
use super::{Indexes, Purpose, Shape};
use crate::catalog::{Check, Instance, Node, Status, Text};
use crate::http::consul::filter::{Record, Value};

pub struct CheckRow {
    pub node: Arc<Node>,
    /// `None` for a check of the node itself.
    pub instance: Option<Arc<Instance>>,
    pub check: Check,
}

#[derive(Hash, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct CheckEntry<'a> {
    node: &'a str,
    #[serde(rename = "CheckID")]
    check_id: &'a str,
    name: &'a str,
    status: &'a str,
    /// Always empty, since keyway does not keep it. Typed clients require the field.
    notes: &'a str,
    /// Kept only while the check is not passing.
    output: &'a str,
    /// Empty for a check of the node.
    #[serde(rename = "ServiceID")]
    service_id: &'a str,
    service_name: &'a str,
    #[schema(value_type = Vec<String>)]
    service_tags: &'a [Text],
    r#type: &'a str,
    #[serde(flatten)]
    indexes: Indexes,
}

impl CheckRow {
    pub fn of_instance(instance: &Arc<Instance>) -> impl Iterator<Item = Self> {
        let row = |check: &Check| Self {
            node: Arc::clone(&instance.node),
            instance: Some(Arc::clone(instance)),
            check: check.clone(),
        };
        instance.checks.iter().map(row)
    }

    pub fn of_node(node: &Arc<Node>, checks: &[Check]) -> impl Iterator<Item = Self> {
        checks.iter().map(|check| Self { node: Arc::clone(node), instance: None, check: check.clone() })
    }
}

impl Shape for CheckRow {
    type Entry<'a> = CheckEntry<'a>;

    const SIZE: usize = 280;

    fn entry(&self, purpose: Purpose) -> CheckEntry<'_> {
        CheckEntry::new(&self.node, self.instance.as_deref(), &self.check, purpose)
    }

    fn node(&self) -> &Node {
        &self.node
    }

    fn specimen() -> Self {
        let check = Check::new("check", "check", Status::Passing, "");
        Self { node: Arc::clone(&SPECIMEN.node), instance: Some(Arc::clone(&SPECIMEN)), check }
    }
}

impl<'a> CheckEntry<'a> {
    pub fn new(node: &'a Node, instance: Option<&'a Instance>, check: &'a Check, purpose: Purpose) -> Self {
        Self {
            node: &node.name,
            check_id: &check.id,
            name: &check.name,
            status: check.status.as_str(),
            notes: "",
            output: &check.output,
            service_id: instance.map_or("", |instance| &instance.id),
            service_name: instance.map_or("", |instance| &instance.service),
            service_tags: instance.map_or(&[], |instance| &instance.tags),
            r#type: check.r#type.as_str(),
            indexes: purpose.into(),
        }
    }
}

impl Record for CheckEntry<'_> {
    fn field(&self, name: &str) -> Option<Value<'_>> {
        Some(match name {
            "Node" => Value::Text(self.node),
            "CheckID" => Value::Text(self.check_id),
            "Name" => Value::Text(self.name),
            "Status" => Value::Text(self.status),
            "Output" => Value::Text(self.output),
            "ServiceID" => Value::Text(self.service_id),
            "ServiceName" => Value::Text(self.service_name),
            "ServiceTags" => Value::Texts(self.service_tags),
            "Type" => Value::Text(self.r#type),
            "Notes" | "Interval" | "Timeout" => Value::NotKept,
            _ => return None,
        })
    }
}

//! One catalog file's services and checks.

use serde::Deserialize;

use super::check::Definition;
use super::definition::{Host, Keys, Label};
use crate::catalog::{Instance, ServiceId, Status, Text, fold};
use crate::key::is_host_name;
use crate::text::{Node, Problem, Value, nearest, same_key};

const SERVICE_KEYS: [&str; 2] = ["services", "service"];
const CHECK_KEYS: [&str; 2] = ["checks", "check"];

#[derive(Debug, Default, PartialEq)]
pub struct Document {
    pub services: Vec<Service>,
    /// Those that stand outside any service.
    pub checks: Vec<Definition>,
}

#[derive(Debug, PartialEq)]
pub struct Service {
    pub id: ServiceId,
    /// Empty for this host.
    pub node: Text,
    /// Its ID is empty if none was given.
    pub instance: Instance,
    pub status: Option<Status>,
    pub checks: Vec<Definition>,
}

/// What stands beside the services and holds for them all, as in a catalog registration.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Shared {
    node: Text,
    address: Host,
    datacenter: Label,
}

impl Document {
    /// `None` if it says nothing of services or checks, as an empty file or an agent's settings do.
    pub fn read(root: &Node, notes: &mut Vec<Problem>) -> Result<Option<Self>, Problem> {
        // The body of a call to Consul's agent API is a bare definition.
        let is_bare = root.get("name").is_some() && SERVICE_KEYS.iter().all(|key| root.get(key).is_none());
        if is_bare || matches!(root.value, Value::List(_)) {
            let services = root.items().iter().map(|node| Service::read(node, &Shared::default(), notes));
            return Ok(Some(Self { services: services.collect::<Result<_, _>>()?, checks: Vec::new() }));
        }

        // Any other key may be one of an agent's settings, which share files with definitions.
        let known = [SERVICE_KEYS, CHECK_KEYS].concat();
        let mut is_catalog = false;
        for (key, node) in root.entries().iter().filter(|(_, node)| node.value != Value::Null) {
            match nearest(key, known.iter().copied()) {
                Some(near) if same_key(near, key) => is_catalog = true,
                Some(_) => return Err(Problem::unknown_key(key, &known).on_line(node.line)),
                None => {}
            }
        }
        if !is_catalog {
            return Ok(None);
        }
        let shared =
            ["node", "address", "datacenter"].iter().filter_map(|key| Some(((*key).into(), root.get(key)?.clone())));
        let shared: Shared = Node { line: root.line, value: Value::Table(shared.collect()) }.read()?;
        let services = under(root, &SERVICE_KEYS)
            .map(|(key, node)| Service::read(node, &shared, notes).map_err(|problem| problem.under(key)))
            .collect::<Result<_, _>>()?;
        Ok(Some(Self { services, checks: checks(root, notes)? }))
    }
}

impl Service {
    /// As it was written: its ID, or else its name.
    pub fn instance_id(&self) -> &Text {
        if self.instance.id.is_empty() { &self.instance.service } else { &self.instance.id }
    }

    fn read(node: &Node, shared: &Shared, notes: &mut Vec<Problem>) -> Result<Self, Problem> {
        let mut keys: Keys = node.read_foreign(notes)?;
        if keys.name.is_empty() {
            return Err(node.problem("the service has no name: add `name`"));
        }
        if !is_host_name(&keys.name) || keys.name.contains('.') {
            let rule = "DNS takes up to 63 ASCII letters, digits, - and _";
            notes.push(node.problem(format!("{:?} is served over HTTP only: {rule}", keys.name)));
        }
        keys.address.0 = keys.address.0.or_else(|| shared.address.0.clone());
        let datacenter = keys.datacenter.0.as_ref().or(shared.datacenter.0.as_ref()).cloned();
        Ok(Self {
            id: ServiceId { datacenter, namespace: keys.namespace(), name: fold(&keys.name) },
            node: if keys.node.is_empty() { &shared.node } else { &keys.node }.clone(),
            status: keys.status,
            checks: checks(node, notes)?,
            instance: keys.into_instance(),
        })
    }
}

fn checks(parent: &Node, notes: &mut Vec<Problem>) -> Result<Vec<Definition>, Problem> {
    // Programs write an empty table for no check.
    let is_empty = |node: &Node| matches!(&node.value, Value::Table(entries) if entries.is_empty());
    under(parent, &CHECK_KEYS)
        .filter(|(_, node)| !is_empty(node))
        .map(|(key, node)| Definition::read(node, notes).map_err(|problem| problem.under(key)))
        .collect()
}

/// Every item under any of these keys.
fn under<'a>(parent: &'a Node, keys: &'a [&str]) -> impl Iterator<Item = (&'a str, &'a Node)> {
    let entries = parent.entries().iter().filter(|(key, _)| keys.iter().any(|known| same_key(known, key)));
    let items = entries.flat_map(|(key, node)| node.items().iter().map(move |item| (key.as_str(), item)));
    items.filter(|(_, item)| item.value != Value::Null)
}

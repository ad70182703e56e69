//! One catalog file: its services, its checks, and the agent's settings beside them.

use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;

use super::agent::{self, Setting};
use super::check::Definition;
use super::definition::{HostName, Keys, Label};
use super::mesh::{self, Sidecar};
use super::stored::{Builder, Services};
use crate::catalog::{Instance, ServiceId, Status, Text, fold};
use crate::key::is_host_name;
use crate::text::{Format, Node, Problem, Tree, Value, nearest, same_key};

const MAX_LABEL: usize = 63;
const SERVICE_KEYS: [&str; 2] = ["services", "service"];
const CHECK_KEYS: [&str; 2] = ["checks", "check"];
const SHARED_KEYS: [&str; 3] = ["node", "address", "datacenter"];

#[derive(Debug, PartialEq)]
pub struct Document {
    pub path: Arc<Path>,
    /// Whether it speaks of services or checks at all, if only to list none.
    pub is_catalog: bool,
    /// It has no key at all, as after a failed write.
    pub is_blank: bool,
    pub services: Services,
    /// Those that stand outside any service.
    pub checks: Vec<Definition>,
    /// The agent's own.
    pub datacenter: Option<Text>,
    pub agent: Vec<Setting>,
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
    pub sidecar: Option<Arc<Sidecar>>,
}

/// What stands beside the services and holds for them all, as in a catalog registration.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Shared {
    node: Text,
    address: HostName,
    datacenter: Label,
}

impl Document {
    pub fn parse(path: Arc<Path>, format: Format, text: &str, notes: &mut Vec<Problem>) -> Result<Self, Problem> {
        let is_for_services = |key: &str| SERVICE_KEYS.iter().any(|known| same_key(known, key));
        let tree = Tree::parse(format, text, is_for_services)?;
        let (root, mut listed) = (&tree.root, Builder::default());
        let (services, own_checks, agent) = Default::default();
        let empty =
            Self { path, is_catalog: false, is_blank: false, services, checks: own_checks, datacenter: None, agent };
        // The body of a call to Consul's agent API is a bare definition.
        let is_bare = root.get("name").is_some() && SERVICE_KEYS.iter().all(|key| root.get(key).is_none());
        if is_bare || matches!(root.value, Value::List(_)) {
            tree.each_item(root, |node| Service::read(node, &Shared::default(), notes).map(|one| listed.push(one)))?;
            return Ok(Self { is_catalog: true, services: listed.finish(), ..empty });
        }

        let known = [SERVICE_KEYS, CHECK_KEYS].concat();
        let (mut is_catalog, mut of_agent) = (false, Vec::new());
        for (key, node) in root.entries().iter().filter(|(_, node)| node.value != Value::Null) {
            match nearest(key, known.iter().copied()) {
                Some(near) if same_key(near, key) => is_catalog = true,
                Some(_) => return Err(Problem::unknown_key(key, &known).on_line(node.line)),
                None if SHARED_KEYS.iter().any(|shared| same_key(shared, key)) => {}
                None => of_agent.push((key.as_str(), node)),
            }
        }
        if !is_catalog {
            let (datacenter, agent) = (agent::datacenter(root, notes), agent::read(of_agent.into_iter(), notes));
            return Ok(Self { is_blank: root.entries().is_empty(), datacenter, agent, ..empty });
        }

        let shared = SHARED_KEYS.iter().filter_map(|key| Some(((*key).into(), root.get(key)?.clone())));
        let shared: Shared = Node { line: root.line, value: Value::Table(shared.collect()) }.read()?;
        for (key, list) in root.entries().iter().filter(|(key, _)| is_for_services(key)) {
            tree.each_item(list, |node| {
                if node.value != Value::Null {
                    listed.push(Service::read(node, &shared, notes).map_err(|problem| problem.under(key))?);
                }
                Ok(())
            })?;
        }
        let document = Self { is_catalog, services: listed.finish(), checks: checks(root, notes)?, ..empty };
        // An agent has no keys `node` and `address`, so such a file describes some other host.
        if !shared.node.is_empty() || shared.address.0.is_some() {
            let reason = "not applied beside `node` or `address`";
            notes.extend(of_agent.iter().map(|(key, node)| node.problem(reason).under(key)));
            return Ok(document);
        }
        Ok(Self { datacenter: shared.datacenter.0, agent: agent::read(of_agent.into_iter(), notes), ..document })
    }

    /// Whether it says anything of the host that the services of its folder run on.
    pub fn describes_host(&self) -> bool {
        self.datacenter.is_some() || self.agent.iter().any(Setting::has_effect)
    }

    /// Whether the services of other files would be served differently without it.
    pub fn bears_on_others(&self) -> bool {
        let is_own = |id: &Text| self.services.iter().any(|service| service.instance_id() == *id);
        self.describes_host() || !self.checks.iter().all(|check| is_own(&check.service_id))
    }
}

impl Service {
    /// As it was written: its ID, or else its name.
    pub fn instance_id(&self) -> &Text {
        if self.instance.id.is_empty() { &self.instance.service } else { &self.instance.id }
    }

    fn read(node: &Node, shared: &Shared, notes: &mut Vec<Problem>) -> Result<Self, Problem> {
        let mut service = Self::read_keys(node, "", notes)?;
        service.instance.address = service.instance.address.or_else(|| shared.address.0.clone());
        service.id.datacenter = service.id.datacenter.or_else(|| shared.datacenter.0.clone());
        if service.node.is_empty() {
            service.node = shared.node.clone();
        }
        service.sidecar = Sidecar::read(node, &service, notes)?.map(Arc::new);
        Ok(service)
    }

    /// What the definition itself says, without its sidecar.
    pub fn read_keys(node: &Node, default_name: &str, notes: &mut Vec<Problem>) -> Result<Self, Problem> {
        let mut keys: Keys = node.read_foreign(notes)?;
        if keys.name.is_empty() {
            keys.name = default_name.into();
        }
        if keys.name.is_empty() {
            return Err(node.problem("the service has no name: add `name`"));
        }
        if keys.name.len() > MAX_LABEL {
            let rule = "a label in DNS has up to 63 bytes";
            notes.push(node.problem(format!("{:?} is served over HTTP only: {rule}", keys.name)));
        } else if !is_host_name(&keys.name) || keys.name.contains('.') {
            let risk = "so some resolvers will refuse to ask for it: use ASCII letters, digits, - and _";
            notes.push(node.problem(format!("{:?} is not a host name, {risk}", keys.name)));
        }
        if !matches!(keys.partition.as_str(), "" | "default") {
            notes.push(node.problem("not applied: a file's services are in the default partition").under("partition"));
        }
        Ok(Self {
            id: ServiceId {
                datacenter: keys.datacenter.0.clone(),
                namespace: keys.namespace(),
                name: fold(&keys.name),
            },
            node: keys.node.clone(),
            status: keys.status,
            checks: checks(node, notes)?,
            instance: keys.into_instance(mesh::kind(node, notes)),
            sidecar: None,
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

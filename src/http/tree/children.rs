//! What lies directly beneath a key.

use std::collections::BTreeSet;

use axum::http::StatusCode;

use super::find::Hit;
use crate::catalog::{Coverage, Supplies};
use crate::http::Failure;
use crate::http::views::Entry;
use crate::key::{DEFAULT_NAMESPACE, Key, Kind, Qualifier, Scope, Subject, encode_segment};
use crate::lookup::{Datacenter, Doubt, Found, Reach, Snapshot};

pub struct Child {
    /// Encoded, and with a trailing slash if it has children itself.
    pub segment: String,
    pub role: Role,
}

pub enum Role {
    Instance(Entry),
    /// Any other key without children.
    Leaf,
    Folder,
    /// A tag, which repeats some of its service's instances.
    Tag,
    /// A folder that repeats the local datacenter's, without naming it.
    Local,
    Datacenters,
    Nodes,
}

impl Child {
    fn folder(name: &str, role: Role) -> Self {
        Self { segment: format!("{}/", encode_segment(name)), role }
    }

    fn leaf(name: &str) -> Self {
        Self { segment: encode_segment(name).to_string(), role: Role::Leaf }
    }
}

pub fn children(snapshot: &Snapshot, key: &Key<'_>, hit: &Hit<'_>) -> Result<Vec<Child>, Failure> {
    children_near(snapshot, key, hit, "")
}

/// May leave out services whose names do not begin with `start`. confd reads a prefix for every
/// service of a template, and that must not sort the whole catalog.
pub fn children_near(snapshot: &Snapshot, key: &Key<'_>, hit: &Hit<'_>, start: &str) -> Result<Vec<Child>, Failure> {
    match hit {
        Hit::Instances(found) => Ok(of_service(snapshot, key, found)),
        Hit::Node(_) | Hit::Addr(_) => Ok(Vec::new()),
        Hit::Folder(reach) => {
            // Without all of a required source's data, a part of the list would pass for the whole.
            if snapshot.lacks_required() {
                return Err(Failure::cannot_tell(Doubt::Sources(snapshot)));
            }
            let children = of_folder(snapshot, key, *reach, start)?;
            if children.is_empty() {
                confirm_empty(snapshot)?;
            }
            Ok(children)
        }
    }
}

/// An empty list counts only if every source has had its say, the optional ones too.
pub fn confirm_empty(snapshot: &Snapshot) -> Result<(), Failure> {
    if snapshot.unavailable.is_empty() { Ok(()) } else { Err(Failure::cannot_tell(Doubt::Sources(snapshot))) }
}

/// Indexes, then the tags of all instances, served or not.
fn of_service(snapshot: &Snapshot, key: &Key<'_>, found: &Found<'_>) -> Vec<Child> {
    let indexes = found.served().iter().enumerate().map(|(index, endpoint)| Child {
        segment: index.to_string(),
        role: Role::Instance(Entry::new(snapshot, endpoint)),
    });
    let is_untagged = matches!(&key.subject, Subject::Instances { tags, .. } if tags.is_empty());
    let tags = found.services.iter().filter(|_| is_untagged).flat_map(|service| service.tags());
    indexes.chain(sorted(tags).map(|tag| Child::folder(tag, Role::Tag))).collect()
}

fn of_folder(snapshot: &Snapshot, key: &Key<'_>, reach: Reach<'_>, start: &str) -> Result<Vec<Child>, Failure> {
    let (scope, namespace) = (&key.scope, key.scope.namespace());
    let datacenters = || reach.datacenters(snapshot);
    let names = || sorted(snapshot.datacenters().filter_map(|datacenter| datacenter.name.as_deref()));
    let namespaces =
        || sorted(datacenters().flat_map(Datacenter::namespaces).filter(|name| *name != DEFAULT_NAMESPACE));
    let is_on_demand = datacenters().any(|datacenter| datacenter.coverage == Coverage::OnDemand);
    let qualifiers = [Qualifier::Peer, Qualifier::SamenessGroup, Qualifier::Partition, Qualifier::Port];
    let has_other_qualifier = qualifiers.into_iter().any(|qualifier| scope.get(qualifier).is_some());
    let is_unmirrored_namespace = snapshot.supplier.1 == Supplies::Namespaces
        && !datacenters().any(|datacenter| datacenter.has_namespace(namespace));

    Ok(match &key.subject {
        _ if is_on_demand || has_other_qualifier || is_unmirrored_namespace => return Err(unlistable(key)),
        Subject::Scope => {
            let is_root = *scope == Scope::default();
            let role = || if is_root { Role::Local } else { Role::Folder };
            let mut children = vec![Child::folder(Kind::SERVICE.keyword(), role())];
            if scope.get(Qualifier::Namespace).is_none() {
                let has_nodes = matches!(reach, Reach::One(_));
                children.extend(has_nodes.then(|| Child::folder(Kind::Node.keyword(), Role::Nodes)));
                children.extend(namespaces().next().map(|_| Child::folder(Qualifier::Namespace.label(), role())));
            }
            if is_root {
                children.push(Child::folder("datacenters", Role::Datacenters));
                children.extend(names().map(datacenter_folder));
            }
            children.sort_by(|a, b| a.segment.cmp(&b.segment));
            children
        }
        Subject::Qualifier(Qualifier::Datacenter) if scope.datacenter().is_none() => {
            names().map(|name| Child::folder(name, Role::Folder)).collect()
        }
        Subject::Qualifier(Qualifier::Namespace) if scope.get(Qualifier::Namespace).is_none() => {
            namespaces().map(|name| Child::folder(name, Role::Folder)).collect()
        }
        Subject::Datacenters(None) => names().map(Child::leaf).collect(),
        Subject::Datacenters(Some(_)) => Vec::new(),
        Subject::Folder(Kind::SERVICE) => {
            let services = datacenters().flat_map(|datacenter| datacenter.services(namespace));
            let names = services.map(|service| service.service.id.name.as_str()).filter(|name| name.starts_with(start));
            sorted(names).map(|name| Child::folder(name, Role::Folder)).collect()
        }
        Subject::Folder(Kind::Node) if matches!(reach, Reach::One(_)) => {
            let nodes = datacenters().flat_map(|datacenter| datacenter.nodes.names());
            sorted(nodes.map(|name| name.as_str())).map(Child::leaf).collect()
        }
        _ => return Err(unlistable(key)),
    })
}

/// Two segments, `dc/<name>/`, where the name alone would be misread.
fn datacenter_folder(name: &str) -> Child {
    let scope = Scope::new(Some(name), DEFAULT_NAMESPACE);
    Child { segment: scope.labels().map(|label| format!("{}/", encode_segment(label))).collect(), role: Role::Folder }
}

/// Without repeats, and without the empty name, which no key can spell.
fn sorted<'a>(names: impl Iterator<Item = &'a str>) -> impl Iterator<Item = &'a str> {
    names.filter(|name| !name.is_empty()).collect::<BTreeSet<_>>().into_iter()
}

fn unlistable(key: &Key<'_>) -> Failure {
    let message = format!("{key} is not wholly mirrored, so it cannot be listed; ask for a name beneath it");
    Failure::new(StatusCode::NOT_IMPLEMENTED, message)
}

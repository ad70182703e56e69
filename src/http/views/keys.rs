//! What a service's, a node's and a folder's key give.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::instance::{CheckView, InstanceView, NodeView};
use crate::key::{DEFAULT_NAMESPACE, Group, Key, Qualifier, Subject};
use crate::lookup::{Found, FoundNode, Snapshot};

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct FolderView {
    pub key: String,
    /// Null for the root.
    pub parent: Option<String>,
    /// What to append to the key. A child that has children of its own ends in a slash.
    pub children: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct ServiceView {
    #[serde(flatten)]
    pub head: ServiceHead,
    /// Send it back as `?index=` to wait for a change.
    pub index: u64,
    /// Those that are served, in index order.
    pub instances: Vec<InstanceView>,
}

/// The part of a [`ServiceView`] that is written before its instances are streamed.
#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct ServiceHead {
    #[serde(flatten)]
    pub folder: FolderView,
    /// The one that answered, after any failover; `all` or `*` if the key says so.
    pub datacenter: Option<String>,
    /// The key's DNS name, with the datacenter. Null if DNS cannot spell it.
    pub domain_internal: Option<String>,
    /// The service's public name, if it has one.
    pub domain: Option<String>,
    /// Whether any of it comes from a source that is down.
    pub stale: bool,
}

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct NodeKeyView {
    #[serde(flatten)]
    pub folder: FolderView,
    pub datacenter: Option<String>,
    pub domain_internal: Option<String>,
    pub stale: bool,
    /// What DNS would give; the IPv4 address if there are two.
    pub address: String,
    pub node: NodeView,
    pub checks: Vec<CheckView>,
}

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct AddrView {
    pub key: String,
    pub addresses: Vec<String>,
}

impl FolderView {
    pub fn new(key: &Key<'_>, children: Vec<String>) -> Self {
        let path = key.to_string();
        let parent = match &key.subject {
            // Printing the parent keeps the slash that marks an all-digit tag.
            Subject::Instances { group, name, tags, .. } if !tags.is_empty() => {
                let tags = tags.iter().take(tags.len() - 1).cloned().collect();
                let subject = Subject::Instances { group: *group, name: name.clone(), tags, index: None };
                Some(Key { scope: key.scope.clone(), subject }.to_string())
            }
            Subject::Alias { .. } => None,
            _ => path.rsplit_once('/').map(|(parent, _)| parent.to_owned()).filter(|parent| !parent.is_empty()),
        };
        Self { key: path, parent, children }
    }
}

impl ServiceHead {
    pub fn new(snapshot: &Snapshot, key: &Key<'_>, found: &Found<'_>, children: Vec<String>) -> Self {
        let service = &found.service.service;
        let everywhere = key.scope.datacenter().filter(|name| snapshot.datacenter(Some(name)).is_none());
        // A prepared query is defined where it was asked, wherever its instances came from.
        let is_query = matches!(key.subject, Subject::Instances { group: Group::Query, .. });
        let home = if is_query { &snapshot.local.name } else { &service.id.datacenter };
        // With a datacenter in it, the name would be the shadowed service's and not the alias.
        let home = home.as_deref().filter(|_| snapshot.rules.aliases.find(key).is_none());
        let (domain_internal, domain) = match service.route() {
            Some(route) => (route.internal.as_deref().map(Into::into), route.external.as_deref().map(Into::into)),
            None => (None, external_name(snapshot, key, found)),
        };
        Self {
            folder: FolderView::new(key, children),
            datacenter: everywhere.or(service.id.datacenter.as_deref()).map(Into::into),
            domain_internal: domain_internal.or_else(|| full_name(snapshot, key, home)),
            domain,
            stale: found.certainty.is_stale(),
        }
    }
}

impl NodeKeyView {
    pub fn new(snapshot: &Snapshot, key: &Key<'_>, found: &FoundNode<'_>) -> Self {
        let datacenter = found.datacenter.name.as_deref();
        let ip = found.addresses.iter().next().map(|ip| ip.to_string());
        Self {
            folder: FolderView::new(key, Vec::new()),
            datacenter: datacenter.map(Into::into),
            domain_internal: full_name(snapshot, key, datacenter),
            stale: found.certainty.is_stale(),
            address: ip.or(found.host.map(Into::into)).unwrap_or_default(),
            node: NodeView::new(found.node, datacenter),
            checks: CheckView::of_node(found.node).collect(),
        }
    }
}

/// In the primary domain.
pub fn dns_name(snapshot: &Snapshot, key: &Key<'_>) -> Option<String> {
    key.name(snapshot.rules.domains.first()?)
}

/// With its datacenter, so that it means the same wherever it is resolved.
fn full_name(snapshot: &Snapshot, key: &Key<'_>, datacenter: Option<&str>) -> Option<String> {
    let mut key = key.clone();
    let is_placed = key.scope.datacenter().or(key.scope.get(Qualifier::Peer)).is_some();
    if let Some(datacenter) = datacenter.filter(|_| !is_placed) {
        key.scope = key.scope.with(Qualifier::Datacenter, datacenter.to_owned());
    }
    dns_name(snapshot, &key)
}

fn external_name(snapshot: &Snapshot, key: &Key<'_>, found: &Found<'_>) -> Option<String> {
    let Subject::Instances { group: Group::Service, name, .. } = &key.subject else { return None };
    let local = snapshot.local.service(DEFAULT_NAMESPACE, name)?;
    let is_exposed = std::ptr::eq(&**local, found.service) && local.policy.external;
    snapshot.rules.external_domain.as_ref().filter(|_| is_exposed)?.child(name)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::catalog::{Registration, Route, ServiceId, Update};
    use crate::lookup::{Asker, Hit, View, fixture};

    #[tokio::test]
    async fn a_route_gives_both_names() {
        let catalog = fixture::catalog("", []).await;
        let route =
            Route { internal: Some("web.prod.svc.cluster.local".into()), external: Some("web.example.com".into()) };
        let registration = Arc::new(Registration { route: Some(Arc::new(route)), ..Registration::default() });
        catalog.sink("main").publish([Update::Upsert(ServiceId::new(None, "prod", "web"), registration)]).await;

        let (snapshot, key) = (catalog.snapshot(), Key::from_path("/_consul/ns/prod/service/web").unwrap());
        let Ok(Hit::Instances(found)) = View::new(&snapshot).lookup(&key, Asker::default()) else { panic!("unknown") };
        let head = ServiceHead::new(&snapshot, &key, &found, Vec::new());
        assert_eq!(head.domain_internal.unwrap(), "web.prod.svc.cluster.local");
        assert_eq!(head.domain.unwrap(), "web.example.com");
    }
}

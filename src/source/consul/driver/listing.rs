//! The requests for what Consul's read API shows and no mirror holds: a datacenter that is not
//! mirrored, and the checks of nodes that run no service.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::DatacenterReader;
use crate::catalog::{Instance, Listing, Node, Text};
use crate::source::Fault;
use crate::source::consul::api::{Mode, success};
use crate::source::consul::mirror::{Held, Lists};
use crate::source::consul::wire::{self, WireCheck};

impl DatacenterReader {
    /// Moves with every change to any check, though the list that it comes with is short.
    pub async fn index_of_checks(&self) -> Result<u64, Fault> {
        let read = self.api.fetch("/v1/health/state/warning", self.default_namespace(), Mode::Stale).await?;
        Ok(read.stamp.index)
    }

    /// Its nodes have nothing but a name and their checks.
    pub async fn node_checks(&self) -> Result<Listing, Fault> {
        let request = self.api.request("/v1/health/state/any", self.default_namespace(), Mode::Stale);
        let reply = self.api.remote.send(&request.query("filter", r#"ServiceID == """#)).await?;
        let body = success(reply).await?.bytes().await?;
        let listing = self.api.decode(body, |body, context| Ok(nodes_with(wire::list(body, context)?))).await?;
        if listing.nodes.is_empty() {
            self.require_rights().await?;
        }
        Ok(listing)
    }

    /// Sorted, so that the same catalog gives the same list.
    pub async fn all_instances(&self, lists: &Lists) -> Result<Vec<Arc<Instance>>, Fault> {
        let nodes = Arc::new(lists.nodes.value.nodes.clone());
        let mut by_service = BTreeMap::new();
        match self.dump(Held::default(), nodes, Mode::Stale).await? {
            Some(dump) => by_service.extend(dump.value.services),
            None => {
                for name in lists.names.value.keys() {
                    by_service.insert(name.clone(), self.service(name, Mode::Stale).await?.value);
                }
            }
        }
        Ok(by_service.into_values().flatten().collect())
    }
}

fn nodes_with<'a>(checks: impl Iterator<Item = WireCheck<'a>>) -> Listing {
    let mut by_node: BTreeMap<Text, Vec<WireCheck<'a>>> = BTreeMap::new();
    // A Consul from before filters sends every check.
    for check in checks.filter(|check| check.service_id.is_empty()) {
        by_node.entry(check.node.clone()).or_default().push(check);
    }
    let nodes = by_node.into_iter().map(|(name, checks)| Node {
        name,
        checks: wire::checks(&checks, |_| true),
        ..Node::default()
    });
    Listing::new(nodes.map(Arc::new).collect(), Vec::new())
}

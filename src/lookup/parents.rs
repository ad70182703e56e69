//! Names that hold nothing themselves but have live names beneath them. Calling one absent would
//! let a resolver conclude that those are absent too (RFC 8020).

use std::sync::Arc;

use super::tags::join;
use super::{Datacenter, Fetch, Judged, Reach, View};
use crate::catalog::Wanted;
use crate::key::{DEFAULT_NAMESPACE, Group, Key, Kind, Scope, Subject};

pub fn is_parent(view: View<'_>, key: &Key<'_>) -> bool {
    let aliases = &view.snapshot.rules.aliases;
    match aliases.find(key) {
        Some(matched) => matched.keys().any(|(_, target)| is_parent_in_catalog(view, &target)),
        None => is_parent_in_catalog(view, key) || is_above_alias(view, key),
    }
}

/// `shop.service` stands above the alias `canary.shop.service`.
fn is_above_alias(view: View<'_>, key: &Key<'_>) -> bool {
    let Subject::Instances { group, name, tags, .. } = &key.subject else { return false };
    view.snapshot.rules.aliases.shadowed(name).any(|alias| {
        let Subject::Instances { group: own_group, tags: own_tags, .. } = &alias.subject else { return false };
        alias.scope == key.scope && own_group == group && own_tags.starts_with(tags)
    })
}

fn is_parent_in_catalog(view: View<'_>, key: &Key<'_>) -> bool {
    let mut datacenters =
        view.reach(&key.scope).into_iter().flat_map(|reach: Reach<'_>| reach.datacenters(view.snapshot));
    match &key.subject {
        // `_tcp.service` and `_<tag>.service` stand above the RFC 2782 names.
        Subject::Instances { group: Group::Service | Group::Query, name, tags, .. }
            if tags.is_empty() && name.starts_with('_') =>
        {
            datacenters.next().is_some()
        }
        // `web.service` stands above `metrics.web.service`, a port that is served by its tag alone.
        Subject::Instances { group: Group::Service, name, tags, .. } if tags.is_empty() => {
            let mut services = datacenters.filter_map(|datacenter| datacenter.service(key.scope.namespace(), name));
            services.any(|service| service.has_tag_only_instances && service.tags().any(|tag| is_live(service, tag)))
        }
        // `2.web.service` stands above `v1.2.web.service`, and `2.qa.web` above `v1.2.qa.web`.
        Subject::Instances { group: Group::Service, name, tags, .. } => {
            let is_tail_of = |tag: &str| {
                let counts = 1..=tags.len().min(tag.matches('.').count());
                let mut tails = counts.map(|count| join(&tags[tags.len() - count..]));
                tails.any(|tail| tag.strip_suffix(tail.as_str()).is_some_and(|head| head.ends_with('.')))
            };
            datacenters.flat_map(|datacenter| versions(view, datacenter, &key.scope, name)).any(|service| {
                service.tag_index().most_labels > 1
                    && service.tags().any(|tag| is_tail_of(tag) && is_live(service, tag))
            })
        }
        // `b.web.instance` stands above `a.b.web.instance`.
        Subject::Instances { group: Group::Instance, name, tags, .. } => datacenters
            .flat_map(|datacenter| versions(view, datacenter, &key.scope, name))
            .any(|service| service.id_index().knows(&join(tags))),
        // `instance` by itself reads as a datacenter.
        Subject::Scope => key.scope == Scope::new(Some(Kind::INSTANCE.keyword()), DEFAULT_NAMESPACE),
        Subject::Node(name) => datacenters.any(|datacenter| datacenter.nodes.is_parent(name)),
        _ => false,
    }
}

/// The service as it is mirrored in this datacenter, and as it was fetched from there.
fn versions<'a>(
    view: View<'a>,
    datacenter: &'a Datacenter,
    scope: &Scope<'_>,
    name: &str,
) -> impl Iterator<Item = &'a Arc<Judged>> + use<'a> {
    let fetch = view.demand(datacenter, scope, Wanted::Service, name).and_then(|demand| view.fetch_of(&demand));
    let fetched = if let Some(Fetch::Instances { service, .. }) = fetch { Some(service) } else { None };
    datacenter.service(scope.namespace(), name).into_iter().chain(fetched)
}

fn is_live(service: &Judged, tag: &str) -> bool {
    service.tagged(tag).is_some_and(|selection| !selection.served.is_empty())
}

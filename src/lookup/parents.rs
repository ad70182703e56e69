//! Names that hold nothing themselves but have live names beneath them. Calling one absent would
//! let a resolver conclude that those are absent too (RFC 8020).

use super::tags::join;
use super::{Judged, Reach, View};
use crate::key::{Group, Key, Subject};

pub fn is_parent(view: View<'_>, key: &Key<'_>) -> bool {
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
            let mirrored = datacenters.filter_map(|datacenter| datacenter.service(key.scope.namespace(), name));
            mirrored.chain(view.fetched.services()).any(|service| {
                service.tag_index().most_labels > 1
                    && service.tags().any(|tag| is_tail_of(tag) && is_live(service, tag))
            })
        }
        Subject::Node(name) => datacenters.any(|datacenter| datacenter.nodes.is_parent(name)),
        _ => false,
    }
}

fn is_live(service: &Judged, tag: &str) -> bool {
    service.tagged(tag).is_some_and(|selection| !selection.served.is_empty())
}

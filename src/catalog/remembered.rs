//! Keeps a service's `keyway-failover` when its last instance leaves, which is when it is needed.
//! Most registries have no service apart from its instances, so their meta would go with them.

use std::sync::Arc;

use super::{Map, Meta, Registration, ServiceId};

/// For one part. Past this, remembering one more service forgets another.
const MAX_REMEMBERED: usize = 4096;

/// Takes what a source now says of a service. Returns what to hold instead, and any other service
/// that must be forgotten to make room.
pub(super) fn remember(
    held: &Map<ServiceId, Arc<Registration>>,
    id: &ServiceId,
    new: Option<Arc<Registration>>,
) -> (Option<Arc<Registration>>, Option<ServiceId>) {
    let is_bare = |new: &Registration| new.instances.is_empty() && new.meta.is_empty() && new.cluster.is_none();
    let Some(old) = held.get(id).filter(|_| new.as_deref().is_none_or(is_bare)) else { return (new, None) };
    if old.is_remembered {
        return (Some(Arc::clone(old)), None);
    }
    // A registry with service meta of its own has removed the service itself, not just instances.
    if !old.meta.is_empty() {
        return (new, None);
    }
    let mut declarations = old.instances.iter().flat_map(|instance| instance.declarations());
    let Some((_, datacenters)) = declarations.find(|(key, _)| key.eq_ignore_ascii_case("failover")) else {
        return (new, None);
    };

    let meta = Meta::from_iter([("keyway-failover", datacenters)]);
    let remembered = Registration { meta, is_remembered: true, ..Registration::default() };
    let surplus = held.iter().filter(|(_, other)| other.is_remembered).nth(MAX_REMEMBERED - 1);
    (Some(Arc::new(remembered)), surplus.map(|(id, _)| id.clone()))
}

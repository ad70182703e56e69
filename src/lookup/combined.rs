//! Selections over several tags or datacenters. There are too many to prepare, so the first few
//! that are asked for are kept with the service, and go when it changes.

use std::sync::{Arc, OnceLock};

use foldhash::HashSet;

use super::outcome::Held;
use super::prepared::Selection;
use super::{Endpoint, Health, Prepared, Verdict};
use crate::catalog::Text;

const KEPT: usize = 4;

#[derive(Default)]
pub(super) struct Combinations([OnceLock<Box<Combination>>; KEPT]);

struct Combination {
    serials: Box<[u64]>,
    tags: Box<[Text]>,
    health: Option<Health>,
    selection: Selection,
}

pub(super) fn select<'a>(services: &[&'a Prepared], tags: &[Text], health: Option<Health>) -> Held<'a> {
    let serials = || services.iter().map(|service| service.serial);
    let compute = || {
        let order = services.first().map(|service| service.order()).unwrap_or_default();
        Selection::new(verdicts(services, tags, health), order)
    };
    // A change to any of the services makes a new newest one, whose slots are all free.
    let newest = services.iter().max_by_key(|service| service.serial);
    for slot in newest.into_iter().flat_map(|service| &service.combinations.0) {
        if slot.get().is_none() {
            // Not `get_or_init`, which would make other threads wait. Losing the race is harmless.
            let combination =
                Combination { serials: serials().collect(), tags: tags.into(), health, selection: compute() };
            slot.set(Box::new(combination)).ok();
        }
        if let Some(kept) = slot.get()
            && kept.serials.iter().copied().eq(serials())
            && (&*kept.tags, kept.health) == (tags, health)
        {
            return Held::Prepared(&kept.selection);
        }
    }
    Held::Computed(Box::new(compute()))
}

pub(super) fn verdicts<'a>(
    services: &[&'a Prepared],
    tags: &[Text],
    health: Option<Health>,
) -> Vec<(&'a Arc<Endpoint>, Verdict)> {
    let mut all: Vec<(&Arc<Endpoint>, Verdict)> = Vec::new();
    for service in services {
        let place =
            |endpoint: &Endpoint| (endpoint.datacenter().map(Text::from), endpoint.address(), endpoint.location.port);
        let taken: HashSet<_> = all.iter().map(|(endpoint, _)| place(endpoint)).collect();
        let judged = service.judge(tags, health);
        all.extend(judged.into_iter().filter(|(endpoint, _)| taken.is_empty() || !taken.contains(&place(endpoint))));
    }
    if services.len() > 1 {
        if all.iter().any(|(_, verdict)| verdict.is_healthy()) {
            let failing = all.iter_mut().filter(|(_, verdict)| *verdict == Verdict::FailedOpen);
            failing.for_each(|(_, verdict)| *verdict = Verdict::Unhealthy);
        }
        all.sort_by_key(|&(endpoint, _)| (&endpoint.instance.node.name, &endpoint.instance.id));
    }
    all
}

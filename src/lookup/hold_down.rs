//! `hold_down`: an instance that has failed must pass for a while before it is served again.

use tokio::time::Instant;

use super::{Endpoint, Judged, Policy};
use crate::catalog::{Few, Service};

/// The instances that are held down, each with its position in the service and the moment at which
/// it recovered. Sorted by position.
#[derive(Default)]
pub(super) struct HoldDowns(Few<(usize, Instant)>);

impl HoldDowns {
    /// Compares each endpoint with its `previous` version, and marks those that are held down.
    pub fn apply(service: &Service, endpoints: &mut [Endpoint], policy: &Policy, previous: Option<&Judged>) -> Self {
        let Some(previous) = previous.filter(|_| !policy.hold_down.is_zero()) else { return Self::default() };
        let is_failing = |endpoint: &Endpoint| endpoint.fails_probes || !endpoint.passes_checks(policy.health);
        let now = Instant::now();
        let mut held = Vec::new();
        for (position, (member, endpoint)) in service.members.iter().zip(endpoints).enumerate() {
            let Some(earlier) = previous.service.position_of(member).filter(|_| !is_failing(endpoint)) else {
                continue;
            };
            let before = &previous.endpoints[earlier];
            let has_just_recovered = is_failing(before) && !before.is_resting();
            let recovered = if has_just_recovered { Some(now) } else { previous.hold_downs.recovery_of(earlier) };
            if let Some(recovered) = recovered.filter(|recovered| now - *recovered < policy.hold_down) {
                endpoint.is_held_down = true;
                held.push((position, recovered));
            }
        }
        Self(held.into_iter().collect())
    }

    /// When the first of them is let go.
    pub fn first_end(&self, policy: &Policy) -> Option<Instant> {
        self.0.iter().map(|(_, recovered)| *recovered).min()?.checked_add(policy.hold_down)
    }

    fn recovery_of(&self, position: usize) -> Option<Instant> {
        Some(self.0[self.0.binary_search_by_key(&position, |(own, _)| *own).ok()?].1)
    }
}

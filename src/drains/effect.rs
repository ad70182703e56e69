//! What a drain would do to the catalog as it is now.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Drain, Refusal};
use crate::catalog::{InstanceFilter, ServiceId, Text, fold};
use crate::key::{Key, Scope};
use crate::lookup::{Asker, Endpoint, Gap, Judged, Snapshot, Verdict, View};

pub struct Effect {
    /// Its name without tags gives instances now, and would give none that is as good.
    pub empties_service: bool,
    /// The tags that no healthy instance would have any more.
    pub emptied_tags: BTreeSet<Text>,
}

impl Effect {
    pub(super) fn of(snapshot: &Snapshot, drain: &Drain) -> Result<Self, Refusal> {
        matching(snapshot, &drain.service, &drain.instance)?;
        let filter = InstanceFilter::new(&drain.instance);
        let verdicts = mirrored(snapshot, &drain.service)?.verdicts();
        let is_usable = |verdict: &Verdict| verdict.is_available() || *verdict == Verdict::HeldDown;
        // If nothing is healthy, what is served for want of better is all that clients have.
        let has_usable = verdicts.iter().any(|(_, verdict)| is_usable(verdict));
        let counted =
            verdicts.iter().filter(|(_, verdict)| if has_usable { is_usable(verdict) } else { verdict.is_served() });
        let (leaving, staying): (Vec<_>, Vec<_>) =
            counted.map(|(one, _)| &one.instance).partition(|one| filter.matches(one));

        let kept_tags: BTreeSet<Text> = staying.iter().flat_map(|one| one.tags.iter()).map(|tag| fold(tag)).collect();
        let lost_tags = leaving.iter().flat_map(|one| one.tags.iter()).map(|tag| fold(tag));
        Ok(Self {
            empties_service: !leaving.is_empty() && staying.is_empty(),
            emptied_tags: lost_tags.filter(|tag| !kept_tags.contains(tag)).collect(),
        })
    }
}

/// The instances with this ID, node or address. Never empty.
pub fn matching(snapshot: &Snapshot, service: &ServiceId, instance: &str) -> Result<Vec<Arc<Endpoint>>, Refusal> {
    let filter = InstanceFilter::new(instance);
    let endpoints = mirrored(snapshot, service)?.endpoints.iter();
    let found: Vec<_> = endpoints.filter(|endpoint| filter.matches(&endpoint.instance)).cloned().collect();
    match found.is_empty() {
        true => Err(Refusal::NoInstance { service: service.name.clone(), instance: instance.into() }),
        false => Ok(found),
    }
}

fn mirrored<'a>(snapshot: &'a Snapshot, service: &ServiceId) -> Result<&'a Judged, Refusal> {
    if let Some(judged) = snapshot.service(service) {
        return Ok(judged);
    }
    let key = Key::service(Scope::new(service.datacenter.as_deref(), &service.namespace), &service.name);
    match View::new(snapshot).lookup_unaliased(&key, Asker::default()) {
        Err(Gap::CannotTell(doubt)) => Err(Refusal::CannotTell(doubt.to_string())),
        _ => Err(Refusal::NoService(service.name.clone())),
    }
}

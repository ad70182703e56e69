//! The instances that a key stands for: one selection, or several that are joined.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use foldhash::HashSet;
use smallvec::SmallVec;

use super::joining::{Joined, Manner, Side};
use super::selection::Selected;
use super::selector::Selector;
use super::{Certainty, Endpoint, Judged, Policy, Selection, Tally, Verdict, Zoning};

pub struct Found<'a> {
    /// The first of `services`, whose policy shapes the answer.
    pub service: &'a Judged,
    /// More than one for `all`, where files add to a datacenter that is fetched on demand, and
    /// where selections are joined.
    pub services: SmallVec<[&'a Judged; 1]>,
    /// Those that a failover or an alias tried first, and that gave nothing.
    pub(super) passed_over: Vec<&'a Judged>,
    pub certainty: Certainty,
    pub zoning: Zoning,
    /// Whether a client in another zone might get another answer.
    pub depends_on_zone: bool,
    pub(super) makeup: Makeup<'a>,
}

pub(super) enum Makeup<'a> {
    Selected { selector: Selector, selected: Selected<'a> },
    Joined(Box<Joined<'a>>),
}

impl<'a> Found<'a> {
    /// `None` without any side. One side alone stays as it is.
    pub(super) fn joined(mut sides: Vec<Side<'a>>, manner: Manner) -> Option<Self> {
        if sides.len() < 2 {
            return sides.pop().map(|side| side.found);
        }
        let mut services = SmallVec::<[&Judged; 1]>::new();
        for service in sides.iter().flat_map(|side| &side.found.services) {
            services.extend(services.iter().all(|known| !std::ptr::eq(*known, *service)).then_some(*service));
        }
        let Self { service, certainty, zoning, depends_on_zone, .. } = sides[0].found;
        let makeup = Makeup::Joined(Box::new(Joined { sides, manner, selected: OnceLock::new() }));
        Some(Self { service, services, passed_over: Vec::new(), certainty, zoning, depends_on_zone, makeup })
    }

    /// Every service that the answer depends on, once each.
    pub fn consulted(&self) -> impl Iterator<Item = &'a Judged> {
        self.services.iter().chain(&self.passed_over).copied()
    }

    pub(super) fn note_tried(&mut self, tried: impl IntoIterator<Item = &'a Judged>) {
        for service in tried {
            if self.consulted().all(|known| !std::ptr::eq(known, service)) {
                self.passed_over.push(service);
            }
        }
    }

    /// In index order.
    pub fn served(&self) -> &[Arc<Endpoint>] {
        &self.selection().served
    }

    pub fn is_empty(&self) -> bool {
        matches!(&self.makeup, Makeup::Selected { selected, .. } if selected.served.is_empty())
    }

    pub fn policy(&self) -> &'a Policy {
        &self.service.policy
    }

    /// The shortest of any side.
    pub fn ttl(&self) -> Duration {
        self.sides().iter().map(|side| side.found.ttl()).fold(self.policy().ttl, Duration::min)
    }

    pub fn selection(&self) -> &Selection {
        match &self.makeup {
            Makeup::Selected { selected, .. } => selected,
            Makeup::Joined(joined) => joined.selection(),
        }
    }

    pub fn tally(&self) -> Tally {
        match &self.makeup {
            Makeup::Selected { selected, .. } => selected.tally,
            Makeup::Joined(joined) => joined.tally(),
        }
    }

    /// What was joined to make it. None of them is empty.
    pub fn sides(&self) -> &[Side<'a>] {
        if let Makeup::Joined(joined) = &self.makeup { &joined.sides } else { &[] }
    }

    pub fn is_split(&self) -> bool {
        matches!(&self.makeup, Makeup::Joined(joined) if joined.manner == Manner::Split)
    }

    /// Every instance, and why it is served or not. After a join, those of each side in turn.
    pub fn verdicts(&self) -> Vec<(&'a Arc<Endpoint>, Verdict)> {
        let Makeup::Selected { selector, selected } = &self.makeup else {
            return self.sides().iter().flat_map(|side| side.found.verdicts()).collect();
        };
        let farther: HashSet<_> = selected.farther.iter().map(|endpoint| Arc::as_ptr(&endpoint.instance)).collect();
        let mut verdicts = selector.explain(&self.services);
        for (_, verdict) in
            verdicts.iter_mut().filter(|(endpoint, _)| farther.contains(&Arc::as_ptr(&endpoint.instance)))
        {
            *verdict = Verdict::InOtherZone;
        }
        verdicts
    }
}

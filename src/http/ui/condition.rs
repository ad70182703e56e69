//! How an instance and a name are doing, in the one word that the page flags them with.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::catalog::Status;
use crate::http::background::give_way;
use crate::key::Key;
use crate::lookup::reasons::address_fault;
use crate::lookup::{Endpoint, Found, Snapshot, Verdict};

/// Of a name. The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    /// It has instances, and serves none.
    Down,
    CannotTell,
    /// It serves only instances that fail.
    FailingOpen,
    /// Another datacenter gives some or all of its answer.
    FailingOver,
    /// Some of its instances fail.
    Degraded,
    Warning,
    /// Some of its instances are drained or in maintenance.
    Resting,
    /// It has no instances.
    Empty,
    /// It was healthy when its source was last heard from.
    Stale,
    Healthy,
}

/// Of an instance under one name. The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fitness {
    Failing,
    Warning,
    /// Drained or in maintenance.
    Resting,
    Healthy,
    /// It does not count under this name, as when it lacks the tag.
    Apart,
}

/// Of the instances that count under a name.
#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Counts {
    pub failing: u32,
    pub warning: u32,
    pub resting: u32,
    pub healthy: u32,
    /// Those that are served at an address that DNS can give.
    #[serde(skip)]
    answering: u32,
}

impl Fitness {
    pub fn of(endpoint: &Endpoint, verdict: &Verdict) -> Self {
        match verdict {
            Verdict::LacksTag(_) | Verdict::LacksPort(_) | Verdict::NeedsTag | Verdict::Yielded => Self::Apart,
            _ if endpoint.is_resting() => Self::Resting,
            _ if !verdict.is_available() || endpoint.fails_probes || !is_addressable(endpoint) => Self::Failing,
            Verdict::InGrace => Self::Warning,
            _ => Self::of_status(endpoint.status),
        }
    }

    pub fn of_status(status: Status) -> Self {
        match status {
            Status::Passing => Self::Healthy,
            Status::Warning => Self::Warning,
            Status::Critical => Self::Failing,
        }
    }
}

impl Counts {
    pub fn of(verdicts: &[(&Arc<Endpoint>, Verdict)]) -> Self {
        let mut counts = Self::default();
        verdicts.iter().for_each(|(endpoint, verdict)| counts.add(endpoint, verdict));
        counts
    }

    pub fn add(&mut self, endpoint: &Endpoint, verdict: &Verdict) {
        give_way();
        match Fitness::of(endpoint, verdict) {
            Fitness::Failing => self.failing += 1,
            Fitness::Warning => self.warning += 1,
            Fitness::Resting => self.resting += 1,
            Fitness::Healthy => self.healthy += 1,
            Fitness::Apart => {}
        }
        self.answering += u32::from(verdict.is_served() && is_addressable(endpoint));
    }

    /// Those that can take traffic.
    pub fn working(self) -> u32 {
        self.healthy + self.warning
    }

    pub fn registered(self) -> u32 {
        self.working() + self.failing + self.resting
    }

    pub fn condition(self, is_stale: bool) -> Condition {
        match self {
            _ if self.registered() == 0 => Condition::Empty,
            Self { answering: 0, .. } => Condition::Down,
            _ if self.working() == 0 => Condition::FailingOpen,
            Self { failing: 1.., .. } => Condition::Degraded,
            Self { warning: 1.., .. } => Condition::Warning,
            Self { resting: 1.., .. } => Condition::Resting,
            _ if is_stale => Condition::Stale,
            _ => Condition::Healthy,
        }
    }
}

impl Condition {
    /// `found` is what `key` gave.
    pub fn of(snapshot: &Snapshot, key: &Key<'_>, found: &Found<'_>) -> Self {
        let counts = Counts::of(&found.verdicts());
        if counts.working() > 0 && failover_datacenters(snapshot, key, found).next().is_some() {
            return Self::FailingOver;
        }
        counts.condition(found.certainty.is_stale())
    }
}

/// The other datacenters that answer `key`, though neither it nor its alias names one.
pub fn failover_datacenters<'a>(
    snapshot: &'a Snapshot,
    key: &Key<'_>,
    found: &'a Found<'_>,
) -> impl Iterator<Item = &'a str> + use<'a> {
    let names_datacenter = match snapshot.rules.aliases.find(key) {
        Some(alias) => alias.keys().any(|(_, target)| target.scope.datacenter().is_some()),
        None => key.scope.datacenter().is_some(),
    };
    let answering = found.services.iter().filter_map(|judged| judged.service.id.datacenter.as_deref());
    answering.filter(move |name| !names_datacenter && !snapshot.is_local(Some(name)))
}

fn is_addressable(endpoint: &Endpoint) -> bool {
    !endpoint.addresses().is_empty() || address_fault(endpoint).is_none()
}

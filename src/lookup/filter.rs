//! The health filter: which instances are served, and why the others are not.

use std::sync::Arc;

use super::{Endpoint, Health, Policy};
use crate::catalog::{Status, Text};

/// What a caller asks for beyond the key.
#[derive(Clone, Copy, Debug, Default)]
pub struct Filter<'a> {
    /// Replaces the policy's `health`, and with it `grace` and `fail_open`.
    pub health: Option<Health>,
    /// Literal tags, in any case, that must all be there too.
    pub tags: &'a [String],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Served,
    /// Served: only its node's agent is failing, and `grace` has not run out.
    InGrace,
    /// Served though failing, because of `fail_open`.
    FailedOpen,
    LacksTag(Text),
    /// A port that is served only when its name is given as a tag.
    NeedsTag,
    Unhealthy,
    /// Healthy, but `prefer = "node"` found one on this host.
    OnOtherNode,
}

impl Verdict {
    pub fn is_served(&self) -> bool {
        self.is_healthy() || *self == Self::FailedOpen
    }

    pub(super) fn is_healthy(&self) -> bool {
        matches!(self, Self::Served | Self::InGrace)
    }
}

impl Health {
    pub fn admits(self, status: Status) -> bool {
        match self {
            Self::Passing => status == Status::Passing,
            Self::Warning => status != Status::Critical,
            Self::Any => true,
        }
    }
}

pub(super) fn judge<'a>(
    endpoints: impl Iterator<Item = &'a Arc<Endpoint>>,
    tags: &[Text],
    health: Option<Health>,
    policy: &Policy,
) -> Vec<(&'a Arc<Endpoint>, Verdict)> {
    let line = health.unwrap_or(policy.health);
    let alone = |endpoint: &Endpoint| match tags.iter().find(|tag| !endpoint.instance.has_tag(tag)) {
        Some(tag) => Verdict::LacksTag(tag.clone()),
        None if tags.is_empty() && endpoint.instance.by_tag_only => Verdict::NeedsTag,
        None if line.admits(endpoint.status) => Verdict::Served,
        None if health.is_none() && endpoint.status_in_grace.is_some_and(|status| line.admits(status)) => {
            Verdict::InGrace
        }
        None => Verdict::Unhealthy,
    };
    let mut verdicts: Vec<_> = endpoints.map(|endpoint| (endpoint, alone(endpoint))).collect();

    if verdicts.iter().any(|(endpoint, verdict)| endpoint.is_preferred && verdict.is_healthy()) {
        for (_, verdict) in
            verdicts.iter_mut().filter(|(endpoint, verdict)| !endpoint.is_preferred && verdict.is_healthy())
        {
            *verdict = Verdict::OnOtherNode;
        }
    }
    if policy.fail_open && health.is_none() && !verdicts.iter().any(|(_, verdict)| verdict.is_healthy()) {
        for (endpoint, verdict) in &mut verdicts {
            // Maintenance is an operator's decision, not a failure.
            let is_in_maintenance = endpoint.instance.all_checks().any(|check| check.is_maintenance());
            if *verdict == Verdict::Unhealthy && !is_in_maintenance {
                *verdict = Verdict::FailedOpen;
            }
        }
    }
    verdicts
}

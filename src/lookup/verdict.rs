//! Which instances are served, and why the others are not.

use std::sync::Arc;

use super::selection::Selector;
use super::{Endpoint, Health, Policy};
use crate::catalog::{Precedence, Status, Text};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Served,
    /// Served: only its node's agent is failing, and `grace` has not run out.
    InGrace,
    /// Served though failing, because of `fail_open`.
    FailedOpen,
    LacksTag(Text),
    LacksPort(Text),
    /// A port that is served only when its name is given as a tag.
    NeedsTag,
    Unhealthy,
    /// Healthy when last heard of, but its source is long stale and live instances take its place.
    Yielded,
    /// Healthy, but `prefer = "node"` found one on this host.
    OnOtherNode,
}

type Verdicts<'a> = Vec<(&'a Arc<Endpoint>, Verdict)>;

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

/// Judges each instance by itself, then applies the rules that compare it with the others.
pub(super) fn judge<'a>(
    endpoints: impl Iterator<Item = &'a Arc<Endpoint>>,
    selector: &Selector,
    policy: &Policy,
) -> Verdicts<'a> {
    let mut verdicts: Verdicts<'a> = endpoints.map(|endpoint| (endpoint, alone(endpoint, selector, policy))).collect();
    yield_to_live(&mut verdicts);
    prefer_this_node(&mut verdicts);
    if policy.fail_open && selector.health.is_none() {
        fail_open(&mut verdicts);
    }
    verdicts
}

fn alone(endpoint: &Endpoint, selector: &Selector, policy: &Policy) -> Verdict {
    let instance = &endpoint.instance;
    if let Some(tag) = selector.tags.iter().find(|tag| !instance.has_tag(tag)) {
        return Verdict::LacksTag(tag.clone());
    }
    match &selector.port {
        Some(name) if endpoint.named_port(name).is_none() => return Verdict::LacksPort(name.clone()),
        None if selector.tags.is_empty() && instance.by_tag_only => return Verdict::NeedsTag,
        _ => {}
    }
    let health = selector.health.unwrap_or(policy.health);
    if health.admits(endpoint.status) {
        Verdict::Served
    } else if selector.health.is_none() && endpoint.status_in_grace.is_some_and(|status| health.admits(status)) {
        Verdict::InGrace
    } else {
        Verdict::Unhealthy
    }
}

/// Fewer live instances than stale ones may be the start of a move, and could not bear the load.
fn yield_to_live(verdicts: &mut Verdicts<'_>) {
    let (mut live, mut stale) = (0, 0);
    for (endpoint, verdict) in verdicts.iter().filter(|(_, verdict)| verdict.is_healthy()) {
        match endpoint.precedence {
            Precedence::Live if endpoint.status == Status::Passing => live += 1,
            Precedence::LongStale if endpoint.status != Status::Critical || *verdict == Verdict::InGrace => stale += 1,
            _ => {}
        }
    }
    if live > 0 && live >= stale {
        overrule(verdicts, Verdict::Yielded, |endpoint| endpoint.precedence == Precedence::LongStale);
    }
}

fn prefer_this_node(verdicts: &mut Verdicts<'_>) {
    if verdicts.iter().any(|(endpoint, verdict)| endpoint.is_preferred && verdict.is_healthy()) {
        overrule(verdicts, Verdict::OnOtherNode, |endpoint| !endpoint.is_preferred);
    }
}

fn fail_open(verdicts: &mut Verdicts<'_>) {
    if verdicts.iter().any(|(_, verdict)| verdict.is_healthy()) {
        return;
    }
    for (endpoint, verdict) in verdicts {
        // Maintenance is an operator's decision, not a failure.
        let is_in_maintenance = endpoint.instance.all_checks().any(|check| check.is_maintenance());
        if *verdict == Verdict::Unhealthy && !is_in_maintenance {
            *verdict = Verdict::FailedOpen;
        }
    }
}

/// Takes the healthy instances that `applies` picks out of the answer.
fn overrule(verdicts: &mut Verdicts<'_>, reason: Verdict, applies: impl Fn(&Endpoint) -> bool) {
    for (_, verdict) in verdicts.iter_mut().filter(|(endpoint, verdict)| verdict.is_healthy() && applies(endpoint)) {
        *verdict = reason.clone();
    }
}

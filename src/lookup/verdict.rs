//! Which instances are served, and why the others are not.

use std::sync::Arc;

use super::selector::Selector;
use super::{Endpoint, Health, Policy};
use crate::catalog::{Precedence, Status, Text};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Served,
    /// Served: only its node's agent is failing, and `grace` has not run out.
    InGrace,
    /// Served though failing, because of `fail_open`.
    FailedOpen,
    /// Served though it fails probes or is held down, since nothing better is left.
    LastResort,
    LacksTag(Text),
    LacksPort(Text),
    /// A port that is served only when its name is given as a tag.
    NeedsTag,
    Unhealthy,
    Drained,
    /// Healthy by its registry, but it fails probes.
    Unreachable,
    HeldDown,
    /// Healthy when last heard of, but its source is long stale and live instances take its place.
    Yielded,
    /// Healthy, but `prefer = "node"` found one on this host.
    OnOtherNode,
    /// Healthy, but the client's zone has enough. SRV keeps it, at a worse priority.
    InOtherZone,
}

pub(super) type Verdicts<'a> = Vec<(&'a Arc<Endpoint>, Verdict)>;

impl Verdict {
    pub fn is_served(&self) -> bool {
        self.is_healthy() || matches!(self, Self::FailedOpen | Self::LastResort)
    }

    pub(super) fn is_healthy(&self) -> bool {
        matches!(self, Self::Served | Self::InGrace)
    }

    /// Whether it could take traffic, even if nearer instances get it for now.
    pub fn is_available(&self) -> bool {
        self.is_healthy() || matches!(self, Self::OnOtherNode | Self::InOtherZone)
    }

    /// Whether it counts among those registered under the name.
    pub(super) fn is_registered(&self) -> bool {
        !matches!(self, Self::LacksTag(_) | Self::LacksPort(_) | Self::NeedsTag | Self::Yielded)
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
    if selector.id().is_none() {
        yield_to_live(&mut verdicts);
        prefer_this_node(&mut verdicts);
    }
    serve_last_resorts(&mut verdicts);
    if policy.fail_open && selector.health.is_none() {
        fail_open(&mut verdicts);
    }
    verdicts
}

/// For the verdicts of several services, which were each judged without the others.
pub(super) fn prefer_healthy(verdicts: &mut Verdicts<'_>) {
    if !verdicts.iter().any(|(_, verdict)| verdict.is_healthy()) {
        return;
    }
    for (endpoint, verdict) in verdicts {
        match verdict {
            Verdict::FailedOpen => *verdict = Verdict::Unhealthy,
            Verdict::LastResort if endpoint.fails_probes => *verdict = Verdict::Unreachable,
            Verdict::LastResort => *verdict = Verdict::HeldDown,
            _ => {}
        }
    }
}

fn alone(endpoint: &Endpoint, selector: &Selector, policy: &Policy) -> Verdict {
    let instance = &endpoint.instance;
    if let Some(tag) = selector.tags.iter().find(|tag| !instance.has_tag(tag)) {
        return Verdict::LacksTag(tag.clone());
    }
    match selector.port() {
        Some(name) if endpoint.named_port(name).is_none() => return Verdict::LacksPort(name.clone()),
        None if selector.tags.is_empty() && selector.id().is_none() && instance.by_tag_only => {
            return Verdict::NeedsTag;
        }
        _ => {}
    }
    match selector.health {
        Some(Health::Any) => Verdict::Served,
        _ if endpoint.is_drained => Verdict::Drained,
        Some(health) if !health.admits(endpoint.registry_status) => Verdict::Unhealthy,
        None if !endpoint.passes_checks(policy.health) => Verdict::Unhealthy,
        _ if endpoint.fails_probes => Verdict::Unreachable,
        None if endpoint.is_held_down => Verdict::HeldDown,
        None if !policy.health.admits(endpoint.registry_status) => Verdict::InGrace,
        _ => Verdict::Served,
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

/// keyway's own doubts never empty a name: it may be keyway that is cut off. One that is held down
/// at least works now.
fn serve_last_resorts(verdicts: &mut Verdicts<'_>) {
    for doubted in [Verdict::HeldDown, Verdict::Unreachable] {
        if verdicts.iter().any(|(_, verdict)| verdict.is_served()) {
            return;
        }
        verdicts
            .iter_mut()
            .filter(|(_, verdict)| *verdict == doubted)
            .for_each(|(_, verdict)| *verdict = Verdict::LastResort);
    }
}

fn fail_open(verdicts: &mut Verdicts<'_>) {
    if verdicts.iter().any(|(_, verdict)| verdict.is_served()) {
        return;
    }
    for (endpoint, verdict) in verdicts {
        if *verdict == Verdict::Unhealthy && !endpoint.is_resting() {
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

//! Gathers each instance's checks: its own, those that stand outside any service, and those that
//! its aliases lead to.

use std::sync::Arc;

use compact_str::format_compact;
use foldhash::{HashMap, HashSet};

use super::Folder;
use super::index::Reach;
use super::placement::{Placed, Placement};
use crate::catalog::{Check, CheckType, NodeId, Status, Text, fold};
use crate::source::file::Surroundings;
use crate::source::file::agent::Agent;
use crate::source::file::check::{Alias, Definition, Method, Outcome, Results, Trial};

/// The most instances that one alias may lead to, through other aliases.
const MAX_ALIASED: usize = 64;

pub struct PlannedCheck {
    id: Text,
    name: Text,
    r#type: CheckType,
    /// The worst of these is its result. Only an alias has other than one.
    evidence: Vec<Evidence>,
}

enum Evidence {
    Trial(Arc<Trial>),
    Fixed(Outcome),
}

#[derive(Default)]
pub struct Gathered {
    pub checks: Vec<PlannedCheck>,
    /// It has a check that keyway cannot run.
    pub is_incomplete: bool,
    /// Some check outside any service belongs to it by its `service_id`.
    pub has_check_by_id: bool,
    pub warnings: Vec<String>,
}

/// The checks that stand outside any service.
#[derive(Default)]
pub struct Outside<'a> {
    /// By their `service_id`.
    of_service: HashMap<&'a str, Vec<(&'a Definition, &'a Agent)>>,
    /// Those with no `service_id`, by their node's lower-cased name.
    of_node: HashMap<Text, Vec<(&'a Definition, &'a Agent)>>,
    pub reach: Reach,
    has_registry: bool,
}

pub struct Gathering<'a> {
    placement: &'a Placement<'a>,
    outside: &'a Outside<'a>,
    /// By node and ID. Empty if no check is an alias.
    instances: HashMap<(&'a NodeId, &'a str), Vec<&'a Placed<'a>>>,
}

/// The work on one check.
#[derive(Default)]
struct Trace<'a> {
    evidence: Vec<Evidence>,
    is_incomplete: bool,
    /// Aliases may form a ring.
    followed: HashSet<(NodeId, &'a str)>,
    /// Aliases of what the files do not define.
    dead_ends: Vec<&'a Alias>,
}

impl PlannedCheck {
    pub fn trials(&self) -> impl Iterator<Item = &Arc<Trial>> {
        self.evidence.iter().filter_map(|evidence| match evidence {
            Evidence::Trial(trial) => Some(trial),
            Evidence::Fixed(_) => None,
        })
    }

    /// `None` while a trial has no result that could make it worse.
    pub fn result(&self, results: &Results) -> Option<Check> {
        let (mut worst, mut is_awaited): (Option<&Outcome>, _) = (None, false);
        for evidence in &self.evidence {
            let outcome = match evidence {
                Evidence::Trial(trial) => results.get(trial),
                Evidence::Fixed(outcome) => Some(outcome),
            };
            is_awaited |= outcome.is_none();
            worst = outcome.into_iter().chain(worst).max_by_key(|outcome| outcome.status);
        }
        let (status, output) = worst.map_or((Status::Passing, ""), |worst| (worst.status, &worst.output));
        let check = Check::new(&self.id, &self.name, status, output).of_type(self.r#type);
        (!is_awaited || status == Status::Critical).then_some(check)
    }
}

impl<'a> Outside<'a> {
    pub fn new(folders: &[Folder<'a>], agents: &'a [Agent], surroundings: &Surroundings) -> Self {
        let mut outside = Self { has_registry: surroundings.has_registry, ..Self::default() };
        for (folder, agent) in folders.iter().zip(agents) {
            for check in folder.iter().copied().flat_map(|document| &document.checks) {
                outside.reach = outside.reach.max(match check.alias() {
                    None => Reach::Nowhere,
                    Some(alias) if alias.node.is_empty() => Reach::OwnNode,
                    Some(_) => Reach::AnyNode,
                });
                match check.service_id.as_str() {
                    "" => outside.of_node.entry(fold(&agent.node.name)).or_default().push((check, agent)),
                    id => outside.of_service.entry(id).or_default().push((check, agent)),
                }
            }
        }
        outside
    }

    /// A check that belongs to no instance could fail unseen.
    pub fn unmatched(&self, matched_ids: &HashSet<&str>, has_services: impl Fn(&str) -> bool) -> Vec<String> {
        let ids = self.of_service.keys().filter(|id| !matched_ids.contains(**id));
        let nodes = self.of_node.keys().filter(|node| !has_services(node));
        let of_id = |id| format!("a check has service_id {id:?}, which no service has, so it is not run");
        let of_node = |node| format!("a check has no service_id, and no service is on node {node:?}, so it is not run");
        ids.map(of_id).chain(nodes.map(of_node)).collect()
    }
}

impl<'a> Gathering<'a> {
    pub fn new(placement: &'a Placement<'a>, outside: &'a Outside<'a>) -> Self {
        let mut own_checks = placement.instances.iter().flat_map(|placed| placed.checks.iter());
        let has_alias = outside.reach != Reach::Nowhere || own_checks.any(|check| check.alias().is_some());
        let mut instances: HashMap<_, Vec<_>> = HashMap::default();
        for placed in placement.instances.iter().filter(|_| has_alias) {
            instances.entry((&placed.node, placed.instance.id.as_str())).or_default().push(placed);
        }
        Self { placement, outside, instances }
    }

    /// In the order of the placement's instances.
    pub fn finish(self) -> Vec<Gathered> {
        self.placement.instances.iter().map(|placed| self.gather(placed)).collect()
    }

    /// Two agents' folders may use the same IDs, so an agent's check stays on its node.
    fn by_service_id(&self, placed: &'a Placed<'a>) -> impl Iterator<Item = (&'a Definition, &'a Agent)> {
        let checks = self.outside.of_service.get(placed.written_id.as_str()).into_iter().flatten().copied();
        checks.filter(|(_, agent)| {
            !agent.describes_node
                || !placed.origin.agent.describes_node
                || agent.node.name == placed.origin.agent.node.name
        })
    }

    fn by_node(&self, node: &NodeId) -> impl Iterator<Item = (&'a Definition, &'a Agent)> {
        self.outside.of_node.get(&node.name).into_iter().flatten().copied()
    }

    fn definitions(&self, placed: &'a Placed<'a>) -> impl Iterator<Item = (&'a Definition, &'a Agent)> {
        let own = placed.checks.iter().map(|check| (check, placed.origin.agent));
        own.chain(self.by_service_id(placed)).chain(self.by_node(&placed.node))
    }

    fn gather(&self, placed: &'a Placed<'a>) -> Gathered {
        let mut gathered =
            Gathered { has_check_by_id: self.by_service_id(placed).next().is_some(), ..Gathered::default() };
        let default_id = || format_compact!("service:{}", placed.instance.id);
        if let Some(status) = placed.status {
            let (name, evidence) = ("fixed status".into(), vec![fixed(status)]);
            let check = PlannedCheck { id: default_id(), name, r#type: CheckType::Unknown, evidence };
            return Gathered { checks: vec![check], ..gathered };
        }
        let count = self.definitions(placed).count();
        for ((definition, agent), number) in self.definitions(placed).zip(1..) {
            let mut trace = Trace::default();
            self.trace(definition, agent, &placed.node, &mut trace);
            gathered.warnings.extend(trace.dead_ends.iter().map(|alias| self.dead_end_warning(alias)));
            gathered.is_incomplete |= trace.is_incomplete;
            if trace.is_incomplete && trace.evidence.is_empty() {
                continue;
            }
            let id = match (definition.id.is_empty(), count) {
                (false, _) => definition.id.clone(),
                (true, 1) => default_id(),
                (true, _) => format_compact!("{}:{number}", default_id()),
            };
            let (name, r#type) = (definition.shown_name().into(), definition.r#type);
            gathered.checks.push(PlannedCheck { id, name, r#type, evidence: trace.evidence });
        }
        gathered
    }

    fn trace(&self, definition: &'a Definition, agent: &Agent, node: &NodeId, trace: &mut Trace<'a>) {
        match &definition.method {
            Method::Trial(trial) => {
                trace.evidence.push(Evidence::Trial(trial.with_agent_tls(agent.tls_for_checks.as_ref())));
            }
            Method::Fixed(outcome) => trace.evidence.push(Evidence::Fixed(outcome.clone())),
            Method::Unsupported => trace.is_incomplete = true,
            Method::Alias(alias) => self.follow(alias, node, trace),
        }
    }

    fn follow(&self, alias: &'a Alias, from: &NodeId, trace: &mut Trace<'a>) {
        let node =
            if alias.node.is_empty() { from.clone() } else { NodeId::new(from.datacenter.as_deref(), &alias.node) };
        if trace.followed.len() >= MAX_ALIASED {
            trace.is_incomplete = true;
            return;
        }
        if !trace.followed.insert((node.clone(), &alias.service_id)) {
            return;
        }
        let Some((node, _)) = self.placement.nodes.get_key_value(&node) else { return self.dead_end(alias, trace) };
        if alias.service_id.is_empty() {
            return self.by_node(node).for_each(|(check, agent)| self.trace(check, agent, node, trace));
        }
        let Some(targets) = self.instances.get(&(node, alias.service_id.as_str())) else {
            return self.dead_end(alias, trace);
        };
        for target in targets {
            match target.status {
                Some(status) => trace.evidence.push(fixed(status)),
                None => self.definitions(target).for_each(|(check, agent)| self.trace(check, agent, node, trace)),
            }
        }
    }

    /// Consul fails an alias of a service that is not registered. keyway can tell that only for the
    /// check's own node, and only if no registry could hold the service.
    fn fails(&self, dead_end: &Alias) -> bool {
        dead_end.node.is_empty() && !self.outside.has_registry
    }

    fn dead_end(&self, alias: &'a Alias, trace: &mut Trace<'a>) {
        trace.dead_ends.push(alias);
        if self.fails(alias) {
            let output = format!("no service on this node has the ID {:?}", alias.service_id);
            trace.evidence.push(Evidence::Fixed(Outcome::critical(output)));
        } else {
            trace.is_incomplete = true;
        }
    }

    fn dead_end_warning(&self, alias: &Alias) -> String {
        let target = match (alias.service_id.as_str(), alias.node.as_str()) {
            ("", node) => format!("node {node:?}"),
            (id, "") => format!("service ID {id:?}"),
            (id, node) => format!("service ID {id:?} on node {node:?}"),
        };
        let result = if self.fails(alias) { "it always fails" } else { "it is not run" };
        format!("a check is an alias of {target}, which these files do not define, so {result}")
    }
}

fn fixed(status: Status) -> Evidence {
    Evidence::Fixed(Outcome { status, output: "set by `status` in the catalog".into() })
}

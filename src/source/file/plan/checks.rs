//! Gathers each instance's checks: its own, those that stand outside any service, and those that
//! its aliases lead to.

use std::collections::BTreeSet;
use std::sync::Arc;

use compact_str::format_compact;
use foldhash::{HashMap, HashSet};

use super::Folder;
use super::placement::{NodeKey, Placed, Placement};
use crate::catalog::{Check, CheckType, Status, Text, fold};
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
}

pub struct Gathering<'a> {
    placement: &'a Placement<'a>,
    has_registry: bool,
    /// The checks outside any service, by their `service_id`.
    of_service: HashMap<&'a str, Vec<(&'a Definition, &'a Agent)>>,
    /// Those with no `service_id`, by their node's lower-cased name.
    of_node: HashMap<Text, Vec<(&'a Definition, &'a Agent)>>,
    /// By node and ID. Empty if no check is an alias.
    instances: HashMap<(&'a NodeKey, &'a str), Vec<&'a Placed<'a>>>,
    warnings: &'a mut Vec<String>,
}

/// The work on one check.
#[derive(Default)]
struct Trace<'a> {
    evidence: Vec<Evidence>,
    is_incomplete: bool,
    /// Aliases may form a ring.
    followed: HashSet<(NodeKey, &'a str)>,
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

impl<'a> Gathering<'a> {
    pub fn new(
        placement: &'a Placement<'a>,
        folders: impl Iterator<Item = (&'a Folder<'a>, &'a Agent)>,
        surroundings: &Surroundings,
        warnings: &'a mut Vec<String>,
    ) -> Self {
        let (of_service, of_node, instances) = Default::default();
        let has_registry = surroundings.has_registry;
        let mut gathering = Self { placement, has_registry, of_service, of_node, instances, warnings };
        let is_alias = |check: &Definition| matches!(check.method, Method::Alias(_));
        let mut has_alias = placement.instances.iter().any(|placed| placed.checks.iter().any(is_alias));
        for (folder, agent) in folders {
            for check in folder.iter().flat_map(|document| &document.checks) {
                has_alias |= is_alias(check);
                match check.service_id.as_str() {
                    "" => gathering.of_node.entry(fold(&agent.node.name)).or_default().push((check, agent)),
                    id => gathering.of_service.entry(id).or_default().push((check, agent)),
                }
            }
        }
        for placed in placement.instances.iter().filter(|_| has_alias) {
            gathering.instances.entry((&placed.node, &placed.instance.id)).or_default().push(placed);
        }
        gathering
    }

    /// In the order of the placement's instances.
    pub fn finish(self) -> Vec<Gathered> {
        let mut warnings = self.unmatched();
        let gathered = self.placement.instances.iter().map(|placed| self.gather(placed, &mut warnings)).collect();
        self.warnings.extend(warnings);
        gathered
    }

    /// A check that belongs to no instance could fail unseen.
    fn unmatched(&self) -> BTreeSet<String> {
        let mut ids: HashSet<&str> = self.of_service.keys().copied().collect();
        let mut nodes: HashSet<&Text> = self.of_node.keys().collect();
        for placed in &self.placement.instances {
            if self.by_service_id(placed).next().is_some() {
                ids.remove(placed.written_id.as_str());
            }
            nodes.remove(&placed.node.1);
        }
        let of_id = |id| format!("a check has service_id {id:?}, which no service has, so it is not run");
        let of_node = |node| format!("a check has no service_id, and no service is on node {node:?}, so it is not run");
        ids.into_iter().map(of_id).chain(nodes.into_iter().map(of_node)).collect()
    }

    /// Two agents' folders may use the same IDs, so an agent's check stays on its node.
    fn by_service_id(&self, placed: &'a Placed<'a>) -> impl Iterator<Item = (&'a Definition, &'a Agent)> {
        let checks = self.of_service.get(placed.written_id.as_str()).into_iter().flatten().copied();
        checks.filter(|(_, agent)| {
            !agent.describes_node || !placed.agent.describes_node || agent.node.name == placed.agent.node.name
        })
    }

    fn by_node(&self, node: &NodeKey) -> impl Iterator<Item = (&'a Definition, &'a Agent)> {
        self.of_node.get(&node.1).into_iter().flatten().copied()
    }

    fn definitions(&self, placed: &'a Placed<'a>) -> impl Iterator<Item = (&'a Definition, &'a Agent)> {
        let own = placed.checks.iter().map(|check| (check, placed.agent));
        own.chain(self.by_service_id(placed)).chain(self.by_node(&placed.node))
    }

    fn gather(&self, placed: &'a Placed<'a>, warnings: &mut BTreeSet<String>) -> Gathered {
        let default_id = || format_compact!("service:{}", placed.instance.id);
        if let Some(status) = placed.status {
            let (name, evidence) = ("fixed status".into(), vec![fixed(status)]);
            let check = PlannedCheck { id: default_id(), name, r#type: CheckType::Unknown, evidence };
            return Gathered { checks: vec![check], is_incomplete: false };
        }
        let count = self.definitions(placed).count();
        let mut gathered = Gathered::default();
        for ((definition, agent), number) in self.definitions(placed).zip(1..) {
            let mut trace = Trace::default();
            self.trace(definition, agent, &placed.node, &mut trace);
            warnings.extend(trace.dead_ends.iter().map(|alias| self.dead_end_warning(alias)));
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

    fn trace(&self, definition: &'a Definition, agent: &Agent, node: &NodeKey, trace: &mut Trace<'a>) {
        match &definition.method {
            Method::Trial(trial) => {
                trace.evidence.push(Evidence::Trial(trial.with_agent_tls(agent.tls_for_checks.as_ref())));
            }
            Method::Fixed(outcome) => trace.evidence.push(Evidence::Fixed(outcome.clone())),
            Method::Unsupported => trace.is_incomplete = true,
            Method::Alias(alias) => self.follow(alias, node, trace),
        }
    }

    fn follow(&self, alias: &'a Alias, from: &NodeKey, trace: &mut Trace<'a>) {
        let node = if alias.node.is_empty() { from.clone() } else { (from.0.clone(), fold(&alias.node)) };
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
        dead_end.node.is_empty() && !self.has_registry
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

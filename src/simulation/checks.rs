//! What must hold after every step.

use std::collections::BTreeMap;

use super::events::Simulation;
use super::follower::Follower;
use super::keyway::Keyway;
use super::past::Past;
use super::question::{Answer, QUESTIONS, Question};
use super::world::{Registry, Set, World, addresses_in};
use crate::catalog;

/// A run that lacks one of these has proved little.
pub const KINDS_OF_ANSWER: [&str; 5] = ["served", "served stale", "empty", "empty and stale", "cannot tell"];

type Violation = String;

/// A keyway's last answers. They are asked for again whenever anything that they depend on has changed.
#[derive(Default)]
pub struct Asked {
    snapshot_index: u64,
    /// What fetched answers depend on: the world, the links, and the snapshots above.
    surroundings: Vec<u64>,
    /// With whether each had to be fetched.
    answers: Vec<(Answer, bool)>,
}

impl Simulation {
    pub async fn check(&mut self, seen: &mut BTreeMap<&str, u64>) -> Result<(), Violation> {
        for tier in 0..self.asked.len() {
            self.ask(tier).await.map_err(|violation| format!("tier {tier}: {violation}"))?;
            for (position, question) in QUESTIONS.iter().enumerate() {
                let (answer, _) = self.asked[tier].answers[position];
                *seen.entry(kind_of(answer)).or_default() += 1;
                let (name, gateways) = (question.label(), self.asked[0].answers[position].0);
                let violation =
                    |what| format!("tier {tier}, {name}: {what}; it gives {answer:?}, the gateway {gateways:?}");
                possible(&self.world.lock().unwrap(), question, answer).map_err(violation)?;
                if self.is_settled {
                    self.settled(tier, position, answer).map_err(violation)?;
                }
            }
            if self.is_settled && !self.keyway(tier).has_saved_everything() {
                return Err(format!("tier {tier}: the state file differs from the catalog"));
            }
        }
        Ok(())
    }

    /// The gateway's answers, which `check` has held against the model.
    pub fn note_answers(&self, past: &mut Past) {
        const RECORDED: [&str; 6] = [
            "web.service.consul",
            "primary.db.service.consul",
            "v1.primary.db.service.consul",
            "web.service.dc1.consul",
            "primary.db.service.dc2.consul",
            "api.service.consul",
        ];
        let keyway = &self.gateway.keyway;
        // Until the local datacenter has a name, a name that spells it out is another datacenter's.
        let is_named = keyway.directory.catalog.load().local.name.is_some();
        for (question, (answer, was_fetched)) in QUESTIONS.iter().zip(&self.asked[0].answers) {
            let Some(name) = RECORDED.into_iter().find(|name| *name == question.label()) else { continue };
            let served = match *answer {
                Answer::Given { instances, .. } => Some(addresses_in(instances)),
                Answer::CannotTell => None,
            };
            if !was_fetched && is_named {
                past.note(keyway, name, served);
            }
        }
        keyway.history.catch_up();
    }

    async fn ask(&mut self, tier: usize) -> Result<(), Violation> {
        let last = std::mem::take(&mut self.asked[tier]);
        let index_of = |tier| self.keyway(tier).directory.catalog.load().index;
        let links = self.followers.iter().map(|follower| follower.is_connected().into());
        let surroundings: Vec<u64> =
            (0..tier).map(index_of).chain(links).chain([self.world.lock().unwrap().epoch]).collect();
        let (keyway, snapshot_index) = (self.keyway(tier), index_of(tier));
        let is_same_snapshot = snapshot_index == last.snapshot_index;
        if !is_same_snapshot {
            same_as_rebuilt(keyway)?;
        }

        let mut answers = Vec::new();
        for (position, question) in QUESTIONS.iter().enumerate() {
            let is_valid = |(_, was_fetched): &&(Answer, bool)| {
                is_same_snapshot && (!was_fetched || surroundings == last.surroundings)
            };
            answers.push(match last.answers.get(position).filter(is_valid) {
                Some(same) => *same,
                None => ask_both_faces(keyway, question).await?,
            });
        }
        self.asked[tier] = Asked { snapshot_index, surroundings, answers };
        Ok(())
    }

    /// What must hold once every reply has been delivered.
    fn settled(&self, tier: usize, position: usize, answer: Answer) -> Result<(), &'static str> {
        let (world, question) = (self.world.lock().unwrap(), &QUESTIONS[position]);
        let gateway = self.gateway.keyway.directory.catalog.snapshot();
        let is_linked = self.followers[..tier].iter().all(Follower::is_connected);
        let is_all_well = is_linked && Registry::ALL.into_iter().all(|registry| world.is_reachable(registry));

        match answer {
            Answer::CannotTell | Answer::Given { is_stale: Some(true), .. } if is_all_well => {
                return Err("nothing is wrong, yet it is not sure");
            }
            // Until the local datacenter has a name, instances of named ones cannot be put together with the others.
            Answer::Given { instances, is_empty, is_stale: Some(false) }
                if is_empty || gateway.local.name.is_some() =>
            {
                current(&world, question, instances, is_empty)?;
            }
            _ => {}
        }

        // Within seconds of the time at which stale instances yield, a follower's clock may differ.
        let is_near_a_limit = |part: &catalog::Part| {
            part.age().is_some_and(|age| [300, 600].iter().any(|limit| age.as_secs().abs_diff(*limit) < 10))
        };
        let has_all_data = gateway.parts().all(|(_, part)| part.standing.has_data() && !is_near_a_limit(part));
        if let Answer::Given { instances, .. } = answer
            && is_linked
            && has_all_data
            && question.names_instances
        {
            // Nothing need be held of an optional registry, or of one that is fetched and cannot be reached.
            let is_held = |registry: &&Registry| match registry {
                Registry::Cluster => false,
                Registry::Fetched => world.is_reachable(Registry::Fetched),
                _ => true,
            };
            let required = question.registries.iter().filter(is_held);
            if required.map(|registry| fewest(&world, question, *registry)).any(|held| held > instances.count_ones()) {
                return Err("stale instances have yielded to fewer");
            }
        }
        if is_linked && has_all_data && answer != self.asked[0].answers[position].0 {
            return Err("the gateway answers otherwise");
        }
        Ok(())
    }
}

fn kind_of(answer: Answer) -> &'static str {
    match answer {
        Answer::Given { is_empty, is_stale, .. } => {
            KINDS_OF_ANSWER[usize::from(is_empty) * 2 + usize::from(is_stale == Some(true))]
        }
        Answer::CannotTell => "cannot tell",
    }
}

async fn ask_both_faces(keyway: &Keyway, question: &Question) -> Result<(Answer, bool), Violation> {
    match (question.over_dns(keyway).await, question.over_http(keyway).await) {
        (Some((dns, was_fetched)), http) => {
            let agrees = |http: Answer| match (dns, http) {
                (Answer::Given { is_empty: true, .. }, Answer::Given { is_empty: true, is_stale: None, .. }) => true,
                _ => dns == http,
            };
            let violation = || format!("{}: DNS gives {dns:?}, and HTTP {http:?}", question.label());
            http.is_none_or(agrees).then_some((dns, was_fetched)).ok_or_else(violation)
        }
        // HTTP does not say whether it fetched, and it may have only while a source has no data.
        (None, http) => Ok((http.unwrap(), !keyway.directory.catalog.load().is_all_live)),
    }
}

fn same_as_rebuilt(keyway: &Keyway) -> Result<(), Violation> {
    let snapshot = keyway.directory.catalog.snapshot();
    let (incremental, rebuilt) =
        (catalog::outline(&snapshot), catalog::outline(&catalog::rebuild(&snapshot, keyway.settings.layout())));
    let differing = |one: &[String], other: &[String]| one.iter().find(|line| !other.contains(line)).cloned();
    if incremental == rebuilt {
        return Ok(());
    }
    Err(format!(
        "the catalog has {:?}, and rebuilt {:?}",
        differing(&incremental, &rebuilt),
        differing(&rebuilt, &incremental)
    ))
}

/// Whatever is still on its way, an answer must follow from versions that the registries really had.
fn possible(world: &World, question: &Question, answer: Answer) -> Result<(), &'static str> {
    let Answer::Given { instances, is_empty, .. } = answer else { return Ok(()) };
    let selections = |registry: &Registry| {
        Vec::from_iter(world.recent_versions(*registry).iter().map(|version| question.select(*registry, version)))
    };
    let all = || question.registries.iter().chain(question.failover);

    let ever_served = all().flat_map(selections).fold(0, |all, set| all | set);
    if instances & !ever_served != 0 || (!is_empty && ever_served == 0) {
        return Err("it serves what has not lately been a healthy instance of this name");
    }
    if is_empty && !all().all(|registry| selections(registry).contains(&0)) {
        return Err("it is empty, and the truth has not been");
    }
    Ok(())
}

/// The fewest instances that a registry has lately had for a name.
fn fewest(world: &World, question: &Question, registry: Registry) -> u32 {
    world.recent_versions(registry).iter().map(|version| question.select(registry, version).count_ones()).min().unwrap()
}

/// An answer that is not stale has exactly the truth of the registries that can be reached.
fn current(world: &World, question: &Question, instances: Set, is_empty: bool) -> Result<(), &'static str> {
    let exact = |registries: &[Registry], instances: Set| {
        registries.iter().all(|&registry| {
            let given = instances & registry.everything();
            // A registry that is down cannot add to what others serve. Only an optional one leaves a name empty.
            let may_be_missing = !world.is_reachable(registry) && (instances != 0 || registry == Registry::Cluster);
            given == question.select(registry, world.truth(registry)) || (given == 0 && may_be_missing)
        })
    };
    let has_failed_over = question.registries.iter().all(|registry| instances & registry.everything() == 0);
    let is_current = if question.names_instances || is_empty {
        exact(question.registries, if has_failed_over { 0 } else { instances })
            && (!has_failed_over || exact(question.failover, instances))
    } else {
        question.registries.iter().any(|&registry| question.select(registry, world.truth(registry)) != 0)
    };
    is_current.then_some(()).ok_or("it is not marked stale, and is not current")
}

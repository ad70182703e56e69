//! The running source: follows the files and the checks, and tells the catalog what changed.

use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep_until};

use super::Surroundings;
use super::check::{Prober, Results};
use super::files::Files;
use super::plan::{Plan, registration};
use crate::catalog::{Contents, Topology, Update};
use crate::source::{Context, Fault};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
const LONGEST_POLL_INTERVAL: Duration = Duration::from_secs(2);
/// A large folder is polled less often, so that polling takes one part in this many of a core.
const POLL_SHARE: u32 = 50;
/// Results that come this close together are published together.
const GATHER: Duration = Duration::from_millis(20);

const LOST_FILES: &str = "its folder has lost all its files: restore them, or add one with an empty `services` list";

pub async fn run(mut files: Files, surroundings: Surroundings, mut context: Context) {
    let mut prober = Prober::new(context.resolver.clone());
    let mut plan = plan_of(&files, &context, &surroundings);
    prober.run_only(plan.probes());
    let mut published: Option<Contents> = None;
    let mut reported = None;
    let mut next_poll = Instant::now() + POLL_INTERVAL;
    let mut is_dirty = true;
    let had_services = context.take_held_main().is_some_and(|held| !held.services.is_empty());
    loop {
        let has_lost_files =
            had_services && published.is_none() && !files.folders().concat().iter().any(|document| document.is_catalog);
        for warning in files.take_warnings() {
            tracing::warn!(source = context.sink.source(), "{warning}");
        }
        if std::mem::take(&mut is_dirty) {
            if let Some(shortage) = prober.shortage() {
                tracing::warn!(source = context.sink.source(), "{shortage}");
            }
            match &mut published {
                Some(contents) => context.sink.send(advance(contents, &plan, &prober.results)).await,
                None if prober.has_all_results() && !has_lost_files => {
                    let contents = published.insert(Contents::default());
                    advance(contents, &plan, &prober.results);
                    context.sink.send([Update::Reset(contents.clone())]).await;
                    reported = None;
                }
                None => {}
            }
        }
        let fault = files.fault().or_else(|| has_lost_files.then(|| LOST_FILES.to_owned()));
        if fault != reported {
            match &fault {
                Some(fault) => context.report(&Fault::new(fault)).await,
                None if published.is_some() => context.sink.send([Update::Live]).await,
                None => {}
            }
            reported = fault;
        }

        let mut until = next_poll;
        while Instant::now() < until {
            tokio::select! {
                () = prober.changed() => (is_dirty, until) = (true, until.min(Instant::now() + GATHER)),
                () = sleep_until(until) => {}
            }
        }
        if Instant::now() >= next_poll {
            let (started, same_context, surroundings) = (Instant::now(), context.clone(), surroundings.clone());
            let polled =
                spawn_blocking(move || (files.poll().then(|| plan_of(&files, &same_context, &surroundings)), files))
                    .await;
            let Ok((new_plan, same_files)) = polled else {
                return context.report(&Fault::new("the files are no longer followed: restart keyway")).await;
            };
            files = same_files;
            next_poll = Instant::now() + (started.elapsed() * POLL_SHARE).clamp(POLL_INTERVAL, LONGEST_POLL_INTERVAL);
            if let Some(new_plan) = new_plan {
                (plan, is_dirty) = (new_plan, true);
                prober.run_only(plan.probes());
            }
        }
    }
}

fn plan_of(files: &Files, context: &Context, surroundings: &Surroundings) -> Plan {
    let plan = Plan::new(&files.folders(), &context.host, surroundings);
    for warning in &plan.warnings {
        tracing::warn!(source = context.sink.source(), "{warning}");
    }
    plan
}

/// Brings `contents` up to date, and returns the steps. A service with a check that has no result
/// yet stays as it was, so an edit never empties it.
fn advance(contents: &mut Contents, plan: &Plan, results: &Results) -> Vec<Update> {
    let mut updates = Vec::new();
    if contents.topology.datacenter != plan.datacenter {
        let topology = Topology { datacenter: plan.datacenter.clone(), ..Topology::default() };
        contents.topology = topology.clone().into();
        updates.push(Update::Topology(topology));
    }
    for (id, instances) in &plan.services {
        if let Some(new) = registration(instances, results).filter(|new| contents.services.get(id) != Some(new)) {
            contents.services.insert(id.clone(), new.clone());
            updates.push(Update::Upsert(id.clone(), new));
        }
    }
    let gone: Vec<_> = contents.services.keys().filter(|id| !plan.services.contains_key(*id)).cloned().collect();
    for id in gone {
        contents.services.remove(&id);
        updates.push(Update::Remove(id));
    }
    let mut listed = Contents::default();
    for (datacenter, nodes) in &plan.nodes {
        nodes.iter().for_each(|node| listed.add_node(datacenter.as_deref(), node.clone()));
    }
    let old = std::mem::replace(&mut contents.nodes, listed.nodes);
    let differing = old.keys().chain(contents.nodes.keys()).filter(|id| old.get(*id) != contents.nodes.get(*id));
    updates.extend(differing.map(|id| Update::Node(id.clone(), contents.nodes.get(id).cloned())));
    updates
}

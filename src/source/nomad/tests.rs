//! The join, on states that a real agent cannot be made to show.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::checks::Polled;
use super::mirror::Mirror;
use super::tables::Change;
use super::wire::{Allocation, CheckResult, Declaration, Node, ServiceRegistration};
use crate::catalog::Status;
use crate::source::Fault;

fn parse<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn registration(allocation: &str, owner: &str) -> ServiceRegistration {
    parse(json!({
        "ID": format!("_nomad-task-{allocation}-{owner}-Web-http"), "ServiceName": "Web", "Namespace": "default",
        "Datacenter": "dc1", "NodeID": "n1", "AllocID": allocation, "Tags": null, "Address": "192.0.2.1", "Port": 80,
    }))
}

fn allocation(id: &str, status: &str) -> Allocation {
    parse(json!({"ID": id, "TaskGroup": "g", "ClientStatus": status}))
}

fn polled(task: Option<&str>, status: &str) -> Polled {
    let result: CheckResult =
        parse(json!({"ID": "c", "Service": "Web", "Task": task, "Status": status, "Output": "down"}));
    Polled::Findings(vec![result.into()])
}

fn failed() -> Polled {
    Polled::Failed(Fault::new("silence"))
}

fn filled(mut mirror: Mirror, allocations: &[&str]) -> Mirror {
    mirror.apply(Change::Registrations(allocations.iter().map(|id| registration(id, "group-g")).collect()));
    mirror.apply(Change::Allocations(allocations.iter().map(|id| allocation(id, "running")).collect()));
    mirror
}

/// For each instance `served`, `unchecked`, or why it is withheld.
fn verdicts(mirror: &mut Mirror) -> Vec<String> {
    let contents = mirror.contents();
    let instances = contents.services.values().flat_map(|service| &service.instances);
    let verdict =
        instances.map(|instance| match instance.checks.iter().find(|check| check.status != Status::Passing) {
            Some(check) => check.output.to_string(),
            None => if instance.unchecked { "unchecked" } else { "served" }.to_owned(),
        });
    verdict.collect()
}

#[test]
fn only_a_running_allocation_that_passes_is_served() {
    let mut mirror = filled(Mirror::default(), &["a", "b", "c", "d", "e"]);
    for (id, status) in [("a", "success"), ("b", "failure"), ("c", "pending"), ("d", "success"), ("e", "success")] {
        mirror.record(id.into(), polled(None, status));
    }
    let states = [("a", "running"), ("b", "running"), ("c", "running"), ("d", "unknown")];
    mirror.apply(Change::Allocations(states.map(|(id, status)| allocation(id, status)).into()));
    let expected = [
        "served",
        "down",
        "pending: Nomad has not run this check yet",
        "its allocation is not running, but unknown",
        "Nomad does not list its allocation",
    ];
    assert_eq!(verdicts(&mut mirror), expected);
}

#[test]
fn a_result_applies_to_its_own_task_or_group() {
    let mut mirror = filled(Mirror::default(), &["a"]);
    mirror.apply(Change::Registrations(["app", "app-2", "group-g"].map(|owner| registration("a", owner)).into()));
    mirror.record("a".into(), polled(Some("app"), "failure"));
    assert_eq!(verdicts(&mut mirror), ["served", "down", "served"]);
    mirror.record("a".into(), polled(None, "failure"));
    assert_eq!(verdicts(&mut mirror), ["served", "served", "down"]);
}

#[test]
fn a_failed_poll_keeps_the_last_result_even_across_a_restart() {
    let mut mirror = filled(Mirror::default(), &["a", "b", "c"]);
    mirror.record("a".into(), polled(None, "success"));
    mirror.record("b".into(), polled(None, "failure"));
    let restarted = filled(Mirror::new(Some(&mirror.contents())), &["a", "b", "c"]);
    for mut mirror in [mirror, restarted] {
        ["a", "b", "c"].into_iter().for_each(|id| mirror.record(id.into(), failed()));
        assert_eq!(verdicts(&mut mirror), ["served", "down", "its check results cannot be read: silence"]);
    }
}

#[test]
fn vanished_results_are_believed_the_second_time() {
    let mut mirror = filled(Mirror::default(), &["a"]);
    mirror.record("a".into(), polled(None, "failure"));
    for expected in ["down", "served"] {
        mirror.record("a".into(), Polled::Findings(Vec::new()));
        assert_eq!(verdicts(&mut mirror), [expected]);
    }
}

#[test]
fn an_old_client_is_served_unchecked_and_not_polled() {
    let is_old = |version: &str| parse::<Node>(json!({"ID": "n1", "Version": version})).predates_checks();
    assert_eq!(["1.3.16", "0.12.0", "1.4.0-beta.1", "1.11.3+ent", ""].map(is_old), [true, true, false, false, false]);

    let mut by_version = filled(Mirror::default(), &["a"]);
    by_version.apply(Change::OldClients(["n1".into()].into_iter().collect()));
    let mut by_job = filled(Mirror::default(), &["a"]);
    by_job.record("a".into(), Polled::NoneDeclared);
    for mut mirror in [by_version, by_job] {
        assert_eq!(verdicts(&mut mirror), ["unchecked"]);
        assert!(mirror.polls(false).is_empty());
    }
}

#[test]
fn only_checks_that_nomad_runs_for_this_group_count_as_declared() {
    let declares = |group: &str, provider: &str| {
        let task = json!({"Name": "t", "Services": [{"Provider": provider, "Checks": [{}]}]});
        let groups = json!([{"Name": "checked", "Services": null, "Tasks": [task]}, {"Name": "plain"}]);
        parse::<Declaration>(json!({"TaskGroup": group, "Job": {"TaskGroups": groups}})).has_checks()
    };
    assert!(declares("checked", "nomad"));
    assert!(!declares("checked", "consul") && !declares("plain", "nomad"));
}

#[test]
fn a_mass_removal_is_doubted() {
    let mirror = filled(Mirror::default(), &["a", "b", "c"]);
    let keeping = |ids: &[&str]| Change::Registrations(ids.iter().map(|id| registration(id, "group-g")).collect());
    assert!(!mirror.doubts(&keeping(&["a", "b"])));
    assert!(mirror.doubts(&keeping(&["a"])) && mirror.doubts(&Change::Allocations(Vec::new())));
    assert!(!mirror.doubts(&Change::Allocations(["a", "b", "c"].map(|id| allocation(id, "lost")).into())));
}

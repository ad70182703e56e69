//! The join, on states that a real agent cannot be made to show.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::datacenter::{AgentDatacenter, Local};
use super::declaration::{Declaration, fits};
use super::mirror::{Due, Mirror};
use super::poll::Poll;
use super::tables::{Change, Services};
use super::wire::{Allocation, CheckResult, Node, ServiceRegistration};
use crate::catalog::Status;
use crate::source::Fault;

type Results = Result<Vec<CheckResult>, Fault>;

fn parse<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn registration(allocation: &str, owner: &str) -> ServiceRegistration {
    named(allocation, owner, "Web")
}

fn named(allocation: &str, owner: &str, name: &str) -> ServiceRegistration {
    parse(json!({
        "ID": format!("_nomad-task-{allocation}-{owner}-{name}-http"), "ServiceName": name, "Namespace": "default",
        "Datacenter": "dc1", "NodeID": "n1", "AllocID": allocation, "Tags": null, "Address": "192.0.2.1", "Port": 80,
    }))
}

fn allocation(id: &str, status: &str) -> Allocation {
    parse(json!({"ID": id, "TaskGroup": "g", "ClientStatus": status}))
}

fn result(service: &str, task: Option<&str>, status: &str) -> CheckResult {
    parse(json!({"ID": "c", "Check": "c", "Service": service, "Task": task, "Status": status, "Output": "down"}))
}

fn results(task: Option<&str>, status: &str) -> Results {
    Ok(vec![result("Web", task, status)])
}

fn failed() -> Results {
    Err(Fault::new("silence"))
}

/// The group `g` with these services of its own, and these of its task `t`.
fn job(of_group: Value, of_task: Value) -> Option<Declaration> {
    let group = json!({"Name": "g", "Services": of_group, "Tasks": [{"Name": "t", "Services": of_task}]});
    Some(parse(json!({"TaskGroup": "g", "Job": {"TaskGroups": [group]}})))
}

fn checked(name: &str) -> Value {
    json!({"Name": name, "Provider": "nomad", "PortLabel": "http", "Checks": [{"Name": "c", "Type": "tcp"}]})
}

fn begin_poll(mirror: &Mirror, id: &str) -> Poll {
    mirror.polls(Due::All).into_values().flatten().find(|poll| poll.allocation.id == id).unwrap()
}

fn poll(mirror: &mut Mirror, id: &str, declaration: Option<Declaration>, results: Results) {
    let poll = Poll { declaration: declaration.map(Arc::new), ..begin_poll(mirror, id) };
    mirror.record(id.into(), poll.judge(results));
}

/// The allocation `a`, with a registration for each owner and service.
fn with_services(services: &[(&str, &str)]) -> Mirror {
    let mut mirror = filled(Mirror::default(), &["a"]);
    mirror.apply(listed(services.iter().map(|(owner, name)| named("a", owner, name)).collect()));
    mirror
}

fn listed(registrations: Vec<ServiceRegistration>) -> Change {
    Change::Services(Services { registrations, ..Services::default() })
}

fn filled(mut mirror: Mirror, allocations: &[&str]) -> Mirror {
    mirror.apply(listed(allocations.iter().map(|id| registration(id, "group-g")).collect()));
    mirror.apply(Change::Allocations(allocations.iter().map(|id| allocation(id, "running")).collect()));
    mirror
}

/// For each instance, in the order of their IDs: `served`, `unchecked`, or why it is withheld.
fn verdicts(mirror: &mut Mirror) -> Vec<String> {
    let contents = mirror.contents();
    let mut instances = Vec::from_iter(contents.services.values().flat_map(|service| &service.instances));
    instances.sort_by_key(|instance| &instance.id);
    let verdict =
        instances.iter().map(|instance| match instance.checks.iter().find(|check| check.status != Status::Passing) {
            Some(check) => check.output.to_string(),
            None => if instance.unchecked { "unchecked" } else { "served" }.to_owned(),
        });
    verdict.collect()
}

#[test]
fn only_a_running_allocation_that_passes_is_served() {
    let mut mirror = filled(Mirror::default(), &["a", "b", "c", "d", "e"]);
    for (id, status) in [("a", "success"), ("b", "failure"), ("c", "pending"), ("d", "success"), ("e", "success")] {
        poll(&mut mirror, id, None, results(None, status));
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
    mirror.apply(listed(["app", "app-2", "group-g"].map(|owner| registration("a", owner)).into()));
    poll(&mut mirror, "a", None, results(Some("app"), "failure"));
    assert_eq!(verdicts(&mut mirror), ["served", "down", "served"]);
    poll(&mut mirror, "a", None, results(None, "failure"));
    assert_eq!(verdicts(&mut mirror), ["served", "served", "down"]);
}

#[test]
fn a_failed_poll_keeps_the_last_result_even_across_a_restart() {
    let mut mirror = filled(Mirror::default(), &["a", "b", "c"]);
    poll(&mut mirror, "a", None, results(None, "success"));
    poll(&mut mirror, "b", None, results(None, "failure"));
    let restarted = filled(Mirror::new(Some(&mirror.contents())), &["a", "b", "c"]);
    for mut mirror in [mirror, restarted] {
        ["a", "b", "c"].into_iter().for_each(|id| poll(&mut mirror, id, None, failed()));
        assert_eq!(verdicts(&mut mirror), ["served", "down", "its check results cannot be read: silence"]);
    }
}

#[test]
fn vanished_results_mean_health_only_if_the_job_declares_no_checks() {
    let mut mirror = filled(Mirror::default(), &["a"]);
    poll(&mut mirror, "a", None, results(None, "failure"));
    for _ in 0..3 {
        poll(&mut mirror, "a", None, Ok(Vec::new()));
        assert_eq!(verdicts(&mut mirror), ["down"]);
    }
    poll(&mut mirror, "a", job(json!([checked("Web")]), Value::Null), Ok(Vec::new()));
    assert!(verdicts(&mut mirror)[0].contains("no result for this check"));
    poll(&mut mirror, "a", job(Value::Null, Value::Null), Ok(Vec::new()));
    assert_eq!(verdicts(&mut mirror), ["served"]);
}

#[test]
fn a_poll_says_nothing_of_a_service_that_was_added_after_it_began() {
    let mut mirror = with_services(&[("group-g", "Web")]);
    let early = begin_poll(&mirror, "a");
    mirror.apply(listed(vec![named("a", "group-g", "Web"), named("a", "group-g", "new")]));
    mirror.record("a".into(), early.judge(results(None, "success")));
    assert_eq!(verdicts(&mut mirror), ["served", "its check results have not been read yet"]);
    assert_eq!(mirror.polls(Due::New).len(), 1);
}

#[test]
fn without_the_job_a_failing_result_goes_to_the_closest_registrations() {
    let mut mirror = with_services(&[("group-g", "Web"), ("t", "admin"), ("u", "metrics")]);
    for (service, task, expected) in [
        ("Web", Some("t"), ["down", "served", "served"]),
        ("${NAME}", Some("t"), ["served", "down", "served"]),
        ("renamed", Some("u"), ["served", "served", "down"]),
        ("renamed", Some("gone"), ["down", "down", "down"]),
    ] {
        poll(&mut mirror, "a", None, Ok(vec![result(service, task, "failure")]));
        assert_eq!(verdicts(&mut mirror), expected, "{service} of {task:?}");
    }
}

#[test]
fn the_job_keeps_the_failure_of_an_unregistered_service_from_the_others() {
    let declared = || job(json!([checked("Web")]), json!([checked("admin")]));
    let both = || Ok(vec![result("Web", None, "success"), result("admin", Some("t"), "failure")]);
    let mut mirror = with_services(&[("group-g", "Web"), ("unforeseen", "other")]);
    poll(&mut mirror, "a", declared(), both());
    assert_eq!(verdicts(&mut mirror), ["served", "down"]);
}

#[test]
fn a_variable_stands_for_any_text() {
    for (template, text) in [("web", "web"), ("${A}", ""), ("a-${B}-${C}-d", "a-b-b-c-d"), ("${A}-x", "${A}-x")] {
        assert!(fits(template, text), "{template} {text}");
    }
    for (template, text) in [("web", "web2"), ("a${B}a", "a"), ("${A}-x-${B}", "a-y-b"), ("a-${B}", "b-a-b")] {
        assert!(!fits(template, text), "{template} {text}");
    }
}

#[test]
fn only_the_first_address_changes_the_local_datacenter_and_only_once() {
    let mut local = Local::Unknown;
    for (name, is_first_address, expected) in
        [("west", false, "west"), ("north", false, "west"), ("east", true, "east"), ("south", true, "east")]
    {
        local.learn(Some(&AgentDatacenter { name: name.into(), is_first_address }), &Mirror::default(), "host");
        assert_eq!(local.name().unwrap(), expected);
    }
}

#[test]
fn an_old_client_is_served_unchecked_and_not_polled() {
    let is_old = |version: &str| parse::<Node>(json!({"ID": "n1", "Version": version})).predates_checks();
    assert_eq!(["1.3.16", "0.12.0", "1.4.0-beta.1", "1.11.3+ent", ""].map(is_old), [true, true, false, false, false]);

    let mut by_version = filled(Mirror::default(), &["a"]);
    by_version.apply(Change::OldClients(["n1".into()].into_iter().collect()));
    let mut by_job = filled(Mirror::default(), &["a"]);
    poll(&mut by_job, "a", job(Value::Null, Value::Null), failed());
    for mut mirror in [by_version, by_job] {
        assert_eq!(verdicts(&mut mirror), ["unchecked"]);
        assert!(mirror.polls(Due::All).is_empty());
    }
}

#[test]
fn only_checks_that_nomad_runs_for_this_group_count_as_declared() {
    let declares = |group: &str, provider: &str| {
        let task = json!({"Name": "t", "Services": [{"Name": "web", "Provider": provider, "Checks": [{}]}]});
        let groups = json!([{"Name": "checked", "Services": null, "Tasks": [task]}, {"Name": "plain"}]);
        parse::<Declaration>(json!({"TaskGroup": group, "Job": {"TaskGroups": groups}})).has_checks()
    };
    assert!(declares("checked", "nomad"));
    assert!(!declares("checked", "consul") && !declares("plain", "nomad"));
}

#[test]
fn a_mass_removal_is_doubted() {
    let mirror = filled(Mirror::default(), &["a", "b", "c"]);
    let keeping = |ids: &[&str]| listed(ids.iter().map(|id| registration(id, "group-g")).collect());
    assert!(!mirror.doubts(&keeping(&["a", "b"])));
    assert!(mirror.doubts(&keeping(&["a"])) && mirror.doubts(&Change::Allocations(Vec::new())));
    assert!(!mirror.doubts(&Change::Allocations(["a", "b", "c"].map(|id| allocation(id, "lost")).into())));
}

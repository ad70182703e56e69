//! Jobs in which a failing instance could pass for a healthy one.

use super::agent::{Nomad, URL, job, listen};
use super::wait_for_ports;
use crate::support::*;

const SECOND: u64 = 1_000_000_000;

#[test]
fn a_failing_or_stopping_instance_is_never_served() {
    in_namespace(|| {
        let nomad = Nomad::start("");
        let keyway = start_keyway();
        results_reach_services_that_name_a_task_or_a_variable(&nomad, &keyway);
        a_service_added_in_place_waits_for_its_check(&nomad, &keyway);
        a_stop_shows_before_the_shutdown_delay(&nomad, &keyway);
        discarded_results_are_not_taken_for_health(&nomad, &keyway);
        a_bad_address_or_name_harms_nothing_else(&nomad, &keyway);
        super::isolation::an_unreadable_service_is_set_aside(&nomad);
    });
}

fn start_keyway() -> Keyway {
    Keyway::builder()
        .settings(format!("[[source]]\ntype = 'nomad'\naddresses = ['{URL}']\ncheck_interval = '1s'"))
        .start()
}

#[track_caller]
fn wait_until_left_out(keyway: &Keyway, service: &str, reason: &str) {
    let name = format!("{service}.service.consul");
    eventually(&format!("{service} to be left out: {reason}"), || {
        keyway.get(&format!("/explain/{name}")).body.contains(reason)
    });
    assert!(keyway.ask(&name, SRV).is_nxdomain());
}

fn allocation(nomad: &Nomad, job: &str) -> Value {
    nomad.api.json(&format!("/v1/job/{job}/allocations"))[0].take()
}

/// Moves the group's service into its task.
fn with_task_service(mut job: Value) -> Value {
    let group = &mut job["TaskGroups"][0];
    group["Tasks"][0]["Services"] = group["Services"].take();
    job
}

fn results_reach_services_that_name_a_task_or_a_variable(nomad: &Nomad, keyway: &Keyway) {
    let mut tied = job("tied", "tied", 2001);
    tied["TaskGroups"][0]["Services"][0]["TaskName"] = "t".into();
    let mut variable = with_task_service(job("variable", "${NAME}", 2002));
    variable["TaskGroups"][0]["Tasks"][0]["Env"] = json!({"NAME": "variable"});
    nomad.run(&tied);
    nomad.run(&variable);
    wait_until_left_out(keyway, "tied", "connection refused");
    wait_until_left_out(keyway, "variable", "connection refused");

    let _listeners = [2001, 2002].map(listen);
    wait_for_ports(keyway.dns(), "tied.service.consul", &[2001]);
    wait_for_ports(keyway.dns(), "variable.service.consul", &[2002]);
}

fn a_service_added_in_place_waits_for_its_check(nomad: &Nomad, keyway: &Keyway) {
    let _listener = listen(2003);
    let mut job = job("grows", "old", 2003);
    nomad.run(&job);
    wait_for_ports(keyway.dns(), "old.service.consul", &[2003]);
    let before = allocation(nomad, "grows")["ID"].take();
    let [old, added] = ["old", "added"].map(|name| Steady::start(keyway.dns(), &format!("{name}.service.consul"), SRV));

    let check = json!({"Name": "rare", "Type": "tcp", "Interval": 3600 * SECOND, "Timeout": SECOND});
    let service = json!({"Provider": "nomad", "Name": "added", "PortLabel": "http", "Checks": [check]});
    job["TaskGroups"][0]["Services"].as_array_mut().unwrap().push(service);
    nomad.run(&job);
    wait_until_left_out(keyway, "added", "pending");
    assert_eq!(allocation(nomad, "grows")["ID"], before);
    assert!(added.replies().iter().all(Reply::is_nxdomain));
    assert!(old.replies().iter().all(|reply| reply.ports() == [2003]));
}

fn a_stop_shows_before_the_shutdown_delay(nomad: &Nomad, keyway: &Keyway) {
    let _listener = listen(2004);
    let mut job = with_task_service(job("delayed", "delayed", 2004));
    job["TaskGroups"][0]["ShutdownDelay"] = (8 * SECOND).into();
    nomad.run(&job);
    wait_for_ports(keyway.dns(), "delayed.service.consul", &[2004]);
    nomad.stop("delayed");
    // The reason shows only while Nomad still has the registration.
    wait_until_left_out(keyway, "delayed", "told to stop");
}

/// A task fails, so the client discards all results. Then it waits for the leader, which is slow to
/// stop, before it turns to the task with the service. The servers want the allocation to run.
fn discarded_results_are_not_taken_for_health(nomad: &Nomad, keyway: &Keyway) {
    let trigger = keyway.path("fail");
    let mut job = with_task_service(job("slow", "slow", 2005));
    job["Type"] = "batch".into();
    let group = &mut job["TaskGroups"][0];
    group["ReschedulePolicy"] = json!({"Attempts": 0, "Unlimited": false});
    let task = |name: &str, script: String| {
        let config = json!({"command": "sh", "args": ["-c", script]});
        json!({"Name": name, "Driver": "raw_exec", "Resources": {"CPU": 20, "MemoryMB": 32}, "Config": config})
    };
    let wait_for =
        |file: &std::path::Path| format!("for i in $(seq 600); do [ -e {file:?} ] && break; sleep 0.1; done");
    let (trapped, release) = (keyway.path("trapped"), keyway.path("release"));
    let mut leader = task("leader", format!("trap '' INT TERM; : > {trapped:?}; {}", wait_for(&release)));
    (leader["Leader"], leader["KillTimeout"]) = (true.into(), (30 * SECOND).into());
    let mut failing = task("failing", format!("{}; exit 1", wait_for(&trigger)));
    failing["RestartPolicy"] = json!({"Attempts": 0, "Mode": "fail"});
    group["Tasks"].as_array_mut().unwrap().extend([leader, failing]);
    nomad.run(&job);
    wait_until_left_out(keyway, "slow", "connection refused");
    eventually("the leader to ignore signals", || trapped.exists());

    let steady = Steady::start(keyway.dns(), "slow.service.consul", SRV);
    keyway.write("fail", "");
    wait_until_left_out(keyway, "slow", "no result for this check");
    wait_until_left_out(&start_keyway(), "slow", "no result for this check");
    keyway.write("release", "");
    assert!(steady.replies().iter().all(Reply::is_nxdomain));
}

fn a_bad_address_or_name_harms_nothing_else(nomad: &Nomad, keyway: &Keyway) {
    let mut job = job("odd", "", 0);
    let group = &mut job["TaskGroups"][0];
    group["Networks"].take();
    // Nomad does not validate the name of a group's service once its variables are filled in.
    let names = ["nowhere", "${NOMAD_META_A}", "${NOMAD_META_B}"];
    group["Services"] = json!(names.map(|name| json!({"Provider": "nomad", "Name": name})));
    group["Meta"] = json!({"A": "a/b", "B": "billing\n"});
    nomad.run(&job);
    wait_until_left_out(keyway, "nowhere", "its address is empty");
    eventually("the bad name in /status", || keyway.get("/status").body.contains("a/b"));

    let _listener = listen(2003);
    wait_for_ports(keyway.dns(), "old.service.consul", &[2003]);
    assert_eq!(keyway.wait_for_state("live"), "");
}

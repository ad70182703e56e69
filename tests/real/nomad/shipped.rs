//! The files in deploy/nomad.

use super::agent::Nomad;
use super::wait_for_ports;
use crate::support::ports::loopback;
use crate::support::*;

pub const POLICY: &str = include_str!("../../../deploy/nomad/policy.hcl");

fn path(file: &str) -> String {
    format!("{}/deploy/nomad/{file}", env!("CARGO_MANIFEST_DIR"))
}

/// `nomad` has ACLs, and a healthy instance of `name` at `port`.
pub fn the_system_job_serves_with_its_policy(nomad: &Nomad, name: &str, port: u16) {
    let binary = concat!("-var=binary=", env!("CARGO_BIN_EXE_keyway"));
    let upstream = format!("-var=upstream={}", free_addr());
    run(&mut nomad.command(&["job", "run", "-detach", binary, &upstream, &path("keyway.nomad.hcl")])).success();

    // Without the policy, a workload identity sees services but not their allocations.
    let (http, dns) = (Http::new("http://127.0.0.1:8680"), Dns::new(loopback(53)));
    eventually("the missing right to be named", || {
        http.try_get("/status").is_ok_and(|status| status.body.contains("read-job"))
    });
    assert_eq!(dns.ask(name, A).code(), ServFail);

    let apply = ["acl", "policy", "apply", "-namespace", "default", "-job", "keyway", "keyway", &path("policy.hcl")];
    run(&mut nomad.command(&apply)).success();
    wait_for_ports(dns, name, &[port]);
    wait_for_ports(dns, "keyway.service.east.consul", &[8680]);

    // Nomad's default would give up at the third.
    let allocation = nomad.api.json("/v1/job/keyway/allocations")[0]["ID"].as_str().unwrap().to_owned();
    let task = || nomad.api.json(&format!("/v1/allocation/{allocation}"))["TaskStates"]["keyway"].take();
    for crash in 1..=3 {
        run(&mut nomad.command(&["alloc", "signal", "-s", "SIGKILL", &allocation])).success();
        eventually("a restart", || {
            let task = task();
            task["Restarts"] == crash && task["State"] == "running"
        });
    }
    eventually("the last restart to serve", || dns.try_ask(name, SRV).is_ok_and(|reply| reply.ports() == [port]));

    // Running it would take Docker and the CNI plugins.
    run(&mut nomad.command(&["job", "validate", &path("bridge-task.nomad.hcl")])).success();
}

//! A denied token and a missing leader are faults, never an empty registry.

use super::agent::{ACLS, Nomad, URL, job, listen};
use super::{shipped, wait_for_ports};
use crate::support::*;

const WEB: &str = "web.service.consul";

#[test]
fn acls_deny_and_allow() {
    in_namespace(|| {
        let nomad = Nomad::start(ACLS);
        let _web = listen(2001);
        nomad.run(&job("web", "web", 2001));
        a_missing_or_unknown_token_is_named();
        lost_rights_leave_stale_answers(&nomad);
        shipped::the_system_job_serves_with_its_policy(&nomad, WEB, 2001);
    });
}

fn a_missing_or_unknown_token_is_named() {
    for (token, cause) in [("", "without a token"), ("7c1f0a52-0000-4000-8000-5a3c9e2b7d11", "denied the token")] {
        let keyway = Keyway::builder().args(["--nomad", URL]).env("NOMAD_TOKEN", token).start_unready();
        let error = keyway.wait_for_state("failed");
        assert!(error.contains(cause) && error.contains("read-job"), "{error}");
        assert_eq!(keyway.ask(WEB, A).code(), ServFail);
    }
}

fn lost_rights_leave_stale_answers(nomad: &Nomad) {
    nomad.policy("reader", shipped::POLICY);
    let token = nomad.token("reader");
    let keyway = Keyway::builder().args(["--nomad", URL]).env("NOMAD_TOKEN", &token).start();
    // The token may not ask the agent for its datacenter, so `east` is inferred.
    wait_for_ports(keyway.dns(), WEB, &[2001]);

    let steady = Steady::start(keyway.dns(), WEB, SRV);
    nomad.policy("reader", r#"namespace "*" { capabilities = ["list-jobs"] }"#);
    // This wakes the watches that were opened with the old rights.
    nomad.run(&job("other", "other", 2002));
    assert!(keyway.wait_for_state("stale").contains("read-job"));
    nomad.policy("reader", shipped::POLICY);
    keyway.wait_for_state("live");
    assert!(steady.replies().iter().all(|reply| reply.ports() == [2001]));
    assert!(!keyway.log().contains(&token));
}

#[test]
fn a_cluster_without_a_leader_is_not_ready() {
    in_namespace(|| {
        let _nomad = Nomad::without_quorum();
        let keyway = Keyway::builder().args(["--nomad", URL]).start_unready();
        let error = keyway.wait_for_state("failed");
        assert!(error.contains("no leader"), "{error}");
        assert_eq!((keyway.get("/readyz").status, keyway.ask(WEB, A).code()), (503, ServFail));
    });
}

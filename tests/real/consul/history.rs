//! History of a real Consul's instances, through a crash.

use super::*;
use crate::support::past::{changes, now, served_at};

const WEB: &str = "web.service.consul";

#[test]
fn what_was_served_at_each_moment_can_be_read_back_after_a_crash() {
    let consul = Consul::start();
    let second = web(2).tags(&["canary"]);
    consul.seed([web(1), second.clone()]);
    let mut keyway = following(&consul.url()).args(["--state-dir", "state"]).start();
    assert_eq!(keyway.json("/status")["Sources"][0]["Address"], consul.url());
    let mut moments = Vec::new();
    for round in 0..8 {
        let (status, served) = [("critical", &["10.0.0.1"][..]), ("passing", &["10.0.0.1", "10.0.0.2"])][round % 2];
        let check = json!({"CheckID": "disk", "Name": "disk", "Status": status, "Output": format!("round {round}")});
        let node = json!({"Node": "node-10-0-0-2", "SkipNodeUpdate": true, "Check": check});
        consul.api.put("/v1/catalog/register", &node).ok();
        eventually_eq("the flap", || keyway.addresses(WEB), served);
        moments.push((now(), served));
    }
    saved::wait_for_all(&keyway);
    keyway.kill();
    let down = now();
    consul.deregister(&web(1));
    keyway.restart();
    eventually_eq("the change that was missed", || keyway.addresses(WEB), ["10.0.0.2"]);

    for (time, served) in moments {
        assert_eq!(served_at(&keyway, WEB, &time).unwrap(), served, "{time}");
        assert_eq!(served_at(&keyway, "canary.web.service.consul", &time).unwrap(), served[1..], "{time}");
    }
    assert_eq!(served_at(&keyway, WEB, &down), Err(404));
    let told = changes(&keyway, WEB);
    assert_eq!(told[8], "removed 10.0.0.2: node check disk is critical: round 6; source consul reported it");
    assert!(told.last().unwrap().starts_with("removed 10.0.0.1: it is no longer registered"), "{told:?}");
}

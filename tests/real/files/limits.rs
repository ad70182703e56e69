//! Checks when keyway is short of descriptors, and beside targets that drop packets.

use super::*;

/// Sets the soft limit of a running keyway. Sockets that it has open stay usable.
fn limit_open_files(keyway: &Keyway, limit: usize) {
    run(program("prlimit").args(["--pid", &keyway.pid().to_string(), &format!("--nofile={limit}:")])).success();
}

#[test]
fn running_out_of_descriptors_is_no_evidence_about_an_instance() {
    in_namespace(|| {
        let mut backend = Keyway::builder().arg("--demo").http("127.0.0.1:8000").start();
        let checks = [
            json!({"tcp": "127.0.0.1:8000"}),
            json!({"tcp": "localhost:8000"}),
            json!({"http": "http://127.0.0.1:8000/healthz"}),
            json!({"udp": backend.addr("dns").to_string()}),
        ];
        let service = |(number, mut check): (usize, Value)| {
            check["interval"] = json!("100ms");
            json!({"name": "web", "address": format!("10.0.0.{number}"), "check": check})
        };
        let keyway = Keyway::serving((1..).zip(checks).map(service).collect::<Value>());
        let steady = Steady::start(keyway.dns(), "web.service.consul", A);

        limit_open_files(&keyway, 3);
        keyway.wait_for_log("keyway lacks the resources to run some checks");
        steady.wait_for_more(100);
        assert!(steady.replies().iter().all(|reply| reply.addresses().len() == 4));

        backend.kill();
        limit_open_files(&keyway, 1024);
        eventually("the checks to run again", || keyway.ask("web.service.consul", A).is_nxdomain());
    });
}

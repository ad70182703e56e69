//! Names follow jobs, checks and clients.

use super::agent::{Nomad, URL, job, listen};
use super::wait_for_ports;
use crate::support::*;

const WEB: &str = "web.service.consul";

#[test]
fn names_follow_jobs_and_their_checks() {
    in_namespace(|| {
        let nomad = Nomad::start(r#"client { meta { zone = "z1", rack = "r7" } }"#);
        let keyway = Keyway::builder().args(["--nomad", URL]).start();
        assert!(keyway.ask(WEB, A).is_nxdomain());
        meta_gives_zones_and_labels_give_named_ports(&nomad, &keyway);
        checks_fail_and_recover_and_jobs_stop(&nomad, &keyway);
        other_namespaces_and_task_services_are_served(&nomad, &keyway);
        a_service_moves_from_consul_without_a_gap(&nomad);
        a_frozen_agent_leaves_stale_answers(&nomad, &keyway);
    });
}

fn meta_gives_zones_and_labels_give_named_ports(nomad: &Nomad, keyway: &Keyway) {
    let _backends = [listen(2011), listen(2012)];
    let mut racked = job("racked", "zoned", 2012);
    racked["TaskGroups"][0]["Services"][0]["Meta"] =
        json!({"keyway-zone": "${meta.rack}", "owner": "ops", "index": "${NOMAD_ALLOC_INDEX}"});
    [job("plain", "zoned", 2011), racked].iter().for_each(|job| nomad.run(job));
    wait_for_ports(keyway.dns(), "zoned.service.http.port.consul", &[2011, 2012]);
    let [plain, racked] = ["plain", "racked"].map(|tag| keyway.json(&format!("/_consul/service/zoned/{tag}/0")));
    assert_eq!([&plain["Zone"], &racked["Zone"]], ["z1", "r7"]);
    assert_eq!(racked["Service"]["Meta"], json!({"keyway-zone": "r7", "owner": "ops"}));
    assert_eq!(plain["Node"]["Meta"], json!({"rack": "r7", "zone": "z1"}));
    ["plain", "racked"].into_iter().for_each(|job| nomad.stop(job));
}

fn checks_fail_and_recover_and_jobs_stop(nomad: &Nomad, keyway: &Keyway) {
    let (_blue, green) = (listen(2001), listen(2002));
    nomad.run(&job("blue", "web", 2001));
    nomad.run(&job("green", "web", 2002));
    wait_for_ports(keyway.dns(), WEB, &[2001, 2002]);
    assert_eq!(keyway.addresses(WEB), ["127.0.0.1"]);
    assert_eq!(keyway.ask("green.web.service.east.consul", SRV).ports(), [2002]);
    assert_eq!(keyway.json("/_consul/service/web/0")["Node"]["Node"], "first");

    drop(green);
    wait_for_ports(keyway.dns(), WEB, &[2001]);
    let failing = keyway.get("/_consul/service/web/green?health=any").ok().body;
    assert!(failing.contains("connection refused"), "{failing}");
    // A new keyway's first answer already has the results.
    assert_eq!(Keyway::builder().args(["--nomad", URL]).start().ask(WEB, SRV).ports(), [2001]);

    let _green = listen(2002);
    wait_for_ports(keyway.dns(), WEB, &[2001, 2002]);
    nomad.stop("blue");
    wait_for_ports(keyway.dns(), WEB, &[2002]);
    nomad.stop("green");
    eventually("the name to go", || keyway.ask(WEB, A).is_nxdomain());
}

fn other_namespaces_and_task_services_are_served(nomad: &Nomad, keyway: &Keyway) {
    nomad.api.post("/v1/namespace/Prod", &json!({"Name": "Prod"})).ok();
    let mut job = job("db", "MainDB", 2003);
    job["Namespace"] = "Prod".into();
    let group = &mut job["TaskGroups"][0];
    group["Tasks"][0]["Services"] = group["Services"].take();
    nomad.run(&job);

    let name = "maindb.service.prod.ns.consul";
    eventually("the failing check", || {
        keyway.get("/_consul/ns/prod/service/maindb?health=any").body.contains("connection refused")
    });
    assert!(keyway.ask(name, SRV).is_nxdomain());
    let _db = listen(2003);
    wait_for_ports(keyway.dns(), name, &[2003]);
    assert!(keyway.ask("maindb.service.consul", A).is_nxdomain());
}

fn a_service_moves_from_consul_without_a_gap(nomad: &Nomad) {
    const NAME: &str = "shop.service.consul";
    let consul = Consul::builder().datacenter("east").start();
    let old = Instance::new("shop", "192.0.2.1", 80);
    consul.register(&old);
    let keyway = Keyway::builder().args(["--consul", &consul.url(), "--nomad", URL]).start();
    let steady = Steady::start(keyway.dns(), NAME, SRV);

    let _shop = listen(2004);
    nomad.run(&job("shop", "shop", 2004));
    wait_for_ports(keyway.dns(), NAME, &[80, 2004]);
    steady.wait_for_more(2);
    consul.deregister(&old);
    wait_for_ports(keyway.dns(), NAME, &[2004]);

    let mut seen: Vec<_> = steady.replies().iter().map(Reply::ports).collect();
    seen.dedup();
    assert_eq!(seen, [vec![80], vec![80, 2004], vec![2004]]);
}

fn a_frozen_agent_leaves_stale_answers(nomad: &Nomad, keyway: &Keyway) {
    let _api = listen(2005);
    nomad.run(&job("api", "api", 2005));
    wait_for_ports(keyway.dns(), "api.service.consul", &[2005]);
    nomad.signal(Signal::SIGSTOP);
    keyway.wait_for_state("stale");
    let reply = keyway.dns().edns(1232).ask("api.service.consul", SRV);
    assert_eq!((reply.ports(), reply.extended_error()), (vec![2005], Some(3)));
    nomad.signal(Signal::SIGCONT);
    keyway.wait_for_state("live");
}

#[test]
fn a_frozen_client_holds_up_nothing_and_keeps_its_results() {
    in_namespace(|| {
        // The server must not give the client up while the test runs.
        let nomad = Nomad::start(r#"server { heartbeat_grace = "10m" }"#);
        let client = nomad.add_client();
        let (near, _far) = (listen(2001), listen(2002));
        nomad.run(&job("near", "web", 2001));
        for (id, port) in [("checked", 2002), ("plain", 2003)] {
            let mut job = job(id, "web", port);
            job["Datacenters"] = json!(["west"]);
            if id == "plain" {
                job["TaskGroups"][0]["Services"][0]["Checks"].take();
            }
            nomad.run(&job);
        }
        const WEST: &str = "web.service.west.consul";
        let mut keyway = Keyway::builder().args(["--nomad", URL, "--state-dir", "."]).start();
        wait_for_ports(keyway.dns(), WEST, &[2002, 2003]);
        wait_for_ports(keyway.dns(), WEB, &[2001]);

        client.signal(Signal::SIGSTOP);
        let fresh = Keyway::builder().args(["--nomad", URL]).start();
        assert_eq!(fresh.ask(WEB, SRV).ports(), [2001]);
        assert_eq!(fresh.ask(WEST, SRV).ports(), [2003], "only the job without checks is known to be fit");
        let explained = fresh.get(&format!("/explain/{WEST}")).ok().body;
        assert!(explained.contains("its client did not answer"), "{explained}");

        keyway.stop();
        keyway.restart();
        keyway.wait_for_state("live");
        drop(near);
        wait_for_ports(keyway.dns(), WEB, &[]);
        assert_eq!(keyway.ask(WEST, SRV).ports(), [2002, 2003]);

        // Now every poll fails, which is the source's fault and no empty service.
        nomad.stop("near");
        assert!(keyway.wait_for_state("stale").contains("check results"));
        assert_eq!(keyway.ask(WEST, SRV).ports(), [2002, 2003]);
        let blind = Keyway::builder().args(["--nomad", URL]).start_unready();
        assert!(blind.wait_for_state("failed").contains("check results"));
        assert_eq!(blind.ask(WEST, SRV).code(), ServFail);

        client.signal(Signal::SIGCONT);
        keyway.wait_for_state("live");
        wait_for_ports(blind.dns(), WEST, &[2002, 2003]);
        wait_for_ports(fresh.dns(), WEST, &[2002, 2003]);
    });
}

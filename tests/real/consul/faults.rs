//! Each way in which Consul can fail is a named fault, and none looks like an empty service.

use super::tap::Tap;
use super::*;

#[test]
fn a_token_that_cannot_see_the_catalog_is_a_named_fault() {
    let consul = Consul::builder().acls().start();
    consul.register(&web(1));
    for (token, cause) in [
        (String::new(), "service:read and node:read"),
        (consul.token(r#"service_prefix "" {policy="read"}"#), "with node:read"),
        (consul.token(r#"node_prefix "" {policy="read"}"#), "with service:read on"),
        ("7e1f0c52-0000-4000-8000-000000000000".to_owned(), "the token was rejected"),
    ] {
        let keyway = following(&consul.url()).env("CONSUL_HTTP_TOKEN", token).start_unready();
        wait_for_fault(&keyway, "failed", cause);
        assert_eq!((ask(&keyway, "web.service").code(), keyway.get("/readyz").status), (ServFail, 503));
    }
}

#[test]
fn a_token_that_loses_its_rights_leaves_the_last_data_served() {
    let consul = Consul::builder().acls().start();
    [web(1), web_proxy()].iter().for_each(|instance| consul.register(instance));
    let token = consul.token(READ_ALL);
    let keyway = following(&consul.url()).env("CONSUL_HTTP_TOKEN", &token).start();
    let steady = Steady::start(keyway.dns(), "web.service.consul", SRV);
    wait_for_ports(&keyway, "web.connect", &[21000]);
    let on_demand = Steady::start(keyway.dns(), "web.connect.consul", SRV);
    let own = Http::new(&consul.url()).header("X-Consul-Token", &token).json("/v1/acl/token/self");
    let set_rules = |rules: &str| {
        let policy = &own["Policies"][0];
        let path = format!("/v1/acl/policy/{}", policy["ID"].as_str().unwrap());
        consul.api.put(&path, &json!({"Name": policy["Name"], "Rules": rules})).ok();
    };

    set_rules(r#"service_prefix "" {policy="read"}"#);
    // Wakes the watches, which are then told that there are no instances.
    [web(1), web_proxy()].iter().for_each(|instance| consul.set_status(instance, "warning"));
    wait_for_fault(&keyway, "stale", "node:read");
    eventually_eq("a stale mesh name", || ask(&keyway, "web.connect").extended_error(), STALE);
    set_rules(READ_ALL);
    wait_for_ports(&keyway, "web.service", &[8001]);
    consul.api.delete(&format!("/v1/acl/token/{}", own["AccessorID"].as_str().unwrap())).ok();
    wait_for_fault(&keyway, "stale", "the token was rejected");
    assert!(steady.replies().iter().all(|reply| reply.ports() == [8001]));
    on_demand.replies().iter().for_each(|reply| assert_eq!(reply.ports(), [21000], "{reply:?}"));
}

#[test]
fn a_cluster_without_a_leader_is_not_ready() {
    let (folder, [http, server, lan]) = (tempfile::tempdir().unwrap(), [(); 3].map(|()| free_port()));
    let ports = format!("ports{{http={http} dns=-1 server={server} serf_lan={lan} serf_wan=-1 grpc=-1}}");
    let _consul = Process::spawn(
        program("consul")
            .args(["agent", "-server", "-bootstrap-expect", "3", "-bind", "127.0.0.1", "-client", "127.0.0.1"])
            .args(["-node", "alone", "-hcl", "disable_update_check=true", "-hcl", &ports, "-data-dir"])
            .arg(folder.path()),
    );
    let keyway = following(&format!("127.0.0.1:{http}")).start_unready();
    wait_for_fault(&keyway, "failed", "no leader");
    assert_eq!((ask(&keyway, "web.service").code(), keyway.get("/readyz").status), (ServFail, 503));
}

#[test]
fn a_frozen_or_dead_consul_is_served_stale_and_a_new_one_is_followed() {
    let mut consul = Consul::start();
    consul.seed((1..=5).map(web));
    let tap = Tap::new(consul.http_addr());
    let keyway = following(&tap.url()).start();
    let all = [8001, 8002, 8003, 8004, 8005];
    let assert_stale = || {
        let reply = ask(&keyway, "web.service");
        assert_eq!((reply.ports(), reply.extended_error()), (all.to_vec(), STALE));
    };

    consul.signal(Signal::SIGSTOP);
    wait_for_fault(&keyway, "stale", "frozen");
    assert_stale();
    consul.signal(Signal::SIGCONT);
    wait_for_ports(&keyway, "web.service", &all);

    consul.kill();
    wait_for_fault(&keyway, "stale", "cannot reach");
    assert_stale();
    // It comes back empty, with a lower index.
    consul.restart();
    wait_for_ports(&keyway, "web.service", &[]);
    assert!(!tap.requests("/v1/catalog/services?consistent").is_empty());
    consul.register(&web(9));
    wait_for_ports(&keyway, "web.service", &[8009]);
}

#[test]
fn the_next_address_takes_over_from_a_frozen_or_dead_one() {
    let (first, mut second) = (Consul::start(), Consul::start());
    first.register(&web(1));
    second.register(&web(2));
    let unused = free_addr().to_string();
    let keyway = following(&unused).args(["--consul", &first.url(), "--consul", &second.url()]).start();
    // On a loaded machine the second may be the first to answer.
    second.signal(Signal::SIGSTOP);
    wait_for_ports(&keyway, "web.service", &[8001]);
    second.signal(Signal::SIGCONT);
    first.signal(Signal::SIGSTOP);
    wait_for_ports(&keyway, "web.service", &[8002]);
    first.signal(Signal::SIGCONT);
    second.kill();
    wait_for_ports(&keyway, "web.service", &[8001]);
}

#[test]
fn servers_learned_from_the_catalog_outlast_a_restart() {
    // The configured address is a relay on 127.0.0.2, and the catalog names the server at 127.0.0.1.
    let consul = Consul::start();
    consul.register(&web(1));
    let tap = Tap::at(([127, 0, 0, 2], consul.http_addr().port()).into(), consul.http_addr());
    let mut keyway = following_with(&tap.url(), "learn_servers = true").args(["--state-dir", "state"]).start();
    keyway.stop();
    drop(tap);
    consul.register(&web(2));
    keyway.restart();
    wait_for_ports(&keyway, "web.service", &[8001, 8002]);
}

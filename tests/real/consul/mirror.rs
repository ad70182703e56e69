//! Every kind of change reaches the answers, in each of the ways that a catalog is mirrored.

use reqwest::Method;

use super::tap::Tap;
use super::*;

fn every_kind_of_change(consul: &Consul, keyway: &Keyway) {
    let served = |ports: &[u16]| wait_for_ports(keyway, "web.service", ports);
    let status = || keyway.json("/_consul/service/web?health=any")["Instances"][0]["Status"].clone();
    consul.seed([web(1), web(2)]);
    served(&[8001, 8002]);

    for (state, shown) in
        [("critical", "critical"), ("warning", "warning"), ("critical", "critical"), ("passing", "passing")]
    {
        consul.set_status(&web(1), state);
        eventually_eq("the status", status, shown);
    }
    consul.set_node_check("node-10-0-0-2", "_node_maintenance", "critical");
    served(&[8001]);
    consul.api.put("/v1/catalog/deregister", &json!({"Node": "node-10-0-0-2", "CheckID": "_node_maintenance"})).ok();
    served(&[8001, 8002]);

    consul.register(&web(2).field("Port", 8020));
    served(&[8001, 8020]);
    consul.register(&web(2).tags(&["v2"]));
    wait_for_ports(keyway, "v2.web.service", &[8002]);
    consul.api.put("/v1/catalog/register", &json!({"Node": "node-10-0-0-2", "Address": "10.0.9.2"})).ok();
    eventually_eq("the new address", || keyway.addresses("web.service.consul"), ["10.0.0.1", "10.0.9.2"]);
    consul.api.put("/v1/catalog/register", &json!({"Node": "bare", "Address": "10.0.9.9"})).ok();
    eventually_eq("a node without services", || keyway.addresses("bare.node.consul"), ["10.0.9.9"]);

    consul.register(&web(3).field("Service", "WEB"));
    served(&[8001, 8002, 8003]);
    consul.set_status(&web(3), "critical");
    served(&[8001, 8002]);

    // Its check leaves the list of critical ones, which must not pass for a recovery.
    let steady = Steady::start(keyway.dns(), "web.service.consul", SRV);
    consul.deregister(&web(3));
    let instances = || keyway.json("/_consul/service/web?health=any")["Instances"].as_array().unwrap().len();
    eventually_eq("the instances", instances, 2);
    assert!(steady.replies().iter().all(|reply| reply.ports() == [8001, 8002]));

    consul.register(&web(1).field("Service", "renamed"));
    wait_for_ports(keyway, "renamed.service", &[8001]);
    served(&[8002]);
    consul.api.put("/v1/catalog/deregister", &json!({"Node": "node-10-0-0-2"})).ok();
    served(&[]);
    eventually_eq("the service to be unknown", || keyway.get("/_consul/service/web").status, 404);
    consul.register(&web(4));
    served(&[8004]);
}

fn a_restore_converges(consul: &Consul, keyway: &Keyway) {
    let snapshot = consul.api.request(Method::GET, "/v1/snapshot").send().unwrap().bytes().unwrap();
    consul.seed([web(5), Instance::new("later", "10.0.0.6", 6)]);
    wait_for_ports(keyway, "later.service", &[6]);
    wait_for_ports(keyway, "web.service", &[8004, 8005]);
    Response::fetch(consul.api.request(Method::PUT, "/v1/snapshot").body(snapshot)).unwrap().ok();
    wait_for_ports(keyway, "web.service", &[8004]);
    wait_for_ports(keyway, "later.service", &[]);
    consul.set_status(&web(4), "critical");
    wait_for_ports(keyway, "web.service", &[]);
}

fn the_last_service_changes(consul: &Consul, keyway: &Keyway, services: u16) {
    let (last, name) = (fleet(services).last().unwrap(), format!("svc-{:04}.service", services - 1));
    assert_eq!(source(keyway)["Services"], services + 1);
    consul.set_status(&last, "critical");
    wait_for_ports(keyway, &name, &[]);
    consul.register(&last.field("Port", 9001));
    wait_for_ports(keyway, &name, &[9001]);
}

#[test]
fn a_small_catalog_has_a_watch_for_each_service() {
    let consul = Consul::start();
    consul.seed(fleet(10));
    let tap = Tap::new(consul.http_addr());
    let keyway = following(&tap.url()).start();
    every_kind_of_change(&consul, &keyway);
    assert_eq!((tap.requests("/internal/").len(), tap.requests("/health/state/").len()), (0, 0));
    a_restore_converges(&consul, &keyway);
}

#[test]
fn a_thousand_services_stay_under_a_hundred_connections() {
    let consul = Consul::start();
    consul.seed(fleet(1000));
    let tap = Tap::new(consul.http_addr());
    let keyway = following(&tap.url()).start();
    assert_eq!((tap.requests("/internal/ui/nodes").len(), tap.requests("/service/svc-").len()), (1, 0));
    the_last_service_changes(&consul, &keyway, 1000);
    assert!(tap.peak_connections() < 100, "{}", tap.peak_connections());
}

#[test]
fn a_catalog_past_the_budget_is_followed_in_bulk() {
    let consul = Consul::start();
    consul.seed(fleet(60));
    let tap = Tap::new(consul.http_addr());
    let keyway = following_with(&tap.url(), "max_watches = 0").start();
    every_kind_of_change(&consul, &keyway);
    a_restore_converges(&consul, &keyway);
    assert!(tap.requests("/health/service/").iter().all(|request| !request.contains("index=")));
}

#[test]
fn a_catalog_past_the_budget_has_watches_for_the_services_in_use_alone() {
    let consul = Consul::start();
    consul.seed(fleet(60));
    let tap = Tap::new(consul.http_addr());
    let keyway = following(&tap.url()).start();
    consul.register(&web(1));
    wait_for_ports(&keyway, "web.service", &[8001]);
    eventually("a watch", || !tap.requests("/service/web?stale=&index=").is_empty());
    every_kind_of_change(&consul, &keyway);
    a_restore_converges(&consul, &keyway);
    assert!(tap.requests("/health/service/svc-").iter().all(|request| !request.contains("index=")));
}

#[test]
fn over_tls_a_thousand_watches_share_a_few_connections() {
    let ca = Ca::generate();
    let (consul, https) = with_mutual_tls(&ca);
    consul.seed(fleet(1000));
    let tap = Tap::new(https);
    let keyway = following_with(&format!("https://{}", tap.address), &client_tls(&ca)).start();
    // 240 streams each.
    eventually_eq("the connections", || tap.peak_connections(), 5);
    the_last_service_changes(&consul, &keyway, 1000);
    every_kind_of_change(&consul, &keyway);
    a_restore_converges(&consul, &keyway);
    assert!(tap.peak_connections() <= 10, "{}", tap.peak_connections());
}

#[test]
fn without_the_node_dump_services_are_read_one_by_one() {
    let consul = Consul::start();
    consul.seed(fleet(80));
    let tap = Tap::new(consul.http_addr());
    tap.refuse("/v1/internal/");
    let keyway = following(&tap.url()).start();
    the_last_service_changes(&consul, &keyway, 80);
    every_kind_of_change(&consul, &keyway);
}

#[test]
fn a_catalog_may_outgrow_the_budget_and_then_lose_nearly_everything() {
    let consul = Consul::start();
    consul.seed(fleet(45));
    let tap = Tap::new(consul.http_addr());
    let keyway = following(&tap.url()).start();
    consul.seed(fleet(300));
    eventually_eq("the services", || source(&keyway)["Services"].clone(), 301);
    the_last_service_changes(&consul, &keyway, 300);
    assert!(tap.peak_connections() < 100, "{}", tap.peak_connections());

    let delete = |number| json!({"Node": {"Verb": "delete", "Node": {"Node": format!("node-10-1-0-{number}")}}});
    consul.api.put("/v1/txn", &(0..50).map(delete).collect()).ok();
    eventually_eq("the services", || source(&keyway)["Services"].clone(), 1);
    assert!(!tap.requests("/v1/catalog/services?consistent").is_empty());
    every_kind_of_change(&consul, &keyway);
}

#[test]
fn questions_about_mirrored_names_never_reach_consul() {
    let consul = Consul::start();
    consul.register(&web(1));
    let tap = Tap::new(consul.http_addr());
    let keyway = following(&tap.url()).start();
    for _ in 0..50 {
        assert_eq!(ask(&keyway, "web.service.dc1").ports(), [8001]);
        assert_eq!(keyway.addresses("node-10-0-0-1.node.consul"), ["10.0.0.1"]);
        assert_eq!(keyway.get("/_consul/service/web").status, 200);
        for name in ["nope.service", "nope.web.service", "nope.node", "web.service.nope", "web.service.nope.ns"] {
            assert!(ask(&keyway, name).is_nxdomain(), "{name}");
        }
    }
    assert_eq!(tap.requests("nope").len() + tap.requests("node-10").len(), 0);
    assert!(tap.requests("/service/web").len() <= 2, "one read and one watch");
}

#[test]
fn odd_entries_are_served_or_skipped_one_by_one() {
    for others in [0, 60] {
        let consul = Consul::start();
        consul.seed(fleet(others));
        let odd = [web(1).status("unheard-of"), web(2).field("Port", 70_000), web(3).field("Service", "a/b c?")];
        odd.iter().chain([&web(4).field("Service", "..")]).for_each(|instance| consul.register(instance));
        let keyway = following(&consul.url()).start();
        assert_eq!(ask(&keyway, "web.service").ports(), [8001]);
        assert_eq!(keyway.json("/_consul/service/web")["Instances"][0]["Status"], "warning");
        assert_eq!(keyway.json("/_consul/service/a%2Fb%20c%3F")["Instances"][0]["Port"], 8003);
        keyway.wait_for_log("70000");
        assert_eq!(source(&keyway)["State"], "live");
    }
}

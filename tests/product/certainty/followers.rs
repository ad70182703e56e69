//! A follower knows how each of its gateway's sources stands.

use super::*;

#[test]
fn an_optional_source_that_never_syncs_hides_no_list_from_a_follower() {
    let (first, second) = (
        Script::serving([json!({"type": "topology", "datacenter": "dc1"}), upsert("web", &["10.0.0.1"])]),
        Script::down(),
    );
    let gateway = of_both(&first, &second, "required = false").start();
    let middle = following(&feed_of(&gateway)).start();
    let bottom = following(&feed_of(&middle)).start();
    for keyway in [&gateway, &middle, &bottom] {
        assert_eq!(keyway.json("/_consul/service")["Children"], json!(["web/"]));
        assert_eq!(keyway.ask(NOWHERE, A).code(), ServFail);
    }
    let feed = status(&middle, 0);
    assert_eq!(
        (&feed["State"], &feed["Partial"], &feed["Parts"][0]["Name"]),
        (&json!("live"), &json!(true), &json!("source second"))
    );
    assert!(
        middle.get("/metrics").body.contains(r#"keyway_source_part_state{source="feed",part="source second",state="#)
    );
}

#[test]
fn a_long_stale_source_of_the_gateway_costs_its_follower_no_live_instance() {
    let (first, second) =
        (Script::serving([upsert("web", &["10.0.0.1"])]), Script::serving([upsert("db", &["10.0.0.2"])]));
    let gateway = of_both(&first, &second, "required = false").start();
    let own = json!({"services": [{"name": "web", "address": "10.0.0.3", "port": 80}]});
    let follower =
        Keyway::builder().settings(source("feed", &[&feed_of(&gateway)], "max_stale = '1h'")).catalog(own).start();
    for age in [400, 4000] {
        second.send(stale_for(age));
        wait_for_age(&follower, 0, age.into());
        assert_eq!(follower.addresses(WEB), ["10.0.0.1", "10.0.0.3"]);
        assert!(!is_stale(&follower, WEB));
    }
    assert_eq!((follower.ask(DB, A).code(), follower.get("/readyz").status), (ServFail, 200));
}

#[test]
fn a_follower_keeps_the_share_of_a_source_that_its_restarted_gateway_lacks() {
    let (first, second) =
        (Script::serving([upsert("web", &["10.0.0.1"])]), Script::serving([upsert("web", &["10.0.0.2"])]));
    let mut gateway = of_both(&first, &second, "").http(free_addr()).start();
    let follower = following(&feed_of(&gateway)).start();
    let steady = Steady::start(follower.dns(), WEB, A);
    gateway.kill();
    second.kill();
    first.send(upsert("web", &["10.0.0.3"]));
    gateway.restart();
    wait_for_addresses(&follower, WEB, &["10.0.0.2", "10.0.0.3"]);
    assert!(is_stale(&follower, WEB));
    assert!(steady.replies().iter().all(|reply| reply.addresses().contains(&"10.0.0.2".to_owned())));

    second.up([]);
    wait_for_addresses(&follower, WEB, &["10.0.0.3"]);
    wait_for_state(&follower, 0, "live");
}

#[test]
fn keyways_that_follow_each_other_say_so_and_keep_nothing_alive() {
    let scripts =
        [Script::serving([upsert("web", &["10.0.0.1", "10.0.0.2"])]), Script::serving([upsert("db", &["10.0.0.3"])])];
    let addresses = [free_addr(), free_addr()];
    let start = |own: usize| {
        let sources = source("feed", &[&format!("http://{}", addresses[1 - own])], "")
            + &source("own", &[&scripts[own].url()], "");
        Keyway::builder().settings(sources).http(addresses[own]).start_unready()
    };
    let keyways = [start(0), start(1)];
    for keyway in &keyways {
        wait_for_error(keyway, "ring");
        keyway.wait_for_log("ring");
        wait_for_addresses(keyway, WEB, &["10.0.0.1", "10.0.0.2"]);
    }
    scripts[0].send(upsert("web", &["10.0.0.1"]));
    scripts[1].send(json!({"type": "remove", "service": "db"}));
    for keyway in &keyways {
        wait_for_addresses(keyway, WEB, &["10.0.0.1"]);
        eventually("db to go", || keyway.ask(DB, A).is_nxdomain());
    }
}

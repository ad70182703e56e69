//! `/explain/`.

use super::*;
use crate::feed::following;
use crate::feed::script::{Script, upsert, upsert_of};

#[test]
fn each_instance_has_the_check_or_tag_that_decided_it() {
    let keyway = demo();
    let report = keyway.json("/explain/v1.web.service.consul");
    assert_eq!((&report["Outcome"], &report["Key"]), (&json!("found"), &json!("/_consul/service/web/v1")));
    assert_eq!(report["Summary"], "1 of 4 instances are served");
    assert_eq!(report["AgeSeconds"], 0);
    let served: Vec<_> = report["Instances"].as_array().unwrap().iter().map(|one| one["Served"] == true).collect();
    assert_eq!(served, [true, false, false, false]);
    let reasons = each(&report["Instances"], "/Reason");
    assert_eq!(reasons[1], "it lacks the tag \"v1\"");
    assert!(reasons[2].contains("is critical"), "{reasons:?}");

    let empty = keyway.json("/explain/mail.service.consul");
    assert_eq!(empty["Outcome"], "empty");
    assert!(empty["Summary"].as_str().unwrap().contains("is critical"), "{empty}");
}

#[test]
fn the_policy_says_where_each_key_was_set_and_what_is_ignored() {
    let web = instance("web", 1, &["keyway-ttl=5s", "keyway-external=true", "keyway-helth=any"]);
    let settings = "[defaults]\nweighted = true\n[services.'w*']\nhealth = 'passing'";
    let report =
        Keyway::builder().settings(settings).catalog(catalog(&[web])).start().json("/explain/web.service.consul");
    let key = |name: &str| {
        let key = report["Policy"].as_array().unwrap().iter().find(|key| key["Key"] == name).unwrap();
        (key["Value"].clone(), key["SetBy"].as_str().unwrap())
    };
    assert_eq!(key("ttl"), (json!("5s"), "the service's meta, tags or annotations"));
    assert_eq!(key("health"), (json!("passing"), "[services.\"w*\"]"));
    assert_eq!(key("weighted"), (json!(true), "[defaults]"));
    assert_eq!(key("fail_open"), (json!(false), "built in"));
    let notes = each(&report["Notes"], "");
    assert!(
        notes[0].starts_with("keyway-external=true is ignored") && notes[1].starts_with("keyway-helth"),
        "{notes:?}"
    );
}

#[test]
fn a_mistyped_name_has_near_misses() {
    let keyway = demo();
    for (name, outcome, nearest) in [
        ("wbe.service.consul", "unknown", "web.service.consul"),
        ("primray.db.service.consul", "empty", "primary.db.service.consul"),
        ("cache.service.dc2.consul", "unknown", "cache.service.dc1.consul"),
        ("cache.service.dc9.consul", "unknown", "cache.service.dc1.consul"),
        ("n11.node.consul", "unknown", "n1.node.consul"),
        ("cache.servce.consul", "unknown", "cache.service.consul"),
        ("cache.consul", "unknown", "cache.service.consul"),
        ("cache", "unknown", "cache.service.consul"),
    ] {
        let report = keyway.json(&format!("/explain/{name}"));
        assert_eq!((&report["Outcome"], &report["NearMisses"][0]), (&json!(outcome), &json!(nearest)), "{name}");
    }
    assert_eq!(keyway.json("/explain/unrelated.service.consul")["NearMisses"], json!([]));
}

#[test]
fn a_service_without_a_dns_name_is_explained_by_its_key() {
    let long = "a".repeat(64);
    let names = ["my_app", "a.b", "x:y", &long];
    let keyway = Keyway::serving(catalog(&names.map(|name| instance(name, 1, &[]))));
    for name in names {
        assert_eq!(addresses(&keyway.json(&format!("/_consul/service/{name}"))), ["10.0.0.1"]);
        let report = keyway.json(&format!("/explain/_consul/service/{name}"));
        let says_so = each(&report["Notes"], "").iter().any(|note| note.contains("no DNS name"));
        assert_eq!(report["Outcome"], "found");
        assert_eq!((says_so, report["DomainInternal"].is_null()), (name == long, name == long), "{name}");
    }
}

#[test]
fn a_failover_shows_why_the_local_instances_were_passed_over() {
    let instances = [failing(instance("web", 1, &[])), with(instance("web", 2, &[]), "datacenter", "dc2")];
    let keyway = Keyway::builder().settings("[defaults]\nfailover = ['dc2']").catalog(catalog(&instances)).start();
    let report = keyway.json("/explain/web.service.consul");
    assert_eq!(addresses(&report), ["10.0.0.1", "10.0.0.2"]);
    assert_eq!((&report["Instances"][0]["Served"], &report["Instances"][1]["Served"]), (&json!(false), &json!(true)));
    assert!(report["Notes"][0].as_str().unwrap().contains("fails over to dc2"));
    assert_eq!(keyway.json("/_consul/service/web")["Datacenter"], "dc2");
    assert_eq!(keyway.json("/v1/health/service/web?passing"), json!([]));
}

#[test]
fn an_address_that_dns_cannot_give_is_named() {
    let script = Script::serving([
        upsert("url", &["https://host"]),
        upsert_of("blank", [json!({"id": "blank-1", "port": 80, "node": {"name": "n1"}})]),
        upsert("mixed", &["10.0.0.1", "https://host"]),
    ]);
    let keyway = following(&script.url()).start();
    for (service, fault) in [("url", "its address \"https://host\" is neither"), ("blank", "it has no address")] {
        assert!(keyway.ask(&format!("{service}.service.consul"), A).addresses().is_empty());
        let report = keyway.json(&format!("/explain/{service}.service.consul"));
        assert_eq!(report["Outcome"], "empty", "{report}");
        assert!(report["Summary"].as_str().unwrap().contains(fault), "{report}");
        assert!(each(&report["Instances"], "/Reason")[0].contains(fault), "{report}");
    }
    assert_eq!(keyway.addresses("mixed.service.consul"), ["10.0.0.1"]);
    let report = keyway.json("/explain/mixed.service.consul");
    assert_eq!(report["Outcome"], "found");
    assert_eq!(report["Notes"], json!(["1 of those served have no usable address, so DNS leaves them out"]));
}

#[test]
fn the_age_grows_in_an_outage_though_nothing_else_changes() {
    let script = Script::serving([upsert("web", &["10.0.0.1"])]);
    let keyway = following(&script.url()).start();
    let age = || keyway.json("/explain/web.service.consul")["AgeSeconds"].as_u64().unwrap();
    assert_eq!(age(), 0);
    script.kill();
    eventually("the age to grow", || age() >= 2);
}

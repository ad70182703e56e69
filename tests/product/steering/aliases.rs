use super::*;
use crate::dns::{catalog, instance};
use crate::feed::script::{Script, upsert};
use crate::feed::{following, source, wait_for_addresses};

const ALIASES: &str = r#"
    alt_domains = ["svc"]
    [aliases]
    "DB.corp.internal." = "primary.db.service.consul"
    "*.apps.corp.internal" = "*.service.consul"
    "old.apps.corp.internal" = "db.service.consul"
    "*.service.olddc.consul" = "*.service.consul"
    "read.corp.internal" = ["replica.db.service.consul", "primary.db.service.consul"]
    "shop.service.consul" = { "stable.shop.service.consul" = 95, "canary.shop.service.consul" = 5 }
    "store.service.consul" = ["store.service.consul", "stable.shop.service.consul"]
"#;

fn services(replica: &str, stable: u16, canary: u16) -> Value {
    let side = |tag: &'static str, network: u8, count| {
        (1..=count)
            .map(move |n| instance("shop", &format!("10.{network}.0.{n}"), u16::from(network), json!({"tags": [tag]})))
    };
    let databases = [
        instance("db", "10.0.0.1", 5432, json!({"tags": ["primary"]})),
        instance("db", "10.0.0.2", 5432, json!({"tags": ["replica"], "status": replica})),
    ];
    catalog(databases.into_iter().chain(side("stable", 1, stable)).chain(side("canary", 2, canary)))
}

fn serving(catalog: Value) -> Keyway {
    Keyway::builder().catalog(catalog).settings(ALIASES).start()
}

#[test]
fn records_come_under_the_name_that_was_asked() {
    let keyway = serving(services("passing", 1, 1));
    assert_eq!(keyway.ask("dB.corp.internal", A).answer_lines(), ["dB.corp.internal. 0 IN A 10.0.0.1"]);
    let srv = keyway.ask("db.corp.internal", SRV);
    assert_eq!(srv.answer_lines(), ["db.corp.internal. 0 IN SRV 1 1 5432 0a000001.addr.dc1.consul."]);
    assert_eq!(srv.additional_lines(), ["0a000001.addr.dc1.consul. 0 IN A 10.0.0.1"]);
    let no_data = keyway.ask("db.corp.internal", AAAA);
    assert!(no_data.is_nodata() && no_data.authority_lines()[0].starts_with("db.corp.internal. "), "{no_data:?}");

    for name in ["replica.db.apps.corp.internal", "replica.db.service.olddc.consul", "replica.db.service.olddc.svc"] {
        assert_eq!(keyway.addresses(name), ["10.0.0.2"], "{name}");
        assert_eq!(in_tree(&keyway, &format!("/name/{name}")), ["10.0.0.2"], "{name}");
    }
    assert_eq!(in_tree(&keyway, "/_consul/olddc/service/db/replica"), ["10.0.0.2"]);
    assert_eq!(keyway.addresses("old.apps.corp.internal").len(), 2);
    assert_eq!(keyway.ask("_db._tcp.apps.corp.internal", SRV).ports(), [5432, 5432]);
    assert!(keyway.ask("nope.apps.corp.internal", A).is_nxdomain());
    assert!(keyway.ask("_tcp.apps.corp.internal", A).is_nodata());
    // Without an upstream, this is what a forwarded name gets.
    for name in ["wiki.corp.internal", "corp.internal", "apps.corp.internal", "x.db.corp.internal"] {
        assert_eq!(keyway.ask(name, A).code(), Refused, "{name}");
    }

    let view = keyway.json("/name/db.corp.internal");
    assert_eq!((&view["Key"], &view["DomainInternal"]), (&json!("/name/db.corp.internal"), &json!("db.corp.internal")));
    assert_eq!(keyway.json("/name/db.corp.internal/0")["Port"], 5432);
    assert!(command(&keyway, "get db.corp.internal").success().contains("10.0.0.1:5432"));
    assert_eq!(keyway.get("/name/wiki.corp.internal").status, 404);
}

#[test]
fn a_list_falls_back_and_returns_and_its_watchers_follow() {
    let keyway = serving(services("passing", 1, 1));
    let mut lines = watch(&keyway, "/name/read.corp.internal");
    assert_eq!(lines.next().unwrap(), ["10.0.0.2"]);
    keyway.write_catalog(services("critical", 1, 1));
    assert_eq!(lines.next().unwrap(), ["10.0.0.1"]);
    assert_eq!(keyway.addresses("read.corp.internal"), ["10.0.0.1"]);
    let steps = [
        "read.corp.internal is a list",
        "replica.db.service.consul has nothing to serve",
        "primary.db.service.consul serves 1",
    ];
    assert_explains(&keyway, "read.corp.internal", &steps);
    keyway.write_catalog(services("passing", 1, 1));
    assert_eq!(lines.next().unwrap(), ["10.0.0.2"]);
}

#[test]
fn an_alias_shadows_its_services_key_but_not_its_own_targets() {
    let keyway = serving(services("passing", 1, 0));
    let mut lines = watch(&keyway, "/_consul/service/store");
    assert_eq!(lines.next().unwrap(), ["10.1.0.1"]);
    assert_eq!(keyway.ask("_store._tcp.service.svc", SRV).ports(), [1]);
    assert_eq!(keyway.json("/_consul/service")["Children"], json!(["db/", "shop/", "store/"]));
    assert!(keyway.get("/v1/kv/_consul/service/store/0?raw").ok().body.contains("10.1.0.1"));
    assert_eq!(keyway.json("/v1/health/service/store"), json!([]));
    assert!(keyway.ask("store.service.dc1.consul", A).is_nxdomain());

    keyway.write_catalog(services("passing", 2, 0));
    assert_eq!(lines.next().unwrap(), ["10.1.0.1", "10.1.0.2"]);
    keyway.write_catalog(catalog([instance("store", "10.3.0.1", 80, json!({}))]));
    assert_eq!(lines.next().unwrap(), ["10.3.0.1"]);
}

#[test]
fn a_split_keeps_its_shares_while_either_side_scales() {
    const SHOP: &str = "shop.service.consul";
    let keyway = serving(services("passing", 1, 1));
    for (stable, canary) in [(1, 1), (20, 1), (2, 9)] {
        keyway.write_catalog(services("passing", stable, canary));
        let srv = || keyway.dns().edns(4096).ask(SHOP, SRV).srv();
        eventually_eq("the new sizes", || srv().len(), usize::from(stable + canary));
        let weight_at = |port| srv().iter().filter(|srv| srv.2 == port).map(|srv| f64::from(srv.1)).sum::<f64>();
        assert!((weight_at(2) / (weight_at(1) + weight_at(2)) - 0.05).abs() < 1e-4, "{:?}", srv());
        let weights = keyway.json("/_consul/service/shop")["Instances"].as_array().unwrap().clone();
        assert_eq!(weights.iter().map(|one| one["Weight"].as_f64().unwrap()).sum::<f64>(), weight_at(1) + weight_at(2));

        let sizes = (0..2000).map(|_| keyway.addresses(SHOP)).map(|side| (side[0].starts_with("10.2."), side.len()));
        let whole_side =
            |&(is_canary, size): &(bool, usize)| assert_eq!(size, usize::from(if is_canary { canary } else { stable }));
        // 100 are expected, and this is over five standard deviations either way.
        assert!((48..=155).contains(&sizes.inspect(whole_side).filter(|(is_canary, _)| *is_canary).count()));
    }
    assert_explains(
        &keyway,
        "shop",
        &["is a split by weight", "canary.shop.service.consul, with weight 5 of 100, serves 9"],
    );
    keyway.write_catalog(services("passing", 0, 1));
    eventually("the one side to get all", || (0..50).all(|_| keyway.addresses(SHOP) == ["10.2.0.1"]));
}

#[test]
fn a_side_without_the_family_never_makes_a_split_look_empty() {
    let sides = [("10.1.0.1", "stable"), ("fd00::1", "canary")]
        .map(|(address, tag)| instance("shop", address, 80, json!({"tags": [tag]})));
    let keyway = serving(catalog(sides));
    for _ in 0..200 {
        assert_eq!(
            [A, AAAA].map(|kind| keyway.ask("shop.service.consul", kind).addresses()),
            [["10.1.0.1"], ["fd00::1"]]
        );
    }
}

#[test]
fn a_target_that_cannot_be_told_ends_the_search() {
    let (known, silent) = (Script::serving([upsert("web", &["10.0.0.1"])]), Script::down());
    let aliases = "[aliases]
        'first.corp' = ['web.service.consul', 'db.service.consul']
        'second.corp' = ['db.service.consul', 'web.service.consul']
        'split.corp' = { 'web.service.consul' = 1, 'db.service.consul' = 1 }
        'off.corp' = { 'web.service.consul' = 1, 'db.service.consul' = 0 }\n";
    let keyway = following(&known.url())
        .settings(format!(
            "{aliases}{}{}",
            source("known", &[&known.url()], ""),
            source("silent", &[&silent.url()], "")
        ))
        .start_unready();
    wait_for_addresses(&keyway, "first.corp", &["10.0.0.1"]);
    assert_eq!(keyway.addresses("off.corp"), ["10.0.0.1"]);
    for name in ["second.corp", "split.corp"] {
        assert_eq!(
            (keyway.ask(name, A).code(), keyway.get(&format!("/name/{name}")).status),
            (ServFail, 503),
            "{name}"
        );
    }
    silent.up([]);
    wait_for_addresses(&keyway, "second.corp", &["10.0.0.1"]);
}

#[test]
fn weights_past_the_limit_of_srv_are_scaled_together() {
    let weighted = [(1, 950), (2, 950), (3, 100)]
        .map(|(port, weight)| instance("web", "10.0.0.1", port, json!({"weights": {"passing": weight, "warning": 1}})));
    let keyway = Keyway::builder().catalog(catalog(weighted)).settings("defaults.weight_scale = 256").start();
    let weights: Vec<_> = keyway.ask("web.service.consul", SRV).srv().iter().map(|srv| u32::from(srv.1)).collect();
    assert_eq!(weights[0] * 20, weights.iter().sum::<u32>(), "{weights:?}");
}

#[test]
fn check_names_the_line_of_an_alias_that_cannot_work() {
    for (lines, expected) in [
        ("'a.corp' = 'b.corp'\n'b.corp' = 'a.corp'", "it is a loop, a.corp -> b.corp -> a.corp"),
        ("'a.service.consul' = ['b.service.consul']\n'b.service.consul' = 'a.service.consul'", "it is a loop"),
        ("'a.service.consul' = 'a.service.consul'", "it is a loop"),
        ("'a.corp' = 'ok.corp'", "\"ok.corp\" is an alias, and targets are not aliased again"),
        ("'a.corp' = 'db.example.com'", "\"db.example.com\" can never answer"),
        ("'a.corp' = 'service.consul'", "can never answer"),
        ("'a.corp' = { 'n1.node.consul' = 1 }", "can never answer"),
        ("'a.corp' = { 'a.service.consul' = 0, 'b.service.consul' = 0 }", "its weights sum to zero"),
        ("'a.corp' = { 'a.service.consul' = -1 }", "must be a whole number"),
        ("'a.corp' = []", "give it from 1 to 32 targets"),
        ("'a.corp' = '*.service.consul'", "only if the alias does too"),
        ("'a.*.corp' = 'a.service.consul'", "expected a DNS name"),
        ("'OK.corp.' = 'a.service.consul'", "an earlier line has the same alias"),
        ("'*.consul' = '*.service.consul'", "it would hide the domain"),
        ("a.corp = 'a.service.consul'", "put each name in quotes"),
    ] {
        let error = Keyway::builder()
            .settings(format!("[aliases]\n'ok.corp' = 'web.service.consul'\n{lines}"))
            .run("check")
            .failure();
        assert!(error.contains("keyway.toml, line 3: aliases.") && error.contains(expected), "{lines}: {error}");
    }
    let printed = Keyway::builder().settings(ALIASES).run("check").success();
    assert_eq!(Keyway::builder().settings(&printed).run("check").success(), printed);
    let chained = format!("{ALIASES}'shop.corp' = 'shop.service.consul'");
    assert!(Keyway::builder().settings(chained).run("check").stderr.contains("does not follow the alias"));
}

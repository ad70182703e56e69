//! Several real Consuls as sources of one keyway, and a clock that is set during an outage.

use crate::support::*;

const PRIMARY: &str = "primary.db.service.consul";

fn primary(address: &str) -> Instance {
    Instance::new("db", address, 5432).tags(&["primary"])
}

fn mirroring(consuls: [&Consul; 2]) -> keyway::Builder {
    let table = |consul: &Consul| format!("[[source]]\ntype = 'consul'\naddresses = ['{}']\n", consul.url());
    Keyway::builder().settings(consuls.map(table).concat())
}

fn is_stale(keyway: &Keyway, name: &str) -> bool {
    keyway.dns().edns(1232).ask(name, A).extended_error() == Some(3)
}

#[test]
fn two_federated_consuls_are_both_mirrored_and_the_first_names_the_local_datacenter() {
    let (dc1, mut dc2) = Consul::federation("");
    dc1.register(&primary("10.0.0.1"));
    dc2.register(&primary("10.1.0.1"));

    dc1.signal(Signal::SIGSTOP);
    let keyway = mirroring([&dc1, &dc2]).start_unready();
    eventually_eq("the second's names", || keyway.ask("primary.db.service.dc2.consul", A).addresses(), ["10.1.0.1"]);
    assert_eq!((keyway.ask(PRIMARY, A).code(), keyway.get("/_consul/service/db/primary").status), (ServFail, 503));

    dc1.signal(Signal::SIGCONT);
    keyway.wait_ready();
    assert_eq!(keyway.addresses(PRIMARY), ["10.0.0.1"]);
    for listing in ["/_consul/service", "/_consul/dc1/service", "/_consul/dc2/service", "/_consul/all/service"] {
        assert_eq!(keyway.json(listing)["Children"], json!(["consul/", "db/"]), "{listing}");
    }

    dc2.register(&Instance::new("unasked", "10.1.0.2", 80));
    eventually("the mirror to have it", || {
        keyway.json("/_consul/dc2/service")["Children"].to_string().contains("unasked")
    });
    dc2.kill();
    eventually("the second to be stale", || is_stale(&keyway, "primary.db.service.dc2.consul"));
    assert_eq!(keyway.addresses("unasked.service.dc2.consul"), ["10.1.0.2"]);
    assert!(!is_stale(&keyway, PRIMARY) && !is_stale(&keyway, "nowhere.service.consul"));
}

#[test]
fn each_of_two_separate_consuls_is_asked_for_its_own_prepared_queries() {
    let first = Consul::start();
    for (datacenter, name) in [("dc1", "query.consul"), ("other", "query.other.consul")] {
        let mut second = Consul::builder().datacenter(datacenter).start();
        first.register(&primary("10.0.0.1"));
        second.register(&primary("10.1.0.1"));
        let define = |consul: &Consul, query: &str| {
            Http::new(&consul.url()).post("/v1/query", &json!({"Name": query, "Service": {"Service": "db"}})).ok();
        };
        let of_first = format!("first-beside-{datacenter}");
        define(&first, &of_first);
        define(&second, "of-second");

        let gateway = mirroring([&first, &second]).start();
        let follower = Keyway::builder().args(["--feed", &gateway.url()]).start();
        for keyway in [&gateway, &follower] {
            let addresses = |name: String| keyway.ask(&name, A).addresses();
            eventually_eq("the second's query", || addresses(format!("of-second.{name}")), ["10.1.0.1"]);
            eventually_eq("the first's query", || addresses(format!("{of_first}.query.consul")), ["10.0.0.1"]);
            eventually("a miss", || keyway.ask(&format!("of-neither.{name}"), A).is_nxdomain());
        }
        second.kill();
        assert_eq!(gateway.ask(&format!("never-asked.{name}"), A).code(), ServFail);
    }
}

#[test]
fn setting_the_clock_does_not_move_max_stale() {
    let preload = run(program("faketime").args(["-m", "now", "printenv", "LD_PRELOAD"])).success();
    let mut consul = Consul::start();
    consul.register(&primary("10.0.0.1"));
    let builder = Keyway::builder().file("clock", "+0");
    let clock = builder.path("clock");
    let keyway = builder
        .settings(format!("[[source]]\ntype = 'consul'\naddresses = ['{}']\nmax_stale = '10s'\n", consul.url()))
        .env("LD_PRELOAD", preload.trim())
        .env("FAKETIME_TIMESTAMP_FILE", clock)
        .env("FAKETIME_NO_CACHE", "1")
        .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
        .start();
    let age = || keyway.json("/status")["Sources"][0]["AgeSeconds"].as_u64().unwrap();
    let date = || keyway.get("/healthz").header("date").unwrap()[17..19].to_owned();
    consul.kill();
    keyway.wait_for_state("stale");

    let hour = date();
    keyway.write("clock", "+2h");
    eventually("keyway to see the new time", || date() != hour);
    assert!(age() < 60, "{} s", age());
    keyway.write("clock", "-2h");
    eventually_eq("max_stale to pass", || keyway.ask(PRIMARY, A).code(), ServFail);
    assert!((10..60).contains(&age()), "{} s", age());
}

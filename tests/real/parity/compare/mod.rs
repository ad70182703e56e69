//! `keyway compare` between real Consul and keyway.

mod logs;
mod planted;

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::catalog::{Catalog, LOCAL, Registrar};
use super::{consul_settings, federation, keyway_settings, seed};
use crate::support::process::isolated;
use crate::support::*;

fn command(consul: Dns, keyway: &Keyway) -> Command {
    let mut command = isolated(env!("CARGO_BIN_EXE_keyway"));
    command.args(["compare", "--with", &consul.server.to_string(), "--dns", &keyway.addr("dns").to_string()]);
    command.args(["--http", &keyway.url()]).current_dir(keyway.folder());
    command
}

/// `line` is split at spaces.
fn compare(consul: &Consul, keyway: &Keyway, line: &str) -> Output {
    run(command(consul.dns(), keyway)
        .env("CONSUL_HTTP_ADDR", consul.url())
        .args(["--rate", "5000"])
        .args(line.split(' ')))
}

#[track_caller]
fn report(output: &Output, code: i32) -> Value {
    assert_eq!(output.code, Some(code), "{}{}", output.stdout, output.stderr);
    serde_json::from_str(&output.stdout).unwrap()
}

fn mirror(consul: &Consul, settings: &str) -> Keyway {
    Keyway::builder().settings(settings).args(["--consul", &consul.url()]).start()
}

#[test]
fn the_random_catalog_has_no_difference_under_churn() {
    const MOST_CHANGES: usize = 3000;
    let catalog = Catalog::generate(seed(), Registrar::Api);
    let (local, remote) = federation(&catalog, &consul_settings());
    let agent = Consul::builder().client_of(&local).start();
    agent.wait_for_datacenter("dc2");
    let keyway = mirror(&agent, &keyway_settings());

    let is_done = AtomicBool::new(false);
    let churn = || {
        let mut rng = fastrand::Rng::with_seed(seed());
        for _ in (0..MOST_CHANGES).take_while(|_| !is_done.load(Relaxed)) {
            // The random entries come first, and the oddities stay as they are.
            let position = rng.usize(..100);
            let entry = &catalog.entries[position];
            let consul = if entry.node.datacenter == LOCAL { &local } else { &remote };
            let sibling = |status| entry.sibling(40_000 + 2 * position as u16, status);
            match rng.choice(["passing", "warning", "critical", "gone"]).unwrap() {
                "gone" => sibling("passing").deregister(consul),
                status => sibling(status).register(consul),
            }
            std::thread::sleep(Duration::from_millis(15));
        }
    };
    let output = std::thread::scope(|scope| {
        scope.spawn(churn);
        let mut command = command(local.dns(), &keyway);
        let mut running = Process::spawn(command.args(["--consul", &local.url(), "--rate", "5000", "--json"]));
        // Thousands of queries to three agents can outlast the usual deadline on a busy machine.
        wait::within(wait::DEADLINE * 4, || (!running.is_running()).then_some(()));
        is_done.store(true, Relaxed);
        running.finish()
    });

    let report = report(&output, 0);
    println!("{report}");
    assert!(report["Same"].as_u64() > Some(800) && report["Changing"] == json!([]), "{report}");
    for rule in
        ["both-families", "several-tags", "all-datacenters", "alt-domain-targets", "long-text", "whole-udp-answers"]
    {
        assert!(report["Rules"][rule].is_u64(), "no question needed {rule}: {report}");
    }
}

#[test]
fn a_name_is_not_reported_if_keyway_catches_up() {
    let consul = Consul::start();
    consul.register(&Instance::new("web", "10.0.0.2", 80));
    let catalog = |address| json!({"services": [{"name": "web", "address": address, "port": 80}]});
    let keyway = Keyway::serving(catalog("10.0.0.1"));
    keyway.write("names", "web A\n");
    assert_eq!(report(&compare(&consul, &keyway, "--json --names names --settle 0s"), 7)["Different"], 1);

    let mut running =
        Process::spawn(command(consul.dns(), &keyway).args(["--json", "--names", "names", "--settle", "20s"]));
    running.wait_until("the second look", |running| running.stderr().contains("asking 1 again"));
    keyway.write_catalog(catalog("10.0.0.2"));
    let found = report(&running.finish(), 0);
    assert_eq!((&found["Settled"], &found["Same"]), (&json!(1), &json!(1)));
}

#[test]
fn answers_that_either_server_limits_agree_in_part() {
    let consul = Consul::builder().hcl("dns_config { a_record_limit = 2 }").start();
    let instance = |service, n: u16| Instance::new(service, &format!("10.1.{}.{}", n / 250, n % 250 + 1), 1000 + n);
    consul.seed((0..8).map(|n| instance("small", n)).chain((0..1600).map(|n| instance("huge", n))));
    let keyway = mirror(&consul, "defaults.max_addresses = 2");
    keyway.write("names", "small\nhuge\n");
    let found = report(&compare(&consul, &keyway, "--json --names names"), 0);
    assert!(found["SameInPart"].as_u64() >= Some(2), "{found}");

    // What is left out must not hide a wrong TTL, a limit that is not Consul's, or missing instances.
    let keyway = mirror(&consul, "services.huge = { ttl = '3s', max_addresses = 2 }");
    keyway.write("names", "small A\nhuge\n");
    let found = report(&compare(&consul, &keyway, "--json --names names --settle 0s"), 7);
    assert_eq!(
        planted::groups(&found),
        ["limit: small.service.consul A", "ttl: huge.service.consul A, huge.service.consul SRV"]
    );
    assert_eq!(
        found["Differences"][0]["Advice"],
        "Set max_addresses = 2 in [defaults], as Consul's a_record_limit is."
    );
}

#[test]
fn the_rate_is_bounded_and_a_server_that_stops_ends_the_run() {
    let mut consul = Consul::start();
    let keyway = mirror(&consul, "log.queries = true");
    keyway.write("names", String::from_iter((0..20).map(|n| format!("service-{n} A\n"))));
    let started = Instant::now();
    let output = run(command(consul.dns(), &keyway).args(["--names", "names", "--rate", "20"]));
    assert!(started.elapsed() >= Duration::from_secs(1));
    assert!(output.stderr.contains("neither server has a record") && !output.stderr.contains('\r'), "{output:?}");
    assert!(output.success().starts_with("Compared 20 questions: 20 the same"));

    keyway.write("names", String::from_iter((0..2000).map(|n| format!("later-{n} A\n"))));
    let running = Process::spawn(command(consul.dns(), &keyway).args(["--names", "names", "--rate", "20"]));
    keyway.wait_for_log("later-");
    consul.kill();
    let output = running.finish();
    assert_eq!((output.code, &*output.stdout), (Some(1), ""));
    assert!(output.stderr.contains("Consul does not answer DNS"), "{output:?}");
}

#[test]
fn comparing_nothing_is_a_failure() {
    let consul = Consul::start();
    let keyway = mirror(&consul, "domain = 'consul'");
    for names in ["", "# none\n", "not a name\n", "www.example.test\n"] {
        keyway.write("names", names);
        let output = compare(&consul, &keyway, "--names names");
        assert!(output.code == Some(1) && output.stderr.contains("nothing was compared"), "{output:?}");
    }
    assert!(run(&mut command(keyway.dns(), &keyway)).failure().contains("--with and --dns are both"));
    assert!(run(&mut command(Dns::new(consul.http_addr()), &keyway)).failure().contains("Consul does not answer DNS"));

    let with = consul.dns().server.to_string();
    let output = Keyway::run(["compare", "--with", &with, "--http", &keyway.url(), "--dns", &free_addr().to_string()]);
    assert!(output.code == Some(6) && output.stderr.contains("keyway does not answer DNS"), "{output:?}");
    let closed = mirror(&consul, "dns.allow = ['192.0.2.0/24']");
    assert!(compare(&consul, &closed, "--json").failure().contains("[dns] allow"));
    let unready = Keyway::builder().args(["--consul", &free_addr().to_string()]).start_unready();
    assert_eq!(compare(&consul, &unready, "--json").code, Some(5));
}

//! Metrics, misses and logs.

use crate::dns::{WEB, catalog, webs};
use crate::support::*;

fn metric(keyway: &Keyway, series: &str) -> f64 {
    let text = keyway.get("/metrics").ok().body;
    let value = text.lines().find_map(|line| line.strip_prefix(&format!("keyway_{series} ")));
    value.unwrap_or_else(|| panic!("no {series} in {text}")).parse().unwrap()
}

#[test]
fn metrics_count_queries_and_follow_sources() {
    let keyway = Keyway::serving(catalog(webs(3)));
    for (name, kind) in [(WEB, A), (WEB, A), ("nope.service.consul", SRV), (WEB, RecordType::Unknown(999))] {
        keyway.ask(name, kind);
    }
    keyway.dns().tcp().ask(WEB, A);
    for (series, expected) in [
        (r#"dns_queries_total{transport="udp",type="A",code="NOERROR"}"#, 2.0),
        (r#"dns_queries_total{transport="udp",type="SRV",code="NXDOMAIN"}"#, 1.0),
        (r#"dns_queries_total{transport="udp",type="other",code="NOERROR"}"#, 1.0),
        (r#"dns_queries_total{transport="tcp",type="A",code="NOERROR"}"#, 1.0),
        (r#"dns_latency_seconds_bucket{le="+Inf"}"#, 5.0),
        (r#"source_instances{source="file"}"#, 3.0),
        (r#"source_age_seconds{source="file"}"#, 0.0),
        ("ready", 1.0),
    ] {
        eventually_eq(series, || metric(&keyway, series), expected);
    }

    keyway.write_catalog("{");
    eventually_eq("stale", || metric(&keyway, r#"source_state{source="file",state="stale"}"#), 1.0);
    assert!(metric(&keyway, r#"source_age_seconds{source="file"}"#) > 0.0);
    assert!(metric(&keyway, r#"source_errors_total{source="file"}"#) >= 1.0);
    assert_eq!(keyway.dns().edns(1232).ask(WEB, A).extended_error(), Some(3));
    assert_eq!(metric(&keyway, "dns_stale_replies_total"), 1.0);
}

#[test]
#[cfg(target_os = "linux")]
fn packets_that_the_kernel_drops_are_counted() {
    let keyway = Keyway::serving(catalog(webs(1)));
    assert_eq!(metric(&keyway, "dns_kernel_drops_total"), 0.0);
    keyway.signal(Signal::SIGSTOP);
    let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    // Replies, which it ignores, and far more of them than its buffer holds.
    for _ in 0..1000 {
        socket.send_to(&[0xff; 30000], keyway.addr("dns")).unwrap();
    }
    keyway.signal(Signal::SIGCONT);
    assert!(metric(&keyway, "dns_kernel_drops_total") > 0.0);
}

#[test]
fn a_removed_service_shows_among_the_misses_with_its_clients() {
    let keyway = Keyway::serving(catalog(webs(1)));
    for (client, name) in [("127.0.0.2", "Gone"), ("127.0.0.3", "gone"), ("127.0.0.3", "typo"), ("127.0.0.3", "web")] {
        keyway.dns().source(client).ask(&format!("{name}.service.consul"), A);
    }
    assert_eq!(
        keyway.json("/misses"),
        json!([
            {"Name": "gone.service.consul", "Count": 2, "Clients": ["127.0.0.3", "127.0.0.2"]},
            {"Name": "typo.service.consul", "Count": 1, "Clients": ["127.0.0.3"]},
        ])
    );
}

#[test]
fn the_query_log_keeps_each_query_on_one_line() {
    for format in ["text", "json"] {
        let settings = format!("log = {{ queries = true, format = '{format}' }}");
        let keyway = Keyway::builder().catalog(catalog(webs(1))).settings(settings).start();
        keyway.ask("a\nb\u{1b}\".service.consul", SRV);
        keyway.wait_for_log("NXDOMAIN");
        let log = keyway.log();
        let line = log.lines().find(|line| line.contains("NXDOMAIN")).unwrap();
        assert!(
            ["127.0.0.1", "SRV", "service.consul"].iter().all(|part| line.contains(part)) && !log.contains('\u{1b}')
        );
        if format == "json" {
            assert!(log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{log}");
        }
    }
}

#[test]
fn status_shows_the_address_in_use_the_followers_and_the_last_reload() {
    use crate::dns::{catalog, instance};
    use crate::feed::{feed_of, source};

    let failing = instance("db", "10.0.0.2", 1, json!({"status": "critical"}));
    let gateway =
        Keyway::builder().catalog(catalog([instance("web", "10.0.0.1", 1, json!({})), failing])).settings("#").start();
    let unreachable = format!("unix://{}", gateway.path("nobody.sock").display());
    let follower = Keyway::builder().settings(source("up", &[&unreachable, &feed_of(&gateway)], "")).start();
    assert!(follower.json("/status")["Sources"][0]["Address"].as_str().unwrap().starts_with(&gateway.url()));
    assert!(keyway::command(&follower, "status").success().contains(&gateway.url()));
    assert_eq!(gateway.json("/status")["Followers"][0]["Address"], "127.0.0.1");
    assert_eq!(gateway.json("/status")["LastReload"], Value::Null);

    let metrics = gateway.get("/metrics").body;
    let version = format!("keyway_build_info{{version=\"{}\"}} 1", env!("CARGO_PKG_VERSION"));
    for line in [&version, "keyway_start_time_seconds 1", "keyway_followers 1", "keyway_services_unhealthy 1"] {
        assert!(metrics.contains(line), "{line} is not in:\n{metrics}");
    }
    gateway.write_settings("nonsense = 1");
    gateway.signal(Signal::SIGHUP);
    eventually("the failed reload", || gateway.json("/status")["LastReload"]["Error"].is_string());
    let shown = keyway::command(&gateway, "status").success();
    assert!(shown.contains("which failed") && shown.contains("FOLLOWER"), "{shown}");
    drop(follower);
    eventually_eq("the follower to go", || gateway.json("/status")["Followers"].take(), json!([]));
}

//! The alert rules and the dashboard, held to Prometheus's parser and to the real metrics.

use std::fs;

use super::shipped;
use crate::support::*;

/// Some series exist only while something is wrong. Here a service is down, a file has broken and a reload has failed.
fn troubled_keyway() -> Keyway {
    let db = json!({"name": "db", "address": "10.0.0.2", "status": "critical"});
    let catalog = json!({"services": [{"name": "web", "address": "10.0.0.1", "port": 80}, db]}).to_string();
    let builder = Keyway::builder().file("catalog/old.json", catalog);
    let keyway = builder.settings("[[source]]\ntype = 'file'\npaths = ['catalog']").start();
    keyway.ask("web.service.consul", A);
    keyway.write("catalog/old.json", "{ broken");
    keyway.write_settings("typo = 1");
    keyway.signal(Signal::SIGHUP);
    for text in ["old.json", "keyway_problem{"] {
        eventually(text, || keyway.get("/metrics").body.contains(text));
    }
    keyway
}

#[test]
fn alerts_fire_for_parts_and_problems() {
    let keyway = troubled_keyway();
    let metrics = keyway.get("/metrics").ok().body;
    let samples = metrics.lines().filter(|line| line.starts_with("keyway_")).filter_map(|line| line.rsplit_once(' '));
    let for_ten_minutes = samples.map(|(series, value)| json!({"series": series, "values": format!("{value}+0x10")}));
    let firing = ["KeywayPartStale", "KeywayProblem", "KeywayServicesUnhealthy"]
        .map(|name| json!({"labels": format!("{{alertname={name:?}}}"), "value": 1}));
    let query = json!({
        "expr": "group by (alertname) (ALERTS{alertstate='firing'})", "eval_time": "10m", "exp_samples": firing,
    });
    let test = json!({"interval": "1m", "input_series": Vec::from_iter(for_ten_minutes), "promql_expr_test": [query]});
    keyway.write(
        "test.yaml",
        json!({"rule_files": [shipped("deploy/prometheus/alerts.yaml")], "tests": [test]}).to_string(),
    );
    run(program("promtool").args(["test", "rules"]).arg(keyway.path("test.yaml"))).success();
}

#[test]
fn rules_and_dashboard_parse_and_use_metrics_that_exist() {
    let keyway = troubled_keyway();
    let metrics = keyway.get("/metrics").ok().body;

    let dashboard: Value = serde_json::from_slice(&fs::read(shipped("deploy/grafana/keyway.json")).unwrap()).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let rule = |target: &Value| json!({"record": "panel", "expr": target["expr"].as_str().unwrap().replace("$__rate_interval", "1m")});
    keyway.write(
        "panels.yaml",
        json!({"groups": [{"name": "panels", "rules": Vec::from_iter(targets.map(rule))}]}).to_string(),
    );

    for file in [shipped("deploy/prometheus/alerts.yaml"), keyway.path("panels.yaml")] {
        run(program("promtool").args(["check", "rules", "--lint=none"]).arg(&file)).success();
        let text = fs::read_to_string(file).unwrap();
        let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
        let used: Vec<&str> = words.filter(|word| word.starts_with("keyway_")).collect();
        assert!(used.len() > 5);
        for name in used {
            assert!(metrics.lines().any(|line| line.split(['{', ' ']).next() == Some(name)), "there is no {name}");
        }
    }
}

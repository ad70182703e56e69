//! The alert rules and the dashboard, held to Prometheus's parser and to the real metrics.

use std::fs;

use super::shipped;
use crate::support::*;

#[test]
fn rules_and_dashboard_parse_and_use_metrics_that_exist() {
    let keyway = Keyway::builder().arg("--demo").start();
    keyway.ask("web.service.consul", A);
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

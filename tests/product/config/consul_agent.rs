//! `--consul-config`.

use super::*;

const HCL: &str = r#"
datacenter = "east"
data_dir = "/opt/consul" # not a DNS setting
domain = "corp."
recursors = ["10.0.0.2"]
ports { dns = 53 grpc = -1 }
dns_config {
  node_ttl = "1.5s"
  only_passing = true
  allow_stale = true
  service_ttl {
    "*" = "5s"
    "db*" = "10s"
  }
  soa { min_ttl = 7 }
}
acl { tokens { default = "hunter2" } }
"#;

const JSON: &str = r#"{
  "datacenter": "west", "alt_domain": "alt", "node_name": "n7", "translate_wan_addrs": true,
  "recursors": ["10.0.0.2", "10.0.0.3:5353", "{{ GetPrivateIP }}"],
  "dns_config": {
    "a_record_limit": 2, "enable_additional_node_meta_txt": false, "recursor_timeout": "3s",
    "service_ttl": {"web": "20s", "Mail": "1s"}, "soa": {"retry": 60},
    "udp_answer_limit": 3, "enable_truncate": false, "brand_new": 1
  }
}"#;

fn importing(own: &str) -> Builder {
    let folder = with(own).file("consul.d/1.hcl", HCL).file("consul.d/2.json", JSON).file("consul.d/3.txt", "{");
    folder.args(["--consul-config", "consul.d"])
}

#[test]
fn a_folder_is_merged_as_consul_merges_it() {
    assert_holds(
        &in_force(&importing("")),
        "datacenter = 'west'
         domain = 'corp'
         alt_domains = ['alt']
         node = 'n7'
         translate_wan_addrs = true
         forward = { upstreams = ['10.0.0.2:53', '10.0.0.3:5353'], timeout = '6s' }
         dns = { node_ttl = '1s 500ms', negative_ttl = '7s', node_meta_txt = false, truncate = true, soa.retry = '1m' }
         defaults = { ttl = '5s', health = 'passing', max_addresses = 2 }
         services = { 'db*'.ttl = '10s', web.ttl = '20s' }
         source = [{ token = '<hidden>' }]",
    );
}

#[test]
fn each_setting_that_is_not_applied_is_reported() {
    let warnings = importing("[dns]").run("check").stderr;
    let expected = [
        "1.hcl, line 6: ports.dns",
        "1.hcl, line 10: dns_config.allow_stale",
        "2.json, line 3: recursors",
        "2.json, line 6: dns_config.service_ttl.Mail",
        "2.json, line 7: dns_config.udp_answer_limit",
        "2.json, line 7: dns_config.enable_truncate",
        "2.json, line 7: dns_config.brand_new",
    ];
    for place in expected {
        assert!(warnings.contains(&format!("{place}: not applied: ")), "{place}\n{warnings}");
    }
    assert_eq!(warnings.lines().count(), expected.len(), "{warnings}");
    let plain = Keyway::builder().file("agent", "server = true").args(["--consul-config", "agent"]);
    assert!(plain.run("check").stderr.contains("set truncate = false"));
}

#[test]
fn keyways_own_settings_win_and_that_is_reported() {
    let keyway = importing("domain = 'consul'\ndefaults.ttl = '0s'").args(["--datacenter", "own"]);
    let keyway = keyway.env("CONSUL_HTTP_TOKEN", "own");
    assert_holds(
        &in_force(&keyway),
        "domain = 'consul'\ndatacenter = 'own'\ndefaults = { ttl = '0s', health = 'passing' }",
    );
    let warnings = keyway.run("check").stderr;
    for key in ["domain", "datacenter", "dns_config.service_ttl.*", "acl.tokens.default"] {
        assert!(warnings.contains(&format!(" {key}: not applied")), "{key}\n{warnings}");
    }
    assert!(!warnings.contains("hunter2"));
}

#[test]
fn a_service_gets_consuls_ttl_and_keeps_its_own_table() {
    let instances = ["web", "db1", "db2", "other"]
        .into_iter()
        .flat_map(|name| ["10.0.0.1", "10.0.0.2"].map(|address| json!({"name": name, "address": address, "port": 1})));
    let keyway = with("[services]\n'w*'.max_addresses = 1\ndb1.max_addresses = 1\ndb2.ttl = '99s'")
        .file("agent.hcl", "dns_config { service_ttl = { \"*\" = \"5s\", \"db*\" = \"10s\", web = \"20s\" } }")
        .args(["--consul-config", "agent.hcl"])
        .catalog(json!({"services": instances.collect::<Vec<_>>()}))
        .start();
    for (name, ttl, count) in [("web", 20, 1), ("db1", 10, 1), ("db2", 99, 2), ("other", 5, 2)] {
        let reply = keyway.ask(&format!("{name}.service.consul"), A);
        assert_eq!((reply.message.answers[0].ttl, reply.addresses().len()), (ttl, count), "{name}");
    }
}

#[test]
fn a_bad_value_names_the_agents_file_and_line() {
    let keyway =
        Keyway::builder().file("a.hcl", "dns_config {\n node_ttl = \"soon\"\n}").args(["--consul-config", "a.hcl"]);
    assert!(keyway.run("check").failure().contains("a.hcl, line 2: dns_config.node_ttl: expected a duration"));
}

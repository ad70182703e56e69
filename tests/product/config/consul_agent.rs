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
  "recursors": ["10.0.0.2", "10.0.0.3:5353", "10.0.0.2:53 10.0.0.3:5353"],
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

fn agent(hcl: &str) -> Builder {
    with("dns.truncate = true").file("agent.hcl", hcl).args(["--consul-config", "agent.hcl"])
}

#[test]
fn the_source_goes_where_the_agent_listens() {
    for (hcl, addresses) in [
        ("server = true", "[]"),
        ("client_addr = \"0.0.0.0\" ports { https = 8501 }", "[]"),
        ("client_addr = \"10.0.0.5 ::\"", "['http://[::1]:8500', 'http://10.0.0.5:8500']"),
        ("client_addr = \"10.0.0.5\" addresses { http = \"unix:///run/c.sock\" }", "['unix:///run/c.sock']"),
        ("ports { http = 18500 }", "['http://127.0.0.1:18500']"),
    ] {
        assert_holds(&in_force(&agent(hcl)), &format!("source = [{{ addresses = {addresses} }}]"));
    }
    assert!(
        agent("\nports { http = -1 }").run("check").failure().contains("line 2: ports.http: the agent has neither")
    );
}

#[test]
fn the_most_exact_tls_key_wins_and_the_agents_key_is_taken_only_when_needed() {
    const HTTPS: &str = "ports { http = -1 https = 8501 }\nca_file = \"old-ca\" cert_file = \"c\" key_file = \"k\"\n";
    let tls = |more: &str| in_force(&agent(&format!("{HTTPS}{more}")))["source"][0]["tls"].to_string();
    let trusting = |ca| format!("{{ ca_file = \"{ca}\", skip_verify = false }}");
    let presenting = "{ ca_file = \"old-ca\", cert_file = \"c\", key_file = \"k\", skip_verify = false }";
    for (more, expected) in [
        ("verify_incoming_rpc = true", trusting("old-ca")),
        ("verify_incoming = true", presenting.to_owned()),
        ("verify_incoming_https = true", presenting.to_owned()),
        ("tls { defaults { verify_incoming = true } }", presenting.to_owned()),
        ("tls { defaults { verify_incoming = true } https { verify_incoming = false } }", trusting("old-ca")),
        ("tls { defaults { ca_file = \"all\" } internal_rpc { ca_file = \"rpc\" } }", trusting("all")),
        ("tls { https { ca_file = \"https\" } defaults { ca_file = \"all\" } }", trusting("https")),
    ] {
        assert_eq!(tls(more), expected, "{more}");
    }

    let both = || agent("ports { https = 8501 }\nca_file = \"ca\"");
    let taken = "source = [{ addresses = ['https://127.0.0.1:8501'], tls.ca_file = 'ca' }]";
    assert_holds(&in_force(&both().env("CONSUL_HTTP_SSL", "true")), taken);
    assert_holds(&in_force(&both().args(["--consul", "https://localhost:8501"])), "source = [{ tls.ca_file = 'ca' }]");
    let elsewhere = both().args(["--consul", "https://10.0.0.9:8501"]);
    assert!(in_force(&elsewhere)["source"][0].get("tls").is_none());
    assert!(elsewhere.run("check").stderr.contains("line 1: ports.https: not applied"));
}

#[test]
fn what_keyway_cannot_follow_is_reported() {
    for (hcl, warning) in [
        ("client_addr = \"0.0.0.0\"", "client_addr: keyway's own DNS stays on 127.0.0.1"),
        ("addresses { http = \"{{ if true }}::1{{ end }}\" }", "addresses.http: not applied: keyway cannot evaluate"),
        ("ports { http = -1 https = 1 } auto_encrypt { tls = true }", "auto_encrypt: not applied"),
        ("http_config { block_endpoints = [\"/v1/acl\", \"/v1/internal\"] }", "under \"/v1/internal\""),
        ("acl { enabled = true }", "no token for DNS"),
        ("acl { enable_token_persistence = true }", "cannot read acl-tokens.json"),
    ] {
        let warnings = agent(hcl).run("check").stderr;
        assert!(warnings.contains(warning) && warnings.lines().count() == 1, "{hcl}\n{warnings}");
    }
}

#[test]
fn the_old_recursor_key_counts_and_a_recursor_that_cannot_be_applied_is_an_error() {
    let both = agent("recursor = \"10.0.0.3\" recursors = [\"10.0.0.2\"]");
    assert_holds(&in_force(&both), "forward.upstreams = ['10.0.0.2:53', '10.0.0.3:53']");
    for (recursor, error) in [
        ("{{ GetInterfaceIP `^absent$` }}", "matches no address"),
        ("{{ GetNothing }}", "cannot evaluate \"GetNothing\""),
        ("unix:///run/dns.sock", "is not an IP address or a host name"),
    ] {
        let actual = agent(&format!("recursors = [\"10.0.0.2\", \"{recursor}\"]")).run("check").failure();
        assert!(actual.contains("agent.hcl, line 1: recursors: ") && actual.contains(error), "{actual}");
    }
}

#[test]
fn a_value_that_keyway_refuses_later_still_names_the_agents_file() {
    let error = agent("\ndatacenter = \"east.\"").run("check").failure();
    assert!(error.contains("agent.hcl, line 2: datacenter: \"east.\" is not"), "{error}");
    assert!(agent("alt_domain = \"consul\"").run("check").failure().contains("agent.hcl, line 1: alt_domain: "));
}

#[test]
fn an_empty_or_hidden_file_of_the_folder_is_named() {
    let warnings = importing("[dns]").file("consul.d/4.json", "").file("consul.d/.5.hcl", "").run("check").stderr;
    assert!(warnings.contains("4.json is empty") && warnings.contains(".5.hcl is hidden"), "{warnings}");
}

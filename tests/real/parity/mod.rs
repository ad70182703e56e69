//! The same questions to Consul's DNS and to keyway. The replies must be equal, except where a
//! named rule says what keyway gives instead. `PARITY_SEED` picks another catalog.

mod api;
mod catalog;
mod compare;
mod question;
#[path = "../../../src/cli/compare/parity/mod.rs"]
mod shared;
mod survey;

use std::collections::BTreeSet;
use std::time::Instant;

use self::catalog::{Catalog, LOCAL, LONG_META_NODE, LONG_META_SIZE, LONG_NODE_SERVICE, REMOTE, Registrar};
use self::question::{ALT_DOMAIN, DOMAIN, Original, ask, show};
use self::shared::{Case, RULES, Setup, Witness};
use crate::support::*;

const NODE_TTL: u32 = 7;
const SERVICE_TTL: u32 = 5;
const SHOWN_DIFFERENCES: usize = 40;

fn consul_settings() -> String {
    format!(
        r#"alt_domain = "{ALT_DOMAIN}"
        translate_wan_addrs = true
        dns_config {{
            node_ttl = "{NODE_TTL}s"
            service_ttl {{
                "*" = "{SERVICE_TTL}s"
                "web" = "11s"
                "api*" = "13s"
            }}
        }}"#
    )
}

fn keyway_settings() -> String {
    format!(
        r#"alt_domains = ["{ALT_DOMAIN}"]
        translate_wan_addrs = true
        dns.node_ttl = "{NODE_TTL}s"
        defaults.ttl = "{SERVICE_TTL}s"
        services.web.ttl = "11s"
        services."api*".ttl = "13s""#
    )
}

/// Both datacenters' servers, filled. The first is the local one.
fn federation(catalog: &Catalog, settings: &str) -> (Consul, Consul) {
    let (local, remote) = Consul::federation(settings);
    catalog.register(&local, LOCAL);
    catalog.register(&remote, REMOTE);
    (local, remote)
}

fn seed() -> u64 {
    std::env::var("PARITY_SEED").map_or(1, |text| text.parse().unwrap())
}

/// An agent that translates addresses overwrites some in its HTTP replies, so keyway reads from one that doesn't.
#[test]
fn any_catalog_gives_consuls_replies() {
    let catalog = Catalog::generate(seed(), Registrar::Api);
    let (local, _remote) = federation(&catalog, &consul_settings());
    let agent = Consul::builder().client_of(&local).start();
    agent.wait_for_datacenter(REMOTE);
    let keyway = Keyway::builder().settings(keyway_settings()).args(["--consul", &agent.url()]).start();
    compare(&catalog, local.dns(), keyway.dns());
}

/// The drop-in case: keyway reads from the agent that it replaces, and takes over its settings file.
#[test]
fn an_agents_own_settings_give_its_replies() {
    let catalog = Catalog::generate(seed() + 1, Registrar::Agent);
    let (local, _remote) = federation(&catalog, &consul_settings());
    let keyway = Keyway::builder()
        .file("agent.hcl", consul_settings())
        .args(["--consul", &local.url(), "--consul-config", "agent.hcl"])
        .start();
    compare(&catalog, local.dns(), keyway.dns());
}

fn compare(catalog: &Catalog, consul: Dns, keyway: Dns) {
    let questions = survey::generate(catalog, seed());
    let (mut equal, mut differences, mut used_rules) = (0, Vec::new(), BTreeSet::new());
    let setup = &Setup { main_domain: DOMAIN.to_owned(), node_ttl: NODE_TTL, keyway_ip: keyway.server.ip() };
    let witness = &Original { dns: consul, instances: catalog.instances() };
    for question in &questions {
        let (original, asked) = (witness.ask_consul(question), Instant::now());
        let mut actual = ask(keyway, question);
        // On a busy machine, a first fetch may take longer than a query waits for it.
        if actual.is(ServFail) && !original.is(ServFail) && asked.elapsed().as_secs() >= 1 {
            actual = ask(keyway, question);
        }
        let actual = &actual;
        assert!(actual.code.is_some(), "no reply from keyway to {question:?}");
        let case = Case { question, setup, witness, actual, depth: 0 };
        let (expected, applied) = case.expected(original.clone());
        if *actual != expected {
            let [original, expected, actual] = [&original, &expected, actual].map(show);
            differences.push(format!(
                "{question:?}\n  Consul: {original}  expected after {applied:?}: {expected}  keyway: {actual}"
            ));
        }
        equal += usize::from(*actual == original);
        used_rules.extend(applied);
    }

    // For these Consul is silent, so the rules have no reply to go by.
    let long_text = keyway.ask(&format!("{LONG_META_NODE}.node.consul"), TXT).answer_lines();
    let strings = format!("\"k={}\" \"{}\"", "v".repeat(253), "v".repeat(LONG_META_SIZE - 255));
    assert_eq!(long_text, [format!("{LONG_META_NODE}.node.consul. {NODE_TTL} IN TXT {strings}")]);
    let entry = catalog.entries.iter().find(|entry| entry.service == LONG_NODE_SERVICE).unwrap();
    let (name, ip) = (format!("{LONG_NODE_SERVICE}.service.consul."), &entry.node.addresses.plain);
    let (reply, target) = (keyway.ask(&name, SRV), format!("{}.addr.dc1.consul.", question::hex(ip.parse().unwrap())));
    assert_eq!(reply.answer_lines(), [format!("{name} {SERVICE_TTL} IN SRV 1 1 {} {target}", entry.port)]);
    assert_eq!(reply.additional_lines(), [format!("{target} {SERVICE_TTL} IN A {ip}")]);

    println!("{} questions, {equal} replies equal without any rule", questions.len());
    let shown = differences[..differences.len().min(SHOWN_DIFFERENCES)].join("\n");
    assert!(differences.is_empty(), "{} unlisted differences:\n\n{shown}", differences.len());
    assert!(equal > 1000, "too few replies were compared as they came");
    let unused: Vec<_> = RULES.iter().map(|rule| rule.0).filter(|name| !used_rules.contains(name)).collect();
    assert!(unused.is_empty(), "no question needed the rules {unused:?}");
}

#[test]
fn the_docs_list_exactly_the_rules() {
    let page = include_str!("../../../docs/consul-differences.md");
    let rows = page.lines().filter(|line| line.starts_with('|')).skip(2);
    let listed: Vec<_> = rows.map(|row| row.split('|').nth(1).unwrap().trim_matches([' ', '`'])).collect();
    assert_eq!(listed, RULES.iter().map(|rule| rule.0).collect::<Vec<_>>());
}

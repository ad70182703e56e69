//! The names that HTTP shows are those that DNS answers.

use hickory_proto::op::{Message, Query};
use hickory_proto::rr::Name;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::*;

const EXTERNAL: &str = "external = { domain = 'example.com', listen = ['127.0.0.1:0'] }\n";

fn ask(dns: &Dns, labels: &[&str]) -> Vec<String> {
    let mut message = Message::query();
    message.add_query(Query::query(Name::from_labels(labels.iter().map(|label| label.as_bytes())).unwrap(), A));
    dns.send(&message).addresses()
}

fn encoded(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

#[test]
fn a_service_that_resolves_has_its_names_whatever_bytes_they_hold() {
    let longest = "a".repeat(63);
    let names = [
        ("app:admin", "app:admin"),
        ("a.b", r"a\.b"),
        ("a b", r"a\032b"),
        ("café", r"caf\195\169"),
        (&longest, &longest),
    ];
    let keyway = Keyway::builder()
        .settings(format!("{EXTERNAL}services.'*' = {{ external = true, external_addresses = ['192.0.2.1'] }}"))
        .catalog(catalog(&names.map(|(name, _)| instance(name, 1, &[]))))
        .start();
    for (name, spelled) in names {
        assert_eq!(ask(&keyway.dns(), &[name, "service", "dc1", "consul"]), ["10.0.0.1"], "{name}");
        assert_eq!(ask(&Dns::new(keyway.addr("external")), &[name, "example", "com"]), ["192.0.2.1"], "{name}");

        let (view, internal) =
            (keyway.json(&format!("/_consul/service/{}", encoded(name))), format!("{spelled}.service.dc1.consul"));
        assert_eq!(
            (&view["DomainInternal"], &view["Domain"]),
            (&json!(internal), &json!(format!("{spelled}.example.com")))
        );
        let report = keyway.json(&format!("/explain/{}", encoded(&internal)));
        assert_eq!((&report["Outcome"], &report["DomainInternal"]), (&json!("found"), &json!(internal)));
        assert_eq!(report["Notes"].to_string().contains("not a host name"), name != longest, "{report}");
    }
    let output = Keyway::run(["explain", r"a\.b.service.consul", "--http", &keyway.url()]);
    assert!(output.stdout.contains("1 of 1 instances are served"), "{}{}", output.stdout, output.stderr);
}

#[test]
fn the_external_domain_spells_only_the_addresses_of_exposed_services() {
    let public = |service, host, address: &str| {
        with(instance(service, host, &[]), "tagged_addresses", json!({"wan": {"address": address, "port": 443}}))
    };
    let hidden = public("db", 2, "192.0.2.2");
    let keyway = Keyway::builder()
        .settings(format!("{EXTERNAL}services.shop.external = true"))
        .catalog(catalog(&[public("shop", 1, "192.0.2.1"), hidden.clone()]))
        .start();
    let outside = Dns::new(keyway.addr("external"));
    let (.., target) = outside.ask("_shop._tcp.example.com", SRV).srv().remove(0);
    assert_eq!(outside.addresses(&target), ["192.0.2.1"]);
    // 203.0.113.7 is in no service, and 192.0.2.2 in one that is not exposed.
    for name in ["cb007107.addr.example.com", "c0000202.addr.example.com"] {
        assert!(outside.ask(name, A).is_nxdomain(), "{name}");
    }
    change(&keyway, &[hidden]);
    assert!(outside.ask(&target, A).is_nxdomain());
}

//! The external listener.

use super::{catalog, instance};
use crate::support::*;

const SETTINGS: &str = "
    forward.upstreams = ['127.0.0.1:9']
    dns.allow = ['127.0.0.9']
    external = { domain = 'example.com', listen = ['127.0.0.1:0'] }
    services.'shop*'.external = true
    services.api = { external = true, external_addresses = ['198.51.100.7', '2001:db8::7'] }
    services.cdn = { external = true, external_addresses = ['edge.example.net'] }";

fn wan(name: &str, last: u8, address: &str) -> Value {
    let more = json!({"node": "secret-node", "tagged_addresses": {"wan": {"address": address, "port": 443}}});
    instance(name, &format!("10.0.0.{last}"), 80, more)
}

fn start() -> (Keyway, Dns) {
    let private = ["10.1.1.1", "127.0.0.1", "169.254.0.1", "100.64.0.1", "fd00::1", "fe80::1"];
    let shop = private.into_iter().zip(2..).map(|(address, last)| wan("shop", last, address));
    let many = (1..=200).map(|last| wan("shop-large", last, &format!("203.0.113.{last}")));
    let others = [
        wan("shop", 1, "192.0.2.1"),
        instance("shop", "192.0.2.99", 80, json!({})),
        wan("shop-private", 1, "10.1.1.1"),
        instance("api", "10.0.0.1", 80, json!({})),
        instance("cdn", "10.0.0.1", 80, json!({})),
        wan("db", 1, "192.0.2.2"),
        instance(
            "pushy",
            "10.0.0.1",
            80,
            json!({"tags": ["keyway-external=true", "keyway-external_addresses=192.0.2.3"]}),
        ),
    ];
    let keyway = Keyway::builder().catalog(catalog(shop.chain(many).chain(others))).settings(SETTINGS).start();
    let outside = Dns::new(keyway.addr("external"));
    (keyway, outside)
}

#[test]
fn exposed_services_give_public_addresses_only() {
    let (keyway, outside) = start();
    assert_eq!(outside.ask("shop.example.com", ANY).addresses(), ["192.0.2.1"]);
    let srv = outside.ask("_shop._tcp.example.com", SRV);
    assert_eq!(srv.srv(), [(1, 1, 443, "c0000201.addr.example.com.".into())]);
    assert_eq!(srv.additional_lines(), outside.ask("c0000201.addr.example.com", A).answer_lines());
    assert_eq!(outside.ask("api.example.com", ANY).addresses(), ["198.51.100.7", "2001:db8::7"]);
    assert!(outside.ask("api.example.com", SRV).is_nodata());
    assert_eq!(outside.ask("cdn.example.com", A).answer_lines(), ["cdn.example.com. 0 IN CNAME edge.example.net."]);

    assert_eq!(keyway.json("/_consul/service/shop")["Domain"], "shop.example.com");
    let hidden = keyway.json("/_consul/service/db");
    assert_eq!((&hidden["Domain"], &hidden["DomainInternal"]), (&Value::Null, &json!("db.service.dc1.consul")));
}

#[test]
fn nothing_else_is_revealed() {
    let (_keyway, outside) = start();
    for name in ["db", "pushy", "nope", "shop-private", "secret-node.node", "shop.service", "0a000001.addr"] {
        assert!(outside.ask(&format!("{name}.example.com"), A).is_nxdomain(), "{name}");
    }
    for name in ["shop.service.consul", "1.0.0.10.in-addr.arpa", "example.net"] {
        let reply = outside.ask(name, ANY);
        assert_eq!((reply.code(), reply.metadata.recursion_available), (Refused, false), "{name}");
    }
    assert!(outside.ask("example.com", NS).additionals.is_empty() && outside.ask("ns.example.com", A).is_nodata());

    let large = outside.edns(8192).ask("shop-large.example.com", A);
    assert!(large.truncated() && (1217..=1232).contains(&large.bytes.len()));
}

use std::net::IpAddr;

use proptest::prelude::*;

use super::*;
use crate::seeded;

fn path_of(name: &str) -> Option<String> {
    Key::from_name(name, &[Domain::consul()]).map(|key| key.to_string())
}

#[test]
fn names_are_keys_read_backwards() {
    for (name, path) in [
        ("consul", "/_consul"),
        ("dc1.consul.", "/_consul/dc1"),
        ("service.dc1.consul", "/_consul/dc1/service"),
        ("Primary.DB.service.DC1.Consul", "/_consul/dc1/service/db/primary"),
        ("primary.qa.db.service.consul", "/_consul/service/db/qa/primary"),
        ("2.db.service.consul", "/_consul/service/db/2/"),
        ("_web._tcp.service.consul", "/_consul/service/web"),
        ("_web._v1.dc2.consul", "/_consul/dc2/service/web/v1"),
        ("_web._udp.service.consul", "/_consul/service/web/_udp"),
        ("service.service.consul", "/_consul/service/service"),
        ("node.service.consul", "/_consul/service/node"),
        ("web.service.prod.ns.dc1.dc.consul", "/_consul/dc/dc1/ns/prod/service/web"),
        ("web.service.prod.ns.dc1.consul", "/_consul/dc/dc1/ns/prod/service/web"),
        ("web.service.ingress.ns.consul", "/_consul/ns/ingress/service/web"),
        ("web.service.sg.consul", "/_consul/dc/sg/service/web"),
        ("web.service.east.sg.consul", "/_consul/sg/east/service/web"),
        ("a.example.com.node.dc1.consul", "/_consul/dc1/node/a.example.com"),
        ("geo.db.query.consul", "/_consul/query/geo.db"),
        ("_geo._tcp.query.consul", "/_consul/query/geo"),
        ("x.web.connect.consul", "/_consul/connect/web"),
        ("0A000001.addr.dc1.consul", "/_consul/dc1/addr/0a000001"),
    ] {
        assert_eq!(path_of(name).as_deref(), Some(path), "{name}");
    }
}

#[test]
fn malformed_names_have_no_key() {
    for name in [
        "web.service.example",
        "web.service.xconsul",
        "web.dc1.consul",
        "web.service.a.b.c.consul",
        "web.service.a.dc.b.dc.consul",
        "web.service.a.peer.dc1.dc.consul",
        "_a._b._c.consul",
        "0a0001.addr.consul",
        "+a000001.addr.consul",
        "web..service.consul",
    ] {
        assert_eq!(path_of(name), None, "{name}");
    }
}

#[test]
fn a_path_has_no_more_segments_than_a_name_has_labels() {
    let with_tags = |count| Key::from_path(&format!("/_consul/service/web{}", "/a".repeat(count)));
    assert!(with_tags(100).is_ok() && with_tags(200).is_err());
}

#[test]
fn some_keys_have_no_name() {
    let long = format!("/_consul/service/{}", "a".repeat(64));
    let many_tags = format!("/_consul/service/web{}", "/tag".repeat(60));
    for path in ["/_consul/service/web/0", "/_consul/datacenters", "/_consul/connect/web/v1", &long, &many_tags] {
        assert_eq!(Key::from_path(path).unwrap().name(&Domain::consul()), None, "{path}");
    }
    let everywhere = Key::from_path("/_consul/*/service/my_app").unwrap();
    assert_eq!(everywhere.name(&Domain::consul()).unwrap(), "my_app.service.all.consul");
}

#[test]
fn a_name_need_not_be_a_host_name() {
    for (path, name) in [
        ("/_consul/service/app:admin", "app:admin.service.consul"),
        ("/_consul/service/a.b", r"a\.b.service.consul"),
        ("/_consul/service/a%20b%5C", r"a\032b\\.service.consul"),
        ("/_consul/service/caf%C3%A9", r"caf\195\169.service.consul"),
        ("/_consul/service/web/qa/v1.2", "v1.2.qa.web.service.consul"),
        ("/_consul/service/web/.x", r"\.x.web.service.consul"),
        ("/_consul/node/a.example", "a.example.node.consul"),
    ] {
        assert_eq!(Key::from_path(path).unwrap().name(&Domain::consul()).as_deref(), Some(name));
    }
    for broken in [r"a\25.service.consul", r"a\256.service.consul", r"a.service.consul\"] {
        assert_eq!(path_of(broken), None, "{broken}");
    }
}

#[test]
fn reverse_names_give_their_address() {
    let address = |name: &str| {
        let wire: Vec<u8> = wire_labels(name).chain([0]).collect();
        NameBuffer::default().load(&wire).unwrap().reverse_address()
    };
    let v6 = format!("1.{}8.B.d.0.1.0.0.2.ip6.arpa", "0.".repeat(23));
    assert_eq!(address("5.0.0.10.IN-ADDR.arpa"), "10.0.0.5".parse().ok());
    assert_eq!(address(&v6), "2001:db8::1".parse().ok());
    for name in ["0.0.10.in-addr.arpa", "05.0.0.10.in-addr.arpa", "256.0.0.10.in-addr.arpa"] {
        assert_eq!(address(name), None, "{name}");
    }
}

fn keys(label: &'static str, index: BoxedStrategy<Option<usize>>) -> impl Strategy<Value = Key<'static>> {
    let word = move || prop_oneof![4 => label, 1 => "service|node|dc|ns|sg|all|datacenters|[0-9]{1,3}"];
    let scope = (proptest::option::of(word()), proptest::option::of(word())).prop_map(|(datacenter, namespace)| {
        [(Qualifier::Datacenter, datacenter), (Qualifier::Namespace, namespace)]
            .into_iter()
            .filter_map(|(qualifier, value)| Some((qualifier, value?)))
            .fold(Scope::default(), |scope, (qualifier, value)| scope.with(qualifier, value))
    });
    let subject = prop_oneof![
        Just(Subject::Scope),
        Just(Subject::Folder(Kind::SERVICE)),
        word().prop_map(|name| Subject::Node(name.into())),
        proptest::collection::vec(any::<IpAddr>(), 1..3).prop_map(|ips| Subject::Addr(ips.into_iter().collect())),
        (word(), proptest::collection::vec(word(), 0..4), index).prop_map(|(name, tags, index)| Subject::Instances {
            group: Group::Service,
            name: name.into(),
            tags: tags.into_iter().map(Label::from).collect(),
            index,
        }),
    ];
    (scope, subject).prop_map(|(scope, subject)| Key { scope, subject })
}

proptest! {
    #![proptest_config(seeded::cases(1000))]

    #[test]
    fn a_key_survives_its_name(key in keys("[a-z0-9][a-z0-9_-]{0,20}", Just(None).boxed())) {
        let name = key.name(&Domain::consul()).unwrap();
        prop_assert_eq!(Key::from_name(&name.to_ascii_uppercase(), &[Domain::consul()]), Some(key));
    }

    #[test]
    fn any_service_that_fits_a_label_survives_its_name(name in "[^A-Z]{1,15}") {
        let key = Key::service(Scope::default(), &name).into_owned();
        prop_assert_eq!(Key::from_name(&key.name(&Domain::consul()).unwrap(), &[Domain::consul()]), Some(key));
    }

    #[test]
    fn a_key_survives_its_path(key in keys("[^A-Z]{1,12}", proptest::option::of(0..500usize).boxed())) {
        prop_assert_eq!(Key::from_path(&key.to_string()), Ok(key));
    }
}

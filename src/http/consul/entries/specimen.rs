//! An instance that has one of everything.

use std::sync::{Arc, LazyLock};

use crate::catalog::{
    Address, Check, Details, Extras, Instance, Locality, Meta, NamedPort, Node, Proxy, ProxyUpstream, ServiceKind,
    Status, TaggedAddress,
};

pub static SPECIMEN: LazyLock<Arc<Instance>> = LazyLock::new(|| {
    let meta = Meta::from_iter([("key", "value")]);
    let tagged = [TaggedAddress { tag: "wan".into(), address: Address::Host("example".into()), port: 80 }];
    let locality = Locality { region: "south".into(), zone: "a".into() };
    let node = Node {
        name: "node".into(),
        tagged_addresses: tagged.clone().into(),
        meta: meta.clone(),
        locality: locality.clone(),
        ..Node::default()
    };
    let proxy = Proxy { mode: "direct".into(), upstreams: vec![ProxyUpstream::default()], ..Proxy::default() };
    let details = Details {
        kind: ServiceKind::ConnectProxy { destination: "web".into() },
        ports: vec![NamedPort { name: "http".into(), port: 80 }],
        locality,
        extras: Extras { proxy, enable_tag_override: false }.boxed(),
    };
    Arc::new(Instance {
        node: Arc::new(node),
        port: 80,
        tags: ["tag".into()].into_iter().collect(),
        meta,
        tagged_addresses: tagged.into(),
        checks: [Check::new("check", "check", Status::Passing, "")].into(),
        details: details.boxed(),
        ..Instance::default()
    })
});

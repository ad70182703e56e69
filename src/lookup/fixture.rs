//! Terse ways to build a catalog in tests.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use super::policy::{Aliases, Overrides, Tables, Zones};
use super::{Catalog, Rules};
use crate::catalog::{
    Address, Check, ClusterZone, Contents, Identity, Instance, Layout, Node, Registration, ServiceId, SourceSpec,
    Status, Text, Update,
};
use crate::key::{DEFAULT_NAMESPACE, Domain, Pattern};
use crate::text::Format;

/// A passing instance with an address of its own, on a node named after that address.
pub fn at(service: &str, address: &str, port: u16) -> Instance {
    Instance {
        id: format!("{service}-{address}-{port}").into(),
        service: service.into(),
        node: Arc::new(Node { name: format!("n-{}", address.replace(['.', ':'], "-")).into(), ..Node::default() }),
        address: Address::parse(address),
        port,
        ..Instance::default()
    }
}

impl Instance {
    pub fn tagged(self, tags: &[&str]) -> Self {
        Self { tags: tags.iter().map(|tag| (*tag).into()).collect(), ..self }
    }

    pub fn checked(self, id: &str, status: Status) -> Self {
        Self { checks: [Check::new(id, id, status, "")].into(), ..self }
    }

    pub fn on(self, node: Node) -> Self {
        Self { node: Arc::new(node), ..self }
    }
}

pub fn contents(datacenter: Option<&str>, instances: impl IntoIterator<Item = Instance>) -> Contents {
    let mut grouped: BTreeMap<ServiceId, Vec<Arc<Instance>>> = BTreeMap::new();
    for instance in instances {
        let id = ServiceId::new(datacenter, DEFAULT_NAMESPACE, &instance.service);
        grouped.entry(id).or_default().push(Arc::new(instance));
    }
    let services = grouped.into_iter().map(|(id, instances)| (id, Arc::new(Registration::from(instances))));
    Contents { services: services.collect(), ..Contents::default() }
}

/// `policy` is TOML with the `[defaults]`, `[services]`, `[zones]` and `[aliases]` tables.
pub fn layout(sources: &[&str], policy: &str) -> Layout<super::Judged> {
    #[derive(Default, serde::Deserialize)]
    #[serde(default)]
    struct Policies {
        defaults: Overrides,
        services: BTreeMap<Pattern, Overrides>,
        zones: BTreeMap<Text, Vec<crate::net::Network>>,
    }
    let mut root = Format::Toml.parse(policy).unwrap();
    let aliases = crate::config::read_aliases(root.take("aliases").as_ref()).unwrap();
    let Policies { defaults, services, zones } = root.read().unwrap();
    let spec = |name: &&str| SourceSpec {
        identity: Identity { name: (*name).into(), reads: Vec::new() },
        required: true,
        max_stale: None,
        hold_removals: Duration::ZERO,
        names_datacenter: false,
        cluster: ClusterZone::No,
    };
    let rules = Rules {
        domains: vec![Domain::consul()],
        cluster_domain: Some(Domain::cluster_local()),
        node: "here".into(),
        tables: Tables::new(&defaults, &services),
        zones: Zones::new(None, "zone", &zones, Ipv4Addr::UNSPECIFIED.into()),
        aliases: Aliases::new(&aliases, &[Domain::consul()]),
        ..Rules::default()
    };
    Layout { sources: sources.iter().map(spec).collect(), datacenter: None, rules }
}

/// One source, `main`, that holds these instances in `dc1`.
pub async fn catalog(policy: &str, instances: impl IntoIterator<Item = Instance>) -> Catalog {
    let catalog = Catalog::start(layout(&["main"], policy));
    catalog.sink("main").publish([Update::Reset(contents(None, instances))]).await;
    catalog
}

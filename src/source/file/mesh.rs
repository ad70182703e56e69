//! A definition's place in Consul's service mesh: its `kind`, `connect` and `proxy` keys.

use compact_str::format_compact;

use super::check::{Alias, Definition, Method, Trial};
use super::definition::HostName;
use super::document::Service;
use crate::catalog::{Address, CheckType, Details, ServiceKind, Text};
use crate::text::{Node, Problem, Value};

pub const SIDECAR_SUFFIX: &str = "-sidecar-proxy";
const GATEWAYS: [&str; 4] = ["mesh-gateway", "terminating-gateway", "ingress-gateway", "api-gateway"];

/// `connect.sidecar_service`, with what it inherits from its service. Its ID and a missing port
/// depend on the other services, so the plan gives those.
#[derive(Debug, PartialEq)]
pub struct Sidecar {
    pub service: Service,
    /// `proxy.local_service_address`.
    pub local_address: Option<Address>,
}

/// By a dotted path. HCL that was converted to JSON has each block in a list of one.
fn find<'a>(node: &'a Node, path: &str) -> Option<&'a Node> {
    let found = path.split('.').try_fold(node, |node, key| node.items().first()?.get(key))?;
    found.items().first().filter(|found| found.value != Value::Null)
}

fn text<'a>(node: &'a Node, path: &str) -> &'a str {
    find(node, path).and_then(Node::as_str).unwrap_or_default().trim()
}

pub fn kind(definition: &Node, notes: &mut Vec<Problem>) -> ServiceKind {
    let mut not_applied = |path: &str, remedy: &str| {
        notes.extend(find(definition, path).map(|node| node.problem(format!("not applied: {remedy}")).under(path)));
        ServiceKind::Typical
    };
    not_applied("connect.proxy", "write `sidecar_service` in place of a managed proxy");
    let is_native = find(definition, "connect.native").is_some_and(|native| native.read() == Ok(true));
    match text(definition, "kind").to_ascii_lowercase().as_str() {
        "" | "typical" if is_native => ServiceKind::ConnectNative,
        "" | "typical" => ServiceKind::Typical,
        "connect-proxy" => match text(definition, "proxy.destination_service_name") {
            "" => not_applied("kind", "add `proxy.destination_service_name`"),
            destination => ServiceKind::ConnectProxy { destination: destination.into() },
        },
        gateway if GATEWAYS.contains(&gateway) => ServiceKind::Gateway(gateway.into()),
        _ => not_applied("kind", &format!("write connect-proxy or one of {}", GATEWAYS.join(", "))),
    }
}

impl Sidecar {
    pub fn read(definition: &Node, parent: &Service, notes: &mut Vec<Problem>) -> Result<Option<Self>, Problem> {
        let Some(node) = find(definition, "connect.sidecar_service") else { return Ok(None) };
        let within = |problem: Problem| problem.under("sidecar_service").under("connect");
        let mut service =
            Service::read_keys(node, &format_compact!("{}{SIDECAR_SUFFIX}", parent.instance.service), notes)
                .map_err(within)?;
        if !service.instance.id.is_empty() {
            notes.push(within(node.problem("`id` is not applied: a sidecar's ID follows from its service's")));
        }
        service.id.datacenter = parent.id.datacenter.clone();
        service.id.namespace = parent.id.namespace.clone();
        service.node = parent.node.clone();
        // A service with a fixed status is not to be contacted, and neither is its sidecar.
        service.status = service.status.or(parent.status.filter(|_| service.checks.is_empty()));

        let (own, inherited) = (&mut service.instance, &parent.instance);
        own.address = own.address.take().or_else(|| inherited.address.clone());
        if own.tags.iter().next().is_none() {
            own.tags = inherited.tags.clone();
        }
        if own.meta.is_empty() {
            own.meta = inherited.meta.clone();
        }
        let destination = match text(node, "proxy.destination_service_name") {
            "" => Text::clone(&inherited.service),
            name => name.into(),
        };
        let mut details = Details { kind: ServiceKind::ConnectProxy { destination }, ..own.details().clone() };
        if details.locality == Details::NONE.locality {
            details.locality = inherited.details().locality.clone();
        }
        own.details = details.boxed();

        let local_address = find(node, "proxy.local_service_address").and_then(|node| node.read::<HostName>().ok()?.0);
        Ok(Some(Self { service, local_address }))
    }
}

/// What Consul gives a sidecar that has no checks: it must listen, and its service must be healthy.
pub fn default_checks(address: Address, port: u16, service_id: &Text) -> [Definition; 2] {
    let listening = Method::Trial(Trial::tcp(address, port).into());
    let aliasing = Method::Alias(Alias { node: Text::default(), service_id: service_id.clone() });
    [
        Definition::named("Connect Sidecar Listening", CheckType::Tcp, listening),
        Definition::named(format_compact!("Connect Sidecar Aliasing {service_id}"), CheckType::Alias, aliasing),
    ]
}

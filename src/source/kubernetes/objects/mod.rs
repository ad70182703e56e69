//! Kubernetes objects, shrunk on arrival to what answers need.

mod route;
mod service;
mod slice;

use std::collections::BTreeMap;
use std::fmt::Arguments;

use serde::Deserialize;

use route::KnativeRoute;
pub use service::{Exposure, Service};
pub use slice::{Endpoint, Slice};

use crate::catalog::{ClusterPort, ServiceId, Text};
use crate::source::{Fault, FaultKind};

const SERVICE_LABEL: &str = "kubernetes.io/service-name";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Service,
    Slice,
    Route,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name {
    pub kind: Kind,
    pub namespace: Text,
    name: Text,
}

pub struct Item {
    pub name: Name,
    pub content: Content,
}

pub enum Content {
    /// With the Service that it belongs to.
    Object(ServiceId, Object),
    /// This Service depends on the object.
    Unreadable(ServiceId, Fault),
    /// It is gone, or of no use.
    None,
}

#[derive(PartialEq)]
pub enum Object {
    Service(Service),
    Slice(Slice),
    Route(KnativeRoute),
}

/// Is told of each part that had to be left out.
type Flaws<'a> = &'a dyn Fn(Arguments<'_>);

#[derive(Deserialize)]
struct Head {
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    namespace: Text,
    name: Text,
    labels: Option<BTreeMap<Text, Text>>,
    annotations: Option<BTreeMap<Text, Text>>,
}

#[derive(Deserialize)]
struct Port {
    name: Option<Text>,
    protocol: Option<Text>,
    /// The API server lets a slice have any number here.
    port: Option<i64>,
}

impl Kind {
    /// The API group's path, and the resource's name in it.
    pub fn path(self) -> (&'static str, &'static str) {
        match self {
            Self::Service => ("/api/v1", "services"),
            Self::Slice => ("/apis/discovery.k8s.io/v1", "endpointslices"),
            Self::Route => ("/apis/serving.knative.dev/v1", "routes"),
        }
    }
}

impl Item {
    /// `None` if not even its name can be read.
    pub fn parse(kind: Kind, json: &str, flaws: Flaws<'_>) -> Option<Self> {
        let plural = kind.path().1;
        let head = serde_json::from_str(json).map_err(|error| flaws(format_args!("one of the {plural}: {error}")));
        let Head { metadata } = head.ok()?;
        let flaws =
            &|flaw: Arguments<'_>| flaws(format_args!("{plural} {}/{}: {flaw}", metadata.namespace, metadata.name));
        let object = match kind {
            Kind::Service => Service::parse(json, &metadata, flaws).map(Object::Service).map(Some),
            Kind::Slice => Slice::parse(json, flaws).map(Object::Slice).map(Some),
            Kind::Route => route::parse(json, &metadata).map(|route| route.map(Object::Route)),
        };
        let owner = match kind {
            Kind::Slice => metadata.labels.as_ref().and_then(|labels| labels.get(SERVICE_LABEL)),
            Kind::Service | Kind::Route => Some(&metadata.name),
        };
        let content = match (owner.map(|owner| ServiceId::new(None, &metadata.namespace, owner)), object) {
            (Some(owner), Ok(Some(object))) => Content::Object(owner, object),
            (_, Ok(_)) => Content::None,
            (owner, Err(error)) => {
                flaws(format_args!("{error}"));
                let name = &metadata.name;
                let fault = Fault::of(
                    FaultKind::Malformed,
                    format!("{name} in {plural} cannot be read ({error:.200}); correct or delete it"),
                );
                // No answer depends on a Route.
                owner.filter(|_| kind != Kind::Route).map_or(Content::None, |owner| Content::Unreadable(owner, fault))
            }
        };
        Some(Self { name: metadata.into_name(kind), content })
    }

    pub fn deleted(kind: Kind, json: &str) -> serde_json::Result<Self> {
        serde_json::from_str(json)
            .map(|Head { metadata }| Self { name: metadata.into_name(kind), content: Content::None })
    }
}

impl Metadata {
    fn into_name(self, kind: Kind) -> Name {
        Name { kind, namespace: self.namespace, name: self.name }
    }
}

/// A port without a valid number becomes port 0.
fn ports(ports: Option<Vec<Port>>, flaws: Flaws<'_>) -> Vec<ClusterPort> {
    let number = |port| u16::try_from(port).map_err(|_| flaws(format_args!("{port} is not a port number"))).ok();
    let convert = |Port { name, protocol, port }| ClusterPort {
        name: name.unwrap_or_default(),
        protocol: protocol.unwrap_or_else(|| "TCP".into()),
        port: port.and_then(number).unwrap_or_default(),
    };
    ports.into_iter().flatten().map(convert).collect()
}

//! An instance's place in the service mesh: its `Kind`, `Proxy` and `Connect`.

use serde::Serialize;
use utoipa::ToSchema;

use crate::catalog::{Details, Proxy, ProxyUpstream, ServiceKind};
use crate::http::consul::filter::{Record, Value};

#[derive(Hash, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct ProxyEntry<'a> {
    #[serde(skip_serializing_if = "str::is_empty")]
    destination_service_name: &'a str,
    #[serde(flatten)]
    wiring: &'a Proxy,
}

#[derive(Hash, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct ConnectEntry {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    native: bool,
}

pub fn kind(details: &Details) -> &str {
    match &details.kind {
        ServiceKind::Typical | ServiceKind::ConnectNative => "",
        ServiceKind::ConnectProxy { .. } => "connect-proxy",
        ServiceKind::Gateway(kind) => kind,
    }
}

impl<'a> ProxyEntry<'a> {
    pub fn new(details: &'a Details) -> Self {
        let destination_service_name = match &details.kind {
            ServiceKind::ConnectProxy { destination } => destination,
            _ => "",
        };
        Self { destination_service_name, wiring: &details.extras().proxy }
    }
}

impl ConnectEntry {
    pub fn new(details: &Details) -> Self {
        Self { native: details.kind == ServiceKind::ConnectNative }
    }
}

impl Record for ProxyEntry<'_> {
    fn field(&self, name: &str) -> Option<Value<'_>> {
        Some(match name {
            "DestinationServiceName" => Value::Text(self.destination_service_name),
            "DestinationServiceID" => Value::Text(&self.wiring.destination_service_id),
            "LocalServiceAddress" => Value::Text(&self.wiring.local_service_address),
            "LocalServicePort" => Value::Number(self.wiring.local_service_port),
            "Mode" => Value::Text(&self.wiring.mode),
            "Upstreams" => Value::records(&self.wiring.upstreams),
            "MeshGateway" | "Expose" | "TransparentProxy" => Value::NotKept,
            _ => return None,
        })
    }
}

impl Record for ProxyUpstream {
    fn field(&self, name: &str) -> Option<Value<'_>> {
        Some(match name {
            "DestinationType" => Value::Text(&self.destination_type),
            "DestinationNamespace" => Value::Text(&self.destination_namespace),
            "DestinationName" => Value::Text(&self.destination_name),
            "Datacenter" => Value::Text(&self.datacenter),
            "LocalBindAddress" => Value::Text(&self.local_bind_address),
            "LocalBindPort" => Value::Number(self.local_bind_port),
            "MeshGateway" | "DestinationPeer" => Value::NotKept,
            _ => return None,
        })
    }
}

impl Record for ConnectEntry {
    fn field(&self, name: &str) -> Option<Value<'_>> {
        (name == "Native").then_some(Value::Flag(self.native))
    }
}

//! What Consul says of an instance that keyway only passes on to the clients of Consul's API. It keeps
//! Consul's spelling throughout.

use serde::{Deserialize, Serialize};

use super::Text;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Extras {
    pub proxy: Proxy,
    pub enable_tag_override: bool,
}

/// How a mesh proxy is wired.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Proxy {
    #[serde(rename = "DestinationServiceID", skip_serializing_if = "str::is_empty")]
    pub destination_service_id: Text,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub local_service_address: Text,
    #[serde(skip_serializing_if = "is_zero")]
    pub local_service_port: i64,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub mode: Text,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub upstreams: Vec<ProxyUpstream>,
}

/// A service that the proxy makes reachable on a local port.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ProxyUpstream {
    pub destination_type: Text,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub destination_namespace: Text,
    pub destination_name: Text,
    pub datacenter: Text,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub local_bind_address: Text,
    pub local_bind_port: i64,
}

impl Extras {
    pub const NONE: &'static Self = &Self {
        proxy: Proxy {
            destination_service_id: Text::const_new(""),
            local_service_address: Text::const_new(""),
            local_service_port: 0,
            mode: Text::const_new(""),
            upstreams: Vec::new(),
        },
        enable_tag_override: false,
    };

    /// The value for [`Details::extras`](super::Details::extras): `None` if it says nothing.
    pub fn boxed(self) -> Option<Box<Self>> {
        (self != *Self::NONE).then(|| Box::new(self))
    }
}

fn is_zero(port: &i64) -> bool {
    *port == 0
}

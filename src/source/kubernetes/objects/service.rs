//! A Service: how it is exposed, its ports, and its `keyway-*` annotations.

use std::net::IpAddr;

use serde::Deserialize;
use serde::de::Error;

use super::{Flaws, Metadata, Port, ports};
use crate::catalog::{ClusterPort, Meta, Text};

const ANNOTATION_PREFIX: &str = "keyway-";
const PORT_ANNOTATION: &str = "keyway-port";

#[derive(PartialEq)]
pub struct Service {
    pub exposure: Exposure,
    pub ports: Vec<ClusterPort>,
    /// The name of the port that is served without a tag.
    pub default_port: Option<Text>,
    pub meta: Meta,
}

#[derive(PartialEq)]
pub enum Exposure {
    ClusterIps(Vec<IpAddr>),
    Headless,
    ExternalName(Text),
}

#[derive(Deserialize)]
struct Wire {
    spec: Spec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    r#type: Option<Text>,
    #[serde(rename = "clusterIP")]
    cluster_ip: Option<Text>,
    #[serde(rename = "clusterIPs")]
    cluster_ips: Option<Vec<Text>>,
    external_name: Option<Text>,
    ports: Option<Vec<Port>>,
}

impl Service {
    pub(super) fn parse(json: &str, metadata: &Metadata, flaws: Flaws<'_>) -> serde_json::Result<Self> {
        let Wire { spec } = serde_json::from_str(json)?;
        let exposure =
            spec.exposure().ok_or_else(|| Error::custom("it has neither a cluster IP nor an external name"))?;
        let ports = ports(spec.ports, flaws);
        let own = || metadata.annotations.iter().flatten().filter(|(key, _)| key.starts_with(ANNOTATION_PREFIX));
        let chosen = own().find(|(key, _)| *key == PORT_ANNOTATION).and_then(|(_, value)| {
            let value = value.trim();
            let found =
                ports.iter().find(|port| port.name.eq_ignore_ascii_case(value) || value.parse() == Ok(port.port));
            if found.is_none() {
                flaws(format_args!("{PORT_ANNOTATION} is {value:?}, which is not the name or number of a port"));
            }
            found
        });
        let default_port = chosen.or(ports.first()).map(|port| port.name.clone());
        Ok(Self {
            exposure,
            ports,
            default_port,
            meta: own().map(|(key, value)| (key.clone(), value.clone())).collect(),
        })
    }
}

impl Spec {
    fn exposure(&self) -> Option<Exposure> {
        if self.r#type.as_deref() == Some("ExternalName") {
            let name = self.external_name.as_deref()?.trim_end_matches('.');
            return (!name.is_empty()).then(|| Exposure::ExternalName(name.into()));
        }
        if self.cluster_ip.as_deref() == Some("None") {
            return Some(Exposure::Headless);
        }
        let all = self.cluster_ips.as_deref().filter(|all| !all.is_empty()).unwrap_or(self.cluster_ip.as_slice());
        let ips: Vec<IpAddr> = all.iter().filter_map(|ip| ip.parse().ok()).collect();
        (!ips.is_empty()).then_some(Exposure::ClusterIps(ips))
    }
}

//! Consul's JSON for nodes, services and checks, and their form in the catalog.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::catalog::{
    Address, Check, CheckType, Details, Extras, Few, Instance, Locality, Meta, NamedPort, Node, Proxy, ProxyUpstream,
    ServiceKind, Status, TaggedAddress, Text, Weights, fold,
};
use crate::source::Context;

/// How much of a malformed entry the log shows.
const EXCERPT: usize = 200;

/// One element of a `/v1/health/service` reply.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct ServiceEntry<'a> {
    #[serde(borrow)]
    pub node: WireNode<'a>,
    pub service: WireService,
    #[serde(default, borrow, deserialize_with = "or_default")]
    checks: Vec<WireCheck<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct WireNode<'a> {
    pub node: Text,
    #[serde(default, rename = "ID")]
    id: Text,
    #[serde(default)]
    address: Text,
    #[serde(default)]
    pub datacenter: Text,
    #[serde(default)]
    pub partition: Text,
    #[serde(default)]
    pub peer_name: Text,
    #[serde(default, deserialize_with = "or_default")]
    tagged_addresses: BTreeMap<Text, Text>,
    #[serde(default)]
    meta: Meta,
    #[serde(default, deserialize_with = "or_default")]
    locality: WireLocality,
    /// Only the node dump has these two.
    #[serde(default, borrow, deserialize_with = "or_default")]
    pub services: Vec<&'a RawValue>,
    #[serde(default, borrow, deserialize_with = "or_default")]
    pub checks: Vec<WireCheck<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct WireService {
    #[serde(default, rename = "ID")]
    id: Text,
    pub service: Text,
    #[serde(default)]
    address: Text,
    #[serde(default)]
    port: u16,
    #[serde(default, deserialize_with = "or_default")]
    ports: Vec<WirePort>,
    #[serde(default, deserialize_with = "or_default")]
    tags: Box<[Text]>,
    #[serde(default)]
    meta: Meta,
    weights: Option<WireWeights>,
    #[serde(default)]
    kind: Text,
    #[serde(default)]
    enable_tag_override: bool,
    #[serde(default, deserialize_with = "or_default")]
    proxy: WireProxy,
    #[serde(default, deserialize_with = "or_default")]
    connect: WireConnect,
    #[serde(default, deserialize_with = "or_default")]
    locality: WireLocality,
    #[serde(default)]
    pub modify_index: u64,
    #[serde(default, deserialize_with = "or_default")]
    tagged_addresses: BTreeMap<Text, WireAddress>,
    #[serde(default)]
    pub namespace: Text,
    #[serde(default)]
    pub partition: Text,
    #[serde(default)]
    pub peer_name: Text,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct WireCheck<'a> {
    #[serde(default)]
    pub node: Text,
    #[serde(default, rename = "CheckID")]
    pub id: Text,
    #[serde(default)]
    pub name: Text,
    pub status: Text,
    #[serde(default, deserialize_with = "or_default")]
    pub r#type: CheckType,
    #[serde(default, borrow)]
    pub output: Cow<'a, str>,
    /// Empty for a check on the node itself.
    #[serde(default, rename = "ServiceID")]
    pub service_id: Text,
    #[serde(default)]
    pub service_name: Text,
    #[serde(default)]
    pub modify_index: u64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct WirePort {
    name: Text,
    port: u16,
    default: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct WireProxy {
    destination_service_name: Text,
    #[serde(rename = "DestinationServiceID")]
    destination_service_id: Text,
    local_service_address: Text,
    local_service_port: i64,
    mode: Text,
    #[serde(deserialize_with = "or_default")]
    upstreams: Vec<ProxyUpstream>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct WireConnect {
    native: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct WireLocality {
    region: Text,
    zone: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct WireWeights {
    passing: i64,
    warning: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct WireAddress {
    address: Text,
    port: u16,
}

/// Go writes an empty list or map as `null`.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// Skips and counts an entry that is malformed.
pub fn entry<'a, T: Deserialize<'a>>(raw: &'a RawValue, context: &Context) -> Option<T> {
    let skip = |error| {
        let start: String = raw.get().chars().filter(|char| !char.is_whitespace()).take(EXCERPT).collect();
        context.skipped(format_args!("{error} in {start}"));
    };
    serde_json::from_str(raw.get()).map_err(skip).ok()
}

/// The well-formed entries of a list.
pub fn list<'a, T: Deserialize<'a>>(body: &'a [u8], context: &Context) -> serde_json::Result<impl Iterator<Item = T>> {
    // Telling the entries apart first takes a second pass, which only a malformed one needs.
    if let Ok(Ok(entries)) = str::from_utf8(body).map(serde_json::from_str::<Vec<T>>) {
        return Ok(entries.into_iter());
    }
    Ok(Vec::from_iter(long_list(body, context)?).into_iter())
}

/// As [`list`], but it holds only one entry at a time.
pub fn long_list<'a, T: Deserialize<'a>>(
    body: &'a [u8],
    context: &Context,
) -> serde_json::Result<impl Iterator<Item = T>> {
    let entries: Option<Vec<&RawValue>> = serde_json::from_slice(body)?;
    Ok(entries.into_iter().flatten().filter_map(|raw| entry(raw, context)))
}

/// Keeps their order. Neighbours on one node share it.
pub fn instances<'a>(entries: impl Iterator<Item = ServiceEntry<'a>>, is_translated: bool) -> Vec<Arc<Instance>> {
    let mut instances: Vec<Arc<Instance>> = Vec::new();
    for ServiceEntry { mut node, service, checks: all } in entries {
        if is_translated {
            node.untranslate();
        }
        let node = node.to_node(&all);
        // Consul counts every check of an entry, whichever service it names.
        let checks = checks(&all, |check| !check.service_id.is_empty());
        let shared = instances.last().map(|last| &last.node).filter(|last| ***last == node).cloned();
        instances.push(Arc::new(service.into_instance(shared.unwrap_or_else(|| Arc::new(node)), checks)));
    }
    instances
}

/// The spelling under which Consul files a node's name or an ID: in lower case, beyond ASCII too.
pub fn key(name: &str) -> Text {
    if name.is_ascii() { fold(name) } else { name.chars().flat_map(char::to_lowercase).collect() }
}

pub fn is_same_id(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b) || (!a.is_ascii() && key(a) == key(b))
}

pub fn checks(all: &[WireCheck<'_>], is_own: impl Fn(&WireCheck<'_>) -> bool) -> Few<Check> {
    let mut checks: Vec<Check> = all.iter().filter(|check| is_own(check)).map(WireCheck::to_check).collect();
    checks.sort_by(|a, b| a.id.cmp(&b.id));
    checks.into_iter().collect()
}

fn tagged(tag: &Text, address: &str, port: u16) -> Option<TaggedAddress> {
    Some(TaggedAddress { tag: tag.clone().into(), address: Address::parse(address)?, port })
}

impl WireNode<'_> {
    /// Puts back the address that an agent with `translate_wan_addrs` replaced. Lookup translates by itself.
    pub fn untranslate(&mut self) {
        let is_wan =
            self.tagged_addresses.iter().any(|(tag, address)| tag.starts_with("wan") && *address == self.address);
        if let Some(lan) = self.tagged_addresses.get("lan").filter(|lan| is_wan && !lan.is_empty()) {
            self.address = lan.clone();
        }
    }

    /// Takes the node's own checks from among `checks`.
    pub fn to_node(&self, checks: &[WireCheck<'_>]) -> Node {
        Node {
            name: self.node.clone(),
            id: self.id.clone(),
            address: Address::parse(&self.address),
            tagged_addresses: self
                .tagged_addresses
                .iter()
                .filter_map(|(tag, address)| tagged(tag, address, 0))
                .collect(),
            meta: self.meta.clone(),
            checks: self::checks(checks, |check| check.service_id.is_empty()),
            locality: self.locality.to_locality(),
        }
    }
}

impl WireService {
    pub fn id(&self) -> &Text {
        if self.id.is_empty() { &self.service } else { &self.id }
    }

    fn details(&self) -> Details {
        let kind = match self.kind.as_str() {
            "" | "typical" if self.connect.native => ServiceKind::ConnectNative,
            "" | "typical" => ServiceKind::Typical,
            "connect-proxy" => ServiceKind::ConnectProxy { destination: self.proxy.destination_service_name.clone() },
            _ => ServiceKind::Gateway(self.kind.clone()),
        };
        let ports = self.ports.iter().map(|named| NamedPort { name: named.name.clone(), port: named.port }).collect();
        Details {
            kind,
            ports,
            locality: self.locality.to_locality(),
            extras: Extras { proxy: self.proxy.to_proxy(), enable_tag_override: self.enable_tag_override }.boxed(),
        }
    }

    pub fn into_instance(self, node: Arc<Node>, checks: Few<Check>) -> Instance {
        let weight = |weight: i64| u16::try_from(weight.max(0)).unwrap_or(u16::MAX);
        let weights = |given: WireWeights| Weights { passing: weight(given.passing), warning: weight(given.warning) };
        let default_port = self.ports.iter().find(|named| named.default && self.port == 0).map(|named| named.port);
        Instance {
            checks,
            id: self.id().clone(),
            details: self.details().boxed(),
            service: self.service.into(),
            node,
            address: Address::parse(&self.address),
            port: default_port.unwrap_or(self.port),
            tags: self.tags.into(),
            meta: self.meta,
            weights: self.weights.map(weights).unwrap_or_default(),
            tagged_addresses: (self.tagged_addresses.iter())
                .filter_map(|(tag, given)| tagged(tag, &given.address, given.port))
                .collect(),
            ..Instance::default()
        }
    }
}

impl WireCheck<'_> {
    pub fn to_check(&self) -> Check {
        let status = match self.status.as_str() {
            "passing" => Status::Passing,
            "critical" => Status::Critical,
            // Consul serves an instance whose status it does not know, unless only passing ones are wanted.
            _ => Status::Warning,
        };
        Check::new(&self.id, &self.name, status, &self.output).of_type(self.r#type)
    }
}

impl WireProxy {
    fn to_proxy(&self) -> Proxy {
        Proxy {
            destination_service_id: self.destination_service_id.clone(),
            local_service_address: self.local_service_address.clone(),
            local_service_port: self.local_service_port,
            mode: self.mode.clone(),
            upstreams: self.upstreams.clone(),
        }
    }
}

impl WireLocality {
    fn to_locality(&self) -> Locality {
        Locality { region: self.region.clone(), zone: self.zone.clone() }
    }
}

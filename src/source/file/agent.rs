//! The settings of a Consul agent that describe its host. They share a folder, or a file, with
//! service definitions, and hold for all of them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;

use super::check::AgentTls;
use super::definition::{HostName, Label, LocalityKeys};
use crate::catalog::{self, Address, Locality, TaggedAddress, Text};
use crate::net::template;
use crate::source::Host;
use crate::text::{Node, Problem, Value, same_key};

const FIRST_SIDECAR_PORT: u16 = 21_000;
const LAST_SIDECAR_PORT: u16 = 21_255;
const MAX_KEYS_NAMED: usize = 30;

/// Tables that hold some keys that apply, beside others that do not.
const TABLES: [&str; 4] = ["ports", "tls", "tls.defaults", "tls.internal_rpc"];
/// The keys that give the node an address, each with the tag that it gives it.
const ADDRESS_KEYS: [(&str, &str); 7] = [
    ("bind_addr", "bind"),
    ("advertise_addr", "lan"),
    ("advertise_addr_ipv4", "lan_ipv4"),
    ("advertise_addr_ipv6", "lan_ipv6"),
    ("advertise_addr_wan", "wan"),
    ("advertise_addr_wan_ipv4", "wan_ipv4"),
    ("advertise_addr_wan_ipv6", "wan_ipv6"),
];
const DNS_KEYS: [&str; 6] = ["domain", "alt_domain", "dns_config", "recursors", "recursor", "translate_wan_addrs"];

/// One key of one file.
#[derive(Clone, Debug, PartialEq)]
pub enum Setting {
    NodeName(Text),
    NodeId(Text),
    NodeMeta(BTreeMap<Text, Text>),
    Locality(Locality),
    Address(&'static str, Address),
    FirstSidecarPort(u16),
    LastSidecarPort(u16),
    TlsForChecks(bool),
    CaFile(PathBuf),
    CaPath(PathBuf),
    CertFile(PathBuf),
    KeyFile(PathBuf),
}

/// A folder's settings. A later file wins, as in Consul.
#[derive(PartialEq)]
pub struct Agent {
    pub node: catalog::Node,
    /// Whether any key speaks of the node, which is otherwise just this host.
    pub describes_node: bool,
    /// The first and the last that a sidecar may be given. 0 turns that off.
    pub sidecar_ports: (u16, u16),
    pub tls_for_checks: Option<Arc<AgentTls>>,
}

/// A port where a negative number is none.
#[derive(Deserialize)]
struct Port(i32);

/// Reads these top-level entries, and notes each that is not applied. None of them is an error,
/// since the file is another program's.
pub fn read<'a>(entries: impl Iterator<Item = (&'a str, &'a Node)>, notes: &mut Vec<Problem>) -> Vec<Setting> {
    let mut all = Vec::new();
    entries.for_each(|(key, node)| flatten(key.to_owned(), node, &mut all));
    let (mut settings, mut others) = (Vec::new(), Vec::new());
    for (key, node) in all {
        match Setting::read(&key, node) {
            Ok(Some(setting)) => settings.push(setting),
            Ok(None) => others.push((key, node)),
            Err(problem) => notes.push(problem.under(&key).followed_by("it is not applied")),
        }
    }
    let (of_dns, of_agent): (Vec<_>, Vec<_>) =
        others.into_iter().partition(|(key, _)| DNS_KEYS.iter().any(|known| same_key(known, key)));
    notes.extend(not_applied(&of_dns, "only --consul-config takes over an agent's DNS settings"));
    notes.extend(not_applied(&of_agent, "a file source has no use for an agent's other settings"));
    settings
}

fn flatten<'a>(key: String, node: &'a Node, all: &mut Vec<(String, &'a Node)>) {
    match TABLES.iter().find(|table| same_key(table, &key)) {
        Some(table) => {
            let entries = node.items().iter().flat_map(Node::entries);
            entries.for_each(|(inner, node)| flatten(format!("{table}.{inner}"), node, all));
        }
        None if node.value == Value::Null || node.as_str() == Some("") => {}
        None => all.push((key, node)),
    }
}

fn not_applied(entries: &[(String, &Node)], reason: &str) -> Option<Problem> {
    let mut keys: Vec<_> = entries.iter().take(MAX_KEYS_NAMED).map(|(key, _)| format!("`{key}`")).collect();
    if entries.len() > MAX_KEYS_NAMED {
        keys.push(format!("and {} more", entries.len() - MAX_KEYS_NAMED));
    }
    Some(entries.first()?.1.problem(format!("not applied: {} ({reason})", keys.join(", "))))
}

impl Setting {
    fn read(key: &str, node: &Node) -> Result<Option<Self>, Problem> {
        let is = |known: &str| same_key(known, key);
        let is_tls =
            |file: &str| ["", "tls.defaults.", "tls.internal_rpc."].iter().any(|at| is(&format!("{at}{file}")));
        let port = || node.read().map(|Port(port)| u16::try_from(port).unwrap_or(0));
        if let Some((_, tag)) = ADDRESS_KEYS.iter().find(|(known, _)| is(known)) {
            return Ok(Some(Self::Address(tag, address(node)?)));
        }
        Ok(Some(match () {
            () if is("node_name") => Self::NodeName(node.read()?),
            () if is("node_id") => Self::NodeId(node.read()?),
            () if is("node_meta") => {
                let blocks: Vec<BTreeMap<Text, Text>> = node.read()?;
                Self::NodeMeta(blocks.into_iter().flatten().collect())
            }
            () if is("locality") => Self::Locality(node.read::<LocalityKeys>()?.into()),
            () if is("ports.sidecar_min_port") => Self::FirstSidecarPort(port()?),
            () if is("ports.sidecar_max_port") => Self::LastSidecarPort(port()?),
            () if is("enable_agent_tls_for_checks") => Self::TlsForChecks(node.read()?),
            () if is_tls("ca_file") => Self::CaFile(node.read()?),
            () if is_tls("ca_path") => Self::CaPath(node.read()?),
            () if is_tls("cert_file") => Self::CertFile(node.read()?),
            () if is_tls("key_file") => Self::KeyFile(node.read()?),
            () => return Ok(None),
        }))
    }

    /// The TLS files alone change nothing, and neither does an address that stands for any.
    pub fn has_effect(&self) -> bool {
        match self {
            Self::CaFile(_) | Self::CaPath(_) | Self::CertFile(_) | Self::KeyFile(_) => false,
            Self::Address(_, address) => !is_any(address),
            _ => true,
        }
    }
}

fn address(node: &Node) -> Result<Address, Problem> {
    let text: Text = node.read()?;
    let text = template::expand(&text).map_err(|unusable| node.problem(unusable))?;
    if text.split_whitespace().count() > 1 {
        return Err(node.problem("this gives several addresses: narrow it to one"));
    }
    match Address::from(Text::from(text.trim())) {
        address @ Address::Ip(_) => Ok(address),
        Address::Host(_) => node.read::<HostName>()?.0.ok_or_else(|| node.problem("write an IP address")),
    }
}

fn is_any(address: &Address) -> bool {
    address.ip().is_some_and(|ip| ip.is_unspecified())
}

/// The top-level `datacenter` of a file that defines no service.
pub fn datacenter(root: &Node, notes: &mut Vec<Problem>) -> Option<Text> {
    let label = root.get("datacenter")?.read::<Label>();
    label.map_err(|problem| notes.push(problem.under("datacenter").followed_by("it is not applied"))).ok()?.0
}

impl Agent {
    pub fn new<'a>(settings: impl Iterator<Item = &'a Setting>, host: &Host) -> Self {
        let mut node = catalog::Node::default();
        let (mut meta, mut addresses) = (BTreeMap::new(), BTreeMap::new());
        let mut sidecar_ports = (FIRST_SIDECAR_PORT, LAST_SIDECAR_PORT);
        let (mut tls, mut uses_tls) = (AgentTls::default(), false);
        for setting in settings.cloned() {
            match setting {
                Setting::NodeName(name) => node.name = name,
                Setting::NodeId(id) => node.id = id,
                Setting::NodeMeta(more) => meta.extend(more),
                Setting::Locality(locality) => node.locality = locality,
                Setting::Address(tag, address) => addresses.extend([(tag, address)]),
                Setting::FirstSidecarPort(port) => sidecar_ports.0 = port,
                Setting::LastSidecarPort(port) => sidecar_ports.1 = port,
                Setting::TlsForChecks(is_on) => uses_tls = is_on,
                Setting::CaFile(path) => tls.ca_file = Some(path),
                Setting::CaPath(path) => tls.ca_path = Some(path),
                Setting::CertFile(path) => tls.cert_file = Some(path),
                Setting::KeyFile(path) => tls.key_file = Some(path),
            }
        }
        addresses.retain(|_, address| !is_any(address));
        let bound = addresses.remove("bind");
        node.address = addresses.get("lan").cloned().or(bound);
        node.tagged_addresses = tagged_addresses(addresses, node.address.as_ref());
        node.meta = meta.into_iter().collect();

        let describes_node = node != catalog::Node::default();
        if node.name.is_empty() {
            node.name = host.node.clone();
        }
        node.address.get_or_insert(Address::Ip(host.ip));
        Self { node, describes_node, sidecar_ports, tls_for_checks: uses_tls.then(|| Arc::new(tls)) }
    }
}

/// Fills in the tags that an agent derives: the WAN address is the LAN's, and each is also that of its family.
fn tagged_addresses(mut given: BTreeMap<&'static str, Address>, own: Option<&Address>) -> Box<[TaggedAddress]> {
    for (tag, ipv4, ipv6) in [("lan", "lan_ipv4", "lan_ipv6"), ("wan", "wan_ipv4", "wan_ipv6")] {
        let Some(address) = given.get(tag).or(own).cloned() else { continue };
        if let Some(ip) = address.ip() {
            given.entry(if ip.is_ipv4() { ipv4 } else { ipv6 }).or_insert_with(|| address.clone());
        }
        given.insert(tag, address);
    }
    given.into_iter().map(|(tag, address)| TaggedAddress { tag: tag.into(), address, port: 0 }).collect()
}

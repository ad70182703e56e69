//! Reads one line. Scripts write these too, so whatever has an obvious default may be left out.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Condition, Kept, SharedNodes, VERSION};
use crate::catalog::{Address, Check, Instance, Node, NodeId, PartName, Registration, ServiceId, Status, Text, fold};
use crate::format::{self, or_default};
use crate::key::DEFAULT_NAMESPACE;

/// The ID and name of the check that an instance's `status` stands for.
const STATUS_CHECK: &str = "status";
/// For one line. Further ones are skipped without being counted.
const MAX_FLAWS: usize = 100;

/// A line as it is read. What names no part is the main part's.
#[derive(Debug, PartialEq)]
pub enum Message {
    Reset { version: u32, condition: Condition },
    Topology(format::Topology),
    Kept(Kept),
    Nodes { datacenter: Option<Text>, part: PartName, upsert: Vec<Arc<Node>>, remove: Vec<Text> },
    Upsert { id: ServiceId, accounts: Vec<(PartName, Arc<Registration>)> },
    Remove(ServiceId),
    Synced(Condition),
    Heartbeat(Condition),
}

#[derive(Debug, Default)]
pub struct Parsed {
    /// `None` for a blank line, and for one that cannot be used.
    pub message: Option<Message>,
    /// What was left out, and why: the line, or some of its instances.
    pub flaws: Vec<String>,
    /// The service that an unusable line was about. It still exists, whatever its instances are.
    pub spoiled: Option<ServiceId>,
    /// The flaw would leave a packed catalog with less than it seems to have.
    pub is_fatal: bool,
}

/// The keys of every type of line, and of each entry of `parts`. The larger ones are still unread.
#[derive(Deserialize)]
struct Keys<'a> {
    #[serde(rename = "type")]
    kind: Option<Text>,
    version: Option<u32>,
    service: Option<Text>,
    namespace: Option<Text>,
    datacenter: Option<Text>,
    #[serde(borrow)]
    instances: Option<&'a RawValue>,
    cluster: Option<&'a RawValue>,
    route: Option<&'a RawValue>,
    upsert: Option<&'a RawValue>,
    remove: Option<Vec<Text>>,
    parts: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "or_default")]
    part: format::PartName,
    #[serde(default, deserialize_with = "or_default")]
    meta: crate::catalog::Meta,
    #[serde(default, deserialize_with = "or_default")]
    remembered: bool,
}

#[derive(Deserialize)]
struct WrittenInstance<'a> {
    id: Option<Text>,
    service: Option<Text>,
    /// A name, or a whole node.
    #[serde(borrow)]
    node: Option<&'a RawValue>,
    address: Option<Text>,
    /// A number, with or without quotes.
    port: Option<Value>,
    status: Option<Status>,
    tags: Option<Box<[Text]>>,
    checks: Option<Vec<format::Check>>,
    #[serde(flatten)]
    rest: format::Instance,
}

pub fn parse(line: &[u8], nodes: &mut SharedNodes) -> Parsed {
    let mut reader = Reader { nodes, parsed: Parsed::default() };
    match reader.line(line) {
        Ok(message) => Parsed { message, spoiled: None, ..reader.parsed },
        Err(flaw) => {
            reader.parsed.flaws.push(flaw);
            reader.parsed
        }
    }
}

struct Reader<'a> {
    nodes: &'a mut SharedNodes,
    parsed: Parsed,
}

impl Reader<'_> {
    fn line(&mut self, bytes: &[u8]) -> Result<Option<Message>, String> {
        // A stray byte in a check's output must not cost the whole service.
        let text = crate::text::decode(bytes);
        let text = text.trim();
        if text.is_empty() {
            return Ok(None);
        }
        if !text.starts_with('{') {
            return Err(from_json::<IgnoredAny>(text).err().unwrap_or_else(|| "not a JSON object".into()));
        }
        let line: Keys = from_json(text)?;
        Ok(Some(match line.kind.as_deref().ok_or("it has no \"type\"")? {
            // Whatever else is wrong with it, it must start a new catalog and have its version checked.
            "reset" => Message::Reset {
                version: line.version.unwrap_or(VERSION),
                condition: from_json(text).unwrap_or_default(),
            },
            "topology" => Message::Topology(from_json(text)?),
            "kept" if self.nodes.listed.is_some() => {
                Message::Kept(from_json(text).inspect_err(|_| self.parsed.is_fatal = true)?)
            }
            "nodes" => Message::Nodes {
                datacenter: given(line.datacenter.as_ref()).map(fold),
                part: line.part.into(),
                upsert: self.each(line.upsert, "node", |reader, text| reader.node(text, None))?,
                remove: line.remove.unwrap_or_default(),
            },
            "upsert" => self.upsert(&line)?,
            "remove" => Message::Remove(line.id()?),
            "synced" => Message::Synced(from_json(text)?),
            "heartbeat" => Message::Heartbeat(from_json(text).unwrap_or_else(|flaw| Condition {
                error: Some(format!("its heartbeat cannot be read: {flaw}")),
                ..Condition::default()
            })),
            other => return Err(format!("unknown type {other:?}")),
        }))
    }

    fn upsert(&mut self, line: &Keys) -> Result<Message, String> {
        let id = line.id()?;
        self.parsed.spoiled = Some(id.clone());
        let service = line.service.clone().unwrap_or_default();
        let parts: Vec<Keys> = line.parts.and_then(|parts| from_json(parts.get()).ok()).unwrap_or_default();
        let is_labelled = !parts.is_empty() && parts.iter().all(|account| account.part != format::PartName::default());
        let accounts = if is_labelled { &parts[..] } else { std::slice::from_ref(line) };
        let read =
            |account: &Keys| Ok((account.part.clone().into(), Arc::new(self.registration(account, &service, &id)?)));
        Ok(Message::Upsert { accounts: accounts.iter().map(read).collect::<Result<_, String>>()?, id })
    }

    fn registration(&mut self, account: &Keys, service: &Text, id: &ServiceId) -> Result<Registration, String> {
        let name = fold(&service[..service.floor_char_boundary(255)]);
        if account.instances.is_none() {
            return Err(format!("service {name:?} has no \"instances\"; write [] if there are none"));
        }
        let what = format!("service {name:?}, instance");
        let instances = self.each(account.instances, &what, |reader, text| reader.instance(text, service, id))?;
        // With every instance malformed, the service would look empty. The last flaw speaks for the line.
        if let Some(flaw) = self.parsed.flaws.pop_if(|_| instances.is_empty()) {
            return Err(flaw);
        }
        let cluster = account.cluster.map(|raw| from_json(raw.get())).transpose()?;
        let route = account.route.map(|raw| from_json(raw.get())).transpose()?;
        Ok(Registration { instances, meta: account.meta.clone(), cluster, route, is_remembered: account.remembered })
    }

    /// Reads a list, leaving out the entries that are malformed.
    fn each<T>(
        &mut self,
        list: Option<&RawValue>,
        what: &str,
        read: impl Fn(&mut Self, &str) -> Result<T, String>,
    ) -> Result<Vec<T>, String> {
        let entries: Vec<&RawValue> = list.map_or(Ok(Vec::new()), |list| from_json(list.get()))?;
        let mut good = Vec::with_capacity(entries.len());
        for (position, entry) in entries.into_iter().enumerate() {
            match read(self, entry.get()) {
                Ok(value) => good.push(value),
                Err(_) if self.parsed.flaws.len() >= MAX_FLAWS => {}
                Err(flaw) => self.parsed.flaws.push(format!("{what} {position}: {flaw}")),
            }
        }
        Ok(good)
    }

    fn instance(&mut self, text: &str, service: &Text, id: &ServiceId) -> Result<Arc<Instance>, String> {
        let written: WrittenInstance = from_json(text)?;
        let address = written.address.as_deref().and_then(Address::parse);
        let port = written.port.as_ref().map_or(Ok(0), port)?;
        let node = match written.node.map(RawValue::get) {
            Some(node) if node.starts_with('{') => self.node(node, id.datacenter.as_deref())?,
            name => {
                let address = address.clone().ok_or("it has no \"address\"")?;
                let name = name.map_or_else(|| Ok(address.clone().into()), from_json)?;
                self.nodes.share(Arc::new(Node { name, address: Some(address), ..Node::default() }))
            }
        };
        let place = || address.as_ref().or(node.address.as_ref()).map(|at| format!("{at}:{port}").into());
        let status = written.status.map(|status| (&Check::new(STATUS_CHECK, STATUS_CHECK, status, "")).into());
        let whole = format::Instance {
            id: written.id.or_else(place).unwrap_or_default(),
            service: written.service.unwrap_or_else(|| service.clone()),
            tags: written.tags.unwrap_or_default(),
            checks: written.checks.into_iter().flatten().chain(status).collect(),
            address,
            port,
            ..written.rest
        };
        Ok(whole.into_model(node))
    }

    fn node(&mut self, text: &str, datacenter: Option<&str>) -> Result<Arc<Node>, String> {
        let written: format::Node = from_json(text)?;
        let list = self.nodes.listed.as_ref().filter(|_| written.as_listed);
        let mut node = Node::from(written);
        if let Some(list) = list {
            let Some(listed) = list.get(&NodeId::new(datacenter, &node.name)) else {
                self.parsed.is_fatal = true;
                return Err(format!("node {:?} is not listed", node.name));
            };
            node = Node { checks: node.checks, ..Node::clone(listed) };
        }
        Ok(self.nodes.share(Arc::new(node)))
    }
}

impl Keys<'_> {
    fn id(&self) -> Result<ServiceId, String> {
        let name = given(self.service.as_ref()).ok_or("it has no \"service\"")?;
        let namespace = given(self.namespace.as_ref()).unwrap_or(DEFAULT_NAMESPACE);
        Ok(ServiceId::new(given(self.datacenter.as_ref()), namespace, name))
    }
}

fn from_json<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, String> {
    serde_json::from_str(text).map_err(|error| error.to_string())
}

fn given(name: Option<&Text>) -> Option<&str> {
    name.map(Text::as_str).filter(|name| !name.is_empty())
}

fn port(value: &Value) -> Result<u16, String> {
    let number = value.as_u64().or_else(|| value.as_str()?.trim().parse().ok());
    number.and_then(|number| number.try_into().ok()).ok_or_else(|| format!("{value} is not a port from 0 to 65535"))
}

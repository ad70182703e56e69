//! The reads of Nomad's HTTP API, and what their failures mean.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use foldhash::HashSet;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::Settings;
use super::client::Client;
use super::datacenter::AgentDatacenter;
use super::declaration::Declaration;
use super::wire::{Agent, Allocation, CheckResult, Name, Namespace, Node, ServiceRegistration};
use crate::catalog::{Text, fold};
use crate::source::cursor::Cursor;
use crate::source::remote::{Origin, Remote, Reply, Request, segment};
use crate::source::{Context, Fault, FaultKind};

/// Short, because only a new request shows that the leader or the token has gone.
const SERVICES_WAIT: Duration = Duration::from_secs(5);
/// Nomad counts an abandoned query against the limit on connections until its wait ends.
const ALLOCATIONS_WAIT: Duration = Duration::from_secs(30);
const MAX_LIST_SIZE: u64 = 256 << 20;
const MAX_CHECKS_SIZE: u64 = 4 << 20;

pub struct Api {
    remote: Remote,
    first_address: Option<Origin>,
    region: Option<String>,
    context: Context,
}

#[derive(Clone, Copy)]
pub enum Read {
    /// From the leader.
    Consistent,
    /// From any server.
    Stale,
    /// From any server, as the cursor's next request.
    At(Cursor),
}

pub struct Indexed<T> {
    pub index: u64,
    pub value: T,
}

impl Api {
    pub fn new(settings: &Settings, context: Context) -> anyhow::Result<Self> {
        let (remote, first_address) = (
            settings.remote(context.resolver.clone())?.reporting_to(&context.sink),
            settings.origins().into_iter().next(),
        );
        Ok(Self { remote, first_address, region: settings.region.clone(), context })
    }

    pub async fn names(&self, read: Read) -> Result<Indexed<BTreeSet<Name>>, Fault> {
        let request = read.apply(self.get("/v1/services").query("namespace", "*"), SERVICES_WAIT);
        let Indexed { index, value } = self.table::<Namespace>(&request).await?;
        // A token without rights is shown an empty list, which only this gives away.
        if index == 0 {
            return Err(self.denied());
        }
        let names = value.into_iter().flat_map(|Namespace { namespace, services }| {
            services.into_iter().flatten().map(move |listed| (namespace.clone(), listed.service_name))
        });
        Ok(Indexed { index, value: names.collect() })
    }

    pub async fn registrations(
        &self,
        (namespace, name): &Name,
        read: Read,
    ) -> Result<Indexed<Vec<ServiceRegistration>>, Fault> {
        // A variable can give a service such a name, which no path of Nomad's API can spell.
        if matches!(name.as_str(), "" | "." | "..") || name.contains('/') {
            self.context.skipped(format_args!("the service {name:?}, whose name cannot be part of a URL"));
            return Ok(Indexed { index: u64::MAX, value: Vec::new() });
        }
        let request = self.get(format!("/v1/service/{}", segment(name))).query("namespace", namespace);
        self.table(&read.apply(request, SERVICES_WAIT)).await
    }

    pub async fn allocations(&self, read: Read) -> Result<Indexed<Vec<Allocation>>, Fault> {
        let request = self.get("/v1/allocations").query("namespace", "*").query("task_states", false);
        let Indexed { index, value } = self.table(&read.apply(request, ALLOCATIONS_WAIT)).await?;
        // The table has index 0 until the first allocation is made, and a query with that would not block.
        Ok(Indexed { index: index.max(1), value })
    }

    /// A workload identity sees services without any right, but its list of allocations is silently
    /// empty. Only asking for one namespace brings a refusal.
    pub async fn confirm_rights(&self, namespace: &str) -> Result<(), Fault> {
        let request = self.get("/v1/allocations").query("namespace", namespace).query("per_page", 1);
        let reply = self.remote.send(&request).await?;
        match reply.status() {
            403 => Err(Fault::of(FaultKind::Denied, format!("{}, {namespace:?} among them", self.denied()))),
            _ => self.accept(reply).await.map(drop),
        }
    }

    /// The IDs of the clients that cannot run checks. It needs a right that the token may lack.
    pub async fn old_clients(&self) -> Result<HashSet<Text>, Fault> {
        let nodes = self.table::<Node>(&self.get("/v1/nodes").query("stale", "")).await?;
        Ok(nodes.value.into_iter().filter(Node::predates_checks).map(|node| node.id).collect())
    }

    /// `None` if the agent will not tell this token.
    pub async fn datacenter(&self) -> Result<Option<AgentDatacenter>, Fault> {
        let reply = self.remote.send(&Request::get("/v1/agent/self")).await?;
        if matches!(reply.status(), 403 | 404) {
            return Ok(None);
        }
        let is_first_address = self.first_address.as_ref() == Some(reply.origin());
        let agent: Agent = self.accept(reply).await?.json().await?;
        let name = fold(&agent.config.datacenter);
        Ok((!name.is_empty()).then_some(AgentDatacenter { name, is_first_address }))
    }

    /// One unreadable result fails the poll, since it could be the failing one.
    pub async fn check_results(&self, allocation: &str) -> Result<Vec<CheckResult>, Fault> {
        let request = self.get(format!("/v1/client/allocation/{}/checks", segment(allocation)));
        let reply = self.remote.send(&request.query("stale", "").limit(MAX_CHECKS_SIZE)).await?.success().await?;
        let results: Option<BTreeMap<Text, CheckResult>> = reply.json().await?;
        Ok(results.into_iter().flat_map(BTreeMap::into_values).collect())
    }

    /// The servers know this even while the allocation's client does not answer.
    pub async fn declaration(&self, allocation: &str) -> Result<Declaration, Fault> {
        let request = self.get(format!("/v1/allocation/{}", segment(allocation))).query("stale", "");
        self.remote.send(&request).await?.success().await?.json().await
    }

    pub async fn client(&self, id: &str) -> Result<Client, Fault> {
        let reply = self.remote.send(&self.get(format!("/v1/node/{}", segment(id))).query("stale", "")).await?;
        if matches!(reply.status(), 403 | 404) {
            return Ok(Client::default());
        }
        reply.success().await?.json().await
    }

    fn get(&self, path: impl Into<String>) -> Request {
        self.region.iter().fold(Request::get(path), |request, region| request.query("region", region))
    }

    async fn table<T: DeserializeOwned + Send + 'static>(&self, request: &Request) -> Result<Indexed<Vec<T>>, Fault> {
        let reply = self.accept(self.remote.send(&request.clone().limit(MAX_LIST_SIZE)).await?).await?;
        let Some(index) = reply.number("x-nomad-index") else {
            return Err(Fault::of(
                FaultKind::Malformed,
                "the reply has no X-Nomad-Index; check that the address is Nomad's",
            ));
        };
        if reply.header("x-nomad-knownleader") == Some("false") {
            return Err(self.leaderless());
        }
        let rows: Option<Vec<Row<T>>> = reply.parse(serde_json::from_reader).await?;
        let rows = rows.into_iter().flatten().map(|row| row.0);
        Ok(Indexed {
            index,
            value: rows.filter_map(|row| row.map_err(|error| self.context.skipped(error)).ok()).collect(),
        })
    }

    async fn accept(&self, reply: Reply) -> Result<Reply, Fault> {
        if reply.status() == 403 {
            return Err(self.denied());
        }
        reply.success().await.map_err(|fault| match fault.kind() {
            FaultKind::NoLeader => self.leaderless(),
            FaultKind::NoPath => {
                Fault::of(FaultKind::NoPath, "Nomad has no path to the region; check `region` and NOMAD_REGION")
            }
            FaultKind::NoServers => {
                self.remote.try_another(&fault);
                fault
            }
            _ => fault,
        })
    }

    fn denied(&self) -> Fault {
        let cause = match self.remote.token() {
            Some(_) => "Nomad denied the token; check that it exists and has",
            None => "Nomad denied access without a token; set token_file or NOMAD_TOKEN to one that has",
        };
        Fault::of(FaultKind::Denied, format!("{cause} the capability read-job in the namespaces to serve"))
    }

    fn leaderless(&self) -> Fault {
        let fault = Fault::of(
            FaultKind::NoLeader,
            "Nomad has no leader; check that a majority of its servers can reach each other",
        );
        self.remote.try_another(&fault);
        fault
    }
}

impl Read {
    fn apply(self, request: Request, wait: Duration) -> Request {
        match self {
            Self::Consistent => request,
            Self::Stale => request.query("stale", ""),
            Self::At(cursor) => request.query("stale", "").blocking(cursor.index(), wait),
        }
    }
}

/// An element that may be malformed without failing its list.
#[derive(serde::Deserialize)]
#[serde(from = "Box<RawValue>", bound = "T: DeserializeOwned")]
struct Row<T>(serde_json::Result<T>);

impl<T: DeserializeOwned> From<Box<RawValue>> for Row<T> {
    fn from(raw: Box<RawValue>) -> Self {
        Self(serde_json::from_str(raw.get()))
    }
}

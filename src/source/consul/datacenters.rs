//! The datacenters that Consul knows, and how each is covered: the source's topology.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::Deserialize;
use tokio::time::{Instant, sleep};

use super::api::{Api, success};
use super::inherited::remote_topology;
use crate::catalog::{Coverage, Sink, Supplies, Text, Topology, Update, fold};
use crate::source::remote::Request;
use crate::source::{Attempt, Fault};

/// The list has no index, so it cannot be watched.
const POLL_INTERVAL: Duration = Duration::from_secs(5);
/// A server that has just restarted lists only its own datacenter. The others have not ceased to exist.
const REMEMBERED_FOR: Duration = Duration::from_hours(1);

pub struct Datacenters {
    state: Mutex<State>,
    /// Keeps one task's topology from overtaking a later one on the way to the catalog.
    sending: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    local: Option<Text>,
    supplies: Supplies,
    /// As the settings give it.
    configured: Tenancy,
    /// What Consul assumes where a request names none.
    of_token: Tenancy,
    /// By lower-cased name: Consul's spelling, and when it was last listed.
    listed: BTreeMap<Text, (Text, Instant)>,
    /// Those that the settings ask to mirror. Each is on demand until its own part has data.
    mirrored: BTreeSet<Text>,
}

/// An Enterprise namespace and partition.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Tenancy {
    pub namespace: Option<Text>,
    pub partition: Option<Text>,
}

/// Keeps the list current. Its faults are the mirror's to report.
pub struct Poll<'a>(pub &'a Api);

impl Datacenters {
    pub fn new(mirrored: BTreeSet<Text>, held: &Topology, configured: Tenancy) -> Self {
        let listed = held.datacenters.keys().map(|name| (name.clone(), (name.clone(), Instant::now()))).collect();
        let state = State { listed, mirrored, configured, ..State::default() };
        Self { state: Mutex::new(state), sending: tokio::sync::Mutex::default() }
    }

    /// `?dc=` is case-sensitive.
    pub fn spelling(&self, name: &str) -> Text {
        self.state().listed.get(name).map_or_else(|| name.into(), |(spelling, _)| spelling.clone())
    }

    pub fn is_known(&self, name: &str) -> bool {
        self.state().listed.contains_key(name)
    }

    /// Where the source's own names are, leaving out `default`.
    pub fn own(&self) -> Tenancy {
        self.state().own()
    }

    /// What requests must name. A community server refuses these parameters even with the only value that it has.
    pub fn to_send(&self) -> Tenancy {
        let state = self.state();
        if state.supplies == Supplies::Namespaces { state.configured.clone() } else { state.own() }
    }

    pub fn local(&self) -> Option<Text> {
        self.state().local.clone()
    }

    pub fn set_local(&self, name: &Text) {
        self.state().local = Some(name.clone());
    }

    /// What the part that mirrors this other datacenter speaks for.
    pub fn topology_of(&self, name: &Text) -> Topology {
        remote_topology(&self.state().topology(), name)
    }

    /// Sends updates of the main part, with the current topology as the last.
    pub async fn send_with_topology(&self, sink: &Sink, mut updates: Vec<Update>) {
        let _sending = self.sending.lock().await;
        updates.push(Update::Topology(self.state().topology()));
        sink.send(updates).await;
    }

    fn note(&self, names: &[Text]) {
        let mut state = self.state();
        state.listed.extend(names.iter().map(|name| (fold(name), (name.clone(), Instant::now()))));
        state.listed.retain(|_, (_, seen)| seen.elapsed() < REMEMBERED_FOR);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn own(&self) -> Tenancy {
        let choose = |configured: &Option<Text>, of_token: &Option<Text>| {
            configured
                .as_ref()
                .or(of_token.as_ref())
                .map(|name| fold(name))
                .filter(|name| !matches!(name.as_str(), "" | "default"))
        };
        Tenancy {
            namespace: choose(&self.configured.namespace, &self.of_token.namespace),
            partition: choose(&self.configured.partition, &self.of_token.partition),
        }
    }

    fn topology(&self) -> Topology {
        let listed = self.listed.keys().chain(&self.mirrored).map(|name| (name.clone(), Coverage::OnDemand));
        let local = self.local.clone().map(|name| (name, Coverage::Mirrored));
        let Tenancy { namespace, partition } = self.own();
        Topology {
            namespace,
            partition,
            datacenter: self.local.clone(),
            datacenters: listed.chain(local).collect(),
            supplies: self.supplies,
            ..Topology::default()
        }
    }
}

impl Api {
    /// Learns which edition of Consul this is, and gives the datacenters, the nearest first.
    pub async fn identify(&self) -> Result<Vec<Text>, Fault> {
        let names = self.list_datacenters().await?;
        let reply = self.remote.send(&Request::get("/v1/namespaces").query("stale", "")).await?;
        let supplies = match reply.status() {
            200 => Supplies::Namespaces,
            429 | 500 | 502..=504 => return Err(reply.fault().await),
            _ => Supplies::Names,
        };
        let of_token =
            if supplies == Supplies::Namespaces { self.tenancy_of_token().await? } else { Tenancy::default() };
        let mut state = self.datacenters.state();
        (state.supplies, state.of_token) = (supplies, of_token);
        Ok(names)
    }

    async fn tenancy_of_token(&self) -> Result<Tenancy, Fault> {
        let reply = self.remote.send(&Request::get("/v1/acl/token/self").query("stale", "")).await?;
        match reply.status() {
            200 => reply.json().await,
            429 | 500.. => Err(reply.fault().await),
            // There are no ACLs, or there is no token.
            _ => Ok(Tenancy::default()),
        }
    }

    async fn list_datacenters(&self) -> Result<Vec<Text>, Fault> {
        let reply = self.remote.send(&Request::get("/v1/catalog/datacenters")).await?;
        let names: Vec<Text> = success(reply).await?.json().await?;
        self.datacenters.note(&names);
        Ok(names)
    }
}

impl Attempt for Poll<'_> {
    async fn attempt(&mut self) -> Result<ControlFlow<()>, Fault> {
        sleep(POLL_INTERVAL).await;
        self.0.list_datacenters().await?;
        self.0.datacenters.send_with_topology(&self.0.context.sink, Vec::new()).await;
        Ok(ControlFlow::Continue(()))
    }

    async fn failed(&mut self, fault: Fault) {
        tracing::debug!("cannot list the datacenters: {fault}");
    }
}

//! Reads the names that are not mirrored: other datacenters, prepared queries, mesh names, peers,
//! namespaces and partitions.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use moka::sync::Cache;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::{OnceCell, OwnedSemaphorePermit};
use tokio::time::Instant;

use super::api::{self, Api, Mode, Scope, WAIT};
use super::bulk::BulkReads;
use super::driver::DatacenterReader;
use super::listed::Listings;
use super::permits::{ReadPermit, ReadPermits};
use super::wire::{self, ServiceEntry, WireNode, or_default};
use crate::catalog::{Demand, Supply, Text, Wanted, fold};
use crate::source::on_demand::{Reader, Reading};
use crate::source::remote::segment;
use crate::source::{Context, Fault, FaultKind};

/// For a watch that may miss a change, which the plain read after it then shows.
const SHORT_WAIT: Duration = Duration::from_secs(5);
/// A query's definition changes far less often than its result.
const ORDER_KEPT: Duration = Duration::from_secs(30);
const ORDERS: u64 = 4096;

pub struct Names {
    api: Arc<Api>,
    permits: ReadPermits,
    listings: Listings,
    bulk: BulkReads,
    has_probed: OnceCell<bool>,
    /// Whether a prepared query sorts by nearness.
    orders: Cache<Demand, bool>,
}

struct Raw {
    body: Bytes,
    index: u64,
    has_leader: bool,
    translates: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Executed<'a> {
    service: Text,
    /// Empty after a failover to a peer.
    #[serde(default)]
    datacenter: Text,
    #[serde(default)]
    peer_name: Text,
    #[serde(default, borrow, deserialize_with = "or_default")]
    nodes: Vec<&'a RawValue>,
    #[serde(default, rename = "DNS")]
    dns: QueryDns,
}

#[derive(Default, Deserialize)]
struct QueryDns {
    #[serde(default, rename = "TTL")]
    ttl: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Explained {
    query: Definition,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Definition {
    service: Selector,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Selector {
    #[serde(default)]
    near: Text,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct NodeServices<'a> {
    #[serde(borrow)]
    node: Option<WireNode<'a>>,
}

impl Names {
    pub fn new(api: Arc<Api>) -> Self {
        Self {
            permits: ReadPermits::new(),
            listings: Listings::new(Arc::clone(&api)),
            bulk: BulkReads::new(Arc::clone(&api)),
            has_probed: OnceCell::new(),
            api,
            orders: Cache::builder().max_capacity(ORDERS).time_to_live(ORDER_KEPT).build(),
        }
    }

    async fn permit(&self, demand: &Demand) -> Result<ReadPermit, Fault> {
        self.permits.acquire(demand.datacenter.as_ref().filter(|name| self.api.datacenters.is_known(name))).await
    }

    /// A stream that has stalled says nothing. Nor does a watch on a mesh name when the last proxy of
    /// one name goes, since its index then falls.
    async fn wait(&self, demand: &Demand) -> Duration {
        self.has_probed.get_or_try_init(|| self.api.probe_streaming(Scope::default())).await.ok();
        let may_miss = self.api.is_streaming.load(Ordering::Relaxed) || demand.wanted == Wanted::Connect;
        if may_miss { SHORT_WAIT } else { WAIT }
    }

    /// `None` if Consul has no such query, or no such endpoint.
    async fn fetch(&self, demand: &Demand, path: &str, mode: Mode) -> Result<Option<Raw>, Fault> {
        let _permit = if matches!(mode, Mode::Watch { .. }) { None } else { Some(self.permit(demand).await?) };
        let scope = Scope {
            datacenter: demand.datacenter.as_deref(),
            namespace: demand.namespace.as_deref(),
            partition: demand.partition.as_deref(),
        };
        let mut request = self.api.request(path, scope, mode);
        if let Some(peer) = &demand.peer {
            request = request.query("peer", peer);
        }
        let reply = self.api.remote.send(&request).await?;
        self.api.is_streaming.fetch_or(api::is_streamed(&reply), Ordering::Relaxed);
        // Versions before 1.8 have no ingress gateways. Elsewhere a 404 would be a proxy's.
        if reply.status() == 404
            && (matches!(demand.wanted, Wanted::Query | Wanted::Ingress) || is_node_of_peer(demand))
        {
            reply.bytes().await.ok();
            return Ok(None);
        }
        let reply = match api::success(reply).await {
            // Only a server says so with a 404. A client agent relays the error as a 500.
            Err(fault) if demand.wanted == Wanted::Query && fault.kind() == FaultKind::NotFound => {
                return Ok(None);
            }
            other => other?,
        };
        let (index, has_leader, translates) = (api::index(&reply), api::has_leader(&reply), api::translates(&reply));
        Ok(Some(Raw { body: reply.bytes().await?, index, has_leader, translates }))
    }

    async fn read_as(&self, demand: &Demand, mode: Mode) -> Result<Reading, Fault> {
        let name = segment(&demand.name).to_string();
        let path = match demand.wanted {
            Wanted::Service => format!("/v1/health/service/{name}"),
            Wanted::Connect => format!("/v1/health/connect/{name}"),
            Wanted::Ingress => format!("/v1/health/ingress/{name}"),
            // The catalog's endpoint ignores `?peer=`.
            Wanted::Node if is_node_of_peer(demand) => format!("/v1/internal/ui/node/{name}"),
            Wanted::Node => format!("/v1/catalog/node/{name}"),
            Wanted::Query => format!("/v1/query/{name}/execute"),
            Wanted::Listing | Wanted::NodeChecks => return Err(Fault::new("a listing has no name to read")),
        };
        let Some(raw) = self.fetch(demand, &path, mode).await? else { return Ok(absent()) };
        let (asked, translator) = (demand.clone(), self.api.datacenters.local().filter(|_| raw.translates));
        let mut supply =
            self.api.decode(raw.body, move |body, context| parse(&asked, translator.as_deref(), body, context)).await?;
        if !raw.has_leader && !supply.is_found() {
            return Err(api::no_leader());
        }
        if let Supply::Query { instances, ordered, .. } = &mut supply {
            *ordered = instances.len() > 1 && self.is_ordered(demand).await;
            if !*ordered {
                // Consul shuffles them, which must not pass for a change.
                instances.sort_by(|a, b| (&a.node.name, &a.id).cmp(&(&b.node.name, &b.id)));
            }
        }
        // A prepared query never blocks.
        let index = if demand.wanted == Wanted::Query { 0 } else { raw.index };
        Ok(Reading { supply, index, stale: !raw.has_leader })
    }

    async fn require_rights(&self, demand: &Demand) -> Result<(), Fault> {
        let _permit = self.permit(demand).await?;
        DatacenterReader::new(Arc::clone(&self.api), demand.datacenter.clone()).require_rights().await
    }

    /// A token may run a query that it may not read. Keeping Consul's order is right in either case.
    async fn is_ordered(&self, demand: &Demand) -> bool {
        if let Some(known) = self.orders.get(demand) {
            return known;
        }
        let raw = self.fetch(demand, &format!("/v1/query/{}/explain", segment(&demand.name)), Mode::Stale).await;
        let explained = raw.ok().flatten().and_then(|raw| serde_json::from_slice::<Explained>(&raw.body).ok());
        let is_ordered = explained.is_none_or(|explained| !explained.query.service.near.is_empty());
        self.orders.insert(demand.clone(), is_ordered);
        is_ordered
    }
}

impl Reader for Names {
    async fn read(&self, demand: &Demand, index: u64, held: Option<&Supply>) -> Result<Reading, Fault> {
        if matches!(demand.wanted, Wanted::Listing | Wanted::NodeChecks) {
            let _permit = self.permit(demand).await?;
            return Ok(Reading { supply: self.bulk.read(demand, held).await?, index: 0, stale: false });
        }
        let is_peer_query = demand.wanted == Wanted::Query && demand.peer.is_some();
        if !api::is_addressable(&demand.name) || is_peer_query {
            return Ok(absent());
        }
        let mode = if index == 0 { Mode::Stale } else { Mode::Watch { index, wait: self.wait(demand).await } };
        let asked = Instant::now();
        let reading = match self.read_as(demand, mode).await {
            Err(fault) if self.api.interruption(&fault, mode, asked).is_some() => {
                // With no index, the name is polled once before it is watched again.
                Reading { index: 0, ..self.read_as(demand, Mode::Stale).await? }
            }
            reading => reading?,
        };
        if reading.supply.is_found() || !held.is_some_and(Supply::is_found) {
            return Ok(reading);
        }
        // A server that is still catching up after a restart knows nothing yet.
        self.require_rights(demand).await?;
        let confirmed = self.read_as(demand, Mode::Consistent).await?;
        self.require_rights(demand).await?;
        Ok(confirmed)
    }

    fn watch_permit(&self) -> Option<OwnedSemaphorePermit> {
        if self.api.budget.was_refused_lately() { None } else { self.api.budget.on_demand.take() }
    }

    async fn is_listed(&self, demand: &Demand) -> Option<bool> {
        self.listings.has(demand).await
    }
}

fn is_node_of_peer(demand: &Demand) -> bool {
    demand.wanted == Wanted::Node && demand.peer.is_some()
}

fn parse_node<'a>(demand: &Demand, body: &'a [u8]) -> serde_json::Result<Option<WireNode<'a>>> {
    if !is_node_of_peer(demand) {
        return Ok(serde_json::from_slice::<Option<NodeServices>>(body)?.and_then(|found| found.node));
    }
    if body.is_empty() { Ok(None) } else { serde_json::from_slice(body) }
}

fn absent() -> Reading {
    Reading { supply: Supply::Absent, index: 0, stale: false }
}

/// `translator` is the agent's datacenter, if it translates the addresses of the others.
fn parse(demand: &Demand, translator: Option<&str>, body: &[u8], context: &Context) -> serde_json::Result<Supply> {
    let translates = |datacenter: &str| translator.is_some_and(|own| !own.eq_ignore_ascii_case(datacenter));
    let is_translated = demand.datacenter.as_deref().is_some_and(translates);
    // A server ignores a parameter that it does not know, and answers with its own instances.
    let is =
        |wanted: &Option<Text>, given: &str| wanted.as_ref().is_none_or(|wanted| wanted.eq_ignore_ascii_case(given));
    Ok(match demand.wanted {
        Wanted::Node => parse_node(demand, body)?
            .filter(|node| is(&demand.peer, &node.peer_name) && is(&demand.partition, &node.partition))
            .map_or(Supply::Absent, |mut node| {
                if is_translated {
                    node.untranslate();
                }
                Supply::Node(Arc::new(node.to_node(&[])))
            }),
        Wanted::Query => {
            let Executed { service, datacenter, peer_name, nodes, dns } = serde_json::from_slice(body)?;
            let datacenter = if peer_name.is_empty() { datacenter } else { Text::default() };
            Supply::Query {
                service: fold(&service),
                datacenter: fold(&datacenter),
                instances: wire::instances(
                    nodes.into_iter().filter_map(|raw| wire::entry(raw, context)),
                    peer_name.is_empty() && translates(&datacenter),
                ),
                ttl: humantime::parse_duration(&dns.ttl).ok(),
                ordered: false,
            }
        }
        _ => {
            let entries = wire::list(body, context)?.filter(|ServiceEntry { service, .. }| {
                // An ingress gateway may be in another namespace than the service behind it.
                let is_in_namespace = demand.wanted == Wanted::Ingress || is(&demand.namespace, &service.namespace);
                is_in_namespace && is(&demand.peer, &service.peer_name) && is(&demand.partition, &service.partition)
            });
            let instances = wire::instances(entries, is_translated);
            if instances.is_empty() { Supply::Absent } else { Supply::Instances(instances) }
        }
    })
}

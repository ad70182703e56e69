//! Lookup with the waiting added: fetches the on-demand names that a key needs, so that a
//! face can then run the pure lookup on the result.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use arc_swap::{ArcSwap, Guard};
use foldhash::HashSet;
use futures_util::future::{join_all, select_all};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::catalog::{Compiled, Coverage, Delivery, Demand, Lease, SourceId, Supplier, Supplies, Supply, Text};
use crate::fault::Fault;
use crate::key::Key;
use crate::lag::Lags;
use crate::lookup::{Catalog, Certainty, Fetch, Fetched, Judged, Leased, Rules, Snapshot, View};
use crate::usage::Usage;

/// In instances, for all on-demand names together.
const JUDGED_CAPACITY: u64 = 200_000;
const JUDGED_IDLE: Duration = Duration::from_mins(10);
const LEASE_SWEEP: Duration = Duration::from_secs(1);

pub struct Directory {
    pub catalog: Catalog,
    pub usage: Arc<Usage>,
    /// By source name.
    suppliers: ArcSwap<Vec<(Text, Arc<dyn Supplier>)>>,
    lags: ArcSwap<Lags>,
    judged: moka::sync::Cache<Demand, JudgedSupply>,
    leased: ArcSwap<Leased>,
    /// When expired leases were last dropped. It is held while `leased` is replaced.
    swept_at: Mutex<Instant>,
}

/// A [`View`] that can be held across a wait: a snapshot, with all that one key needs beyond it.
#[derive(Clone)]
pub struct OwnedView {
    pub snapshot: Arc<Snapshot>,
    pub fetched: Fetched,
}

/// Wakes when a key's outcome may have changed.
pub struct WakeUps {
    mirrored: watch::Receiver<()>,
    on_demand: Vec<watch::Receiver<()>>,
}

/// A supply's judgement, with all that it depends on.
#[derive(Clone)]
struct JudgedSupply {
    supply: Arc<Supply>,
    source: SourceId,
    rules: Arc<Rules>,
    local: Option<Text>,
    /// The version of the mirrored service whose drains and probe results it shares.
    mirrored: Option<u64>,
    service: Arc<Judged>,
}

impl Directory {
    pub fn new(catalog: Catalog) -> Self {
        let judged = moka::sync::Cache::builder()
            .max_capacity(JUDGED_CAPACITY)
            .weigher(|_, kept: &JudgedSupply| u32::try_from(kept.service.endpoints.len() + 1).unwrap_or(u32::MAX))
            .time_to_idle(JUDGED_IDLE)
            .build();
        Self {
            catalog,
            usage: Arc::default(),
            suppliers: ArcSwap::default(),
            lags: ArcSwap::default(),
            judged,
            leased: ArcSwap::default(),
            swept_at: Mutex::new(Instant::now()),
        }
    }

    pub fn set_suppliers(&self, suppliers: Vec<(Text, Arc<dyn Supplier>)>) {
        self.suppliers.store(Arc::new(suppliers));
    }

    pub fn set_lags(&self, lags: Lags) {
        self.lags.store(Arc::new(lags));
    }

    pub fn lags(&self) -> Arc<Lags> {
        self.lags.load_full()
    }

    /// Lock-free. Hold the guard for one batch of work, never across a wait.
    pub fn leased(&self) -> Guard<Arc<Leased>> {
        self.leased.load()
    }

    /// Adds an entry for each demand, if only to say that it failed.
    pub async fn fetch(&self, view: &mut OwnedView, demands: Vec<Demand>) {
        let fetches = join_all(demands.iter().map(|demand| self.fetch_one(&view.snapshot, demand))).await;
        view.fetched.extend(demands.into_iter().zip(fetches));
    }

    /// Fetches all that a lookup of `key` needs. Every round fetches at least one more name, so this ends.
    #[cfg(feature = "xds")]
    pub async fn fetch_for(&self, view: &mut OwnedView, key: &Key<'_>, asker: crate::lookup::Asker<'_>) {
        loop {
            let Err(crate::lookup::Gap::NeedsFetch(demands)) = view.view().lookup(key, asker) else { return };
            // Boxed, since most names need no fetch and a task waits for each.
            Box::pin(self.fetch(view, demands)).await;
        }
    }

    /// Call it before looking, so that no change falls in between. `None` stands for every key.
    pub fn wake_ups(&self, key: Option<&Key<'_>>) -> WakeUps {
        // An alias depends on other services than the one that it names.
        let is_own_service = |key: &&Key<'_>| self.catalog.load().rules.aliases.find(key).is_none();
        WakeUps {
            mirrored: self.catalog.wake_ups(key.filter(is_own_service).and_then(Key::service_name)),
            on_demand: self.suppliers.load().iter().map(|(_, supplier)| supplier.changes()).collect(),
        }
    }

    /// Asks every source that can answer for the name's datacenter, and joins what they say.
    pub async fn deliver(&self, snapshot: &Snapshot, demand: &Demand) -> Result<(SourceId, Delivery), Fault> {
        let datacenter = snapshot.datacenter(demand.datacenter.as_deref());
        let needs = if demand.namespace.is_some() || demand.partition.is_some() {
            Supplies::Namespaces
        } else {
            Supplies::Names
        };
        let able =
            datacenter.iter().flat_map(|datacenter| &datacenter.suppliers).filter(|(_, supplies)| *supplies >= needs);
        let mut sources: Vec<SourceId> = Vec::new();
        for (source, _) in able {
            sources.extend((!sources.contains(source)).then_some(*source));
        }
        let replies = join_all(sources.iter().map(|source| self.ask(snapshot, *source, demand))).await;
        // Sources that only list a datacenter are several ways to one registry.
        let is_one_registry = datacenter.is_some_and(|datacenter| datacenter.coverage == Coverage::OnDemand);
        join(sources.into_iter().zip(replies).collect(), is_one_registry)
    }

    async fn ask(&self, snapshot: &Snapshot, source: SourceId, demand: &Demand) -> Result<Delivery, Fault> {
        let starting = || Fault::new("the source that fetches this name is starting; ask again");
        let source = snapshot.source(source).ok_or_else(starting)?;
        let suppliers = self.suppliers.load_full();
        let (_, supplier) = suppliers.iter().find(|(name, _)| name == source.name()).ok_or_else(starting)?;

        // A source's own datacenter goes without a name, even where the settings give it another.
        let is_foreign = |name: &Text| {
            source.main().contents.topology.datacenter.as_ref() != Some(name)
                && source.parts().iter().any(|part| part.contents.topology.coverage(name).is_some())
        };
        let datacenter = demand.datacenter.clone().or_else(|| snapshot.local.name.clone()).filter(is_foreign);
        supplier.get(&Demand { datacenter, ..demand.clone() }).await
    }

    async fn fetch_one(&self, snapshot: &Snapshot, demand: &Demand) -> Fetch {
        let (source, mut delivery) = match self.deliver(snapshot, demand).await {
            Ok(delivered) => delivered,
            Err(fault) => return Fetch::Failed(fault.to_string().into()),
        };
        let (lease, fetch) = (delivery.lease.take(), self.fetch_from(snapshot, demand, source, delivery));
        if let Some(lease) = lease.filter(|_| !matches!(fetch, Fetch::Listing { .. })) {
            self.hold(demand, &fetch, lease, snapshot);
        }
        fetch
    }

    fn hold(&self, demand: &Demand, fetch: &Fetch, lease: Lease, snapshot: &Snapshot) {
        let now = Instant::now();
        if !lease.holds_at(now) || self.leased.load().get(demand, snapshot, now).is_some() {
            return;
        }
        let mut swept_at = self.swept_at.lock().unwrap_or_else(PoisonError::into_inner);
        let mut leased = Leased::clone(&self.leased.load());
        if now.saturating_duration_since(*swept_at) >= LEASE_SWEEP {
            leased.drop_expired(now);
            *swept_at = now;
        }
        leased.insert(demand, fetch, lease, snapshot);
        self.leased.store(Arc::new(leased));
    }

    fn fetch_from(&self, snapshot: &Snapshot, demand: &Demand, source: SourceId, delivery: Delivery) -> Fetch {
        let Delivery { supply, stale, .. } = delivery;
        let certainty = if stale { Certainty::STALE_FETCH } else { Certainty::Sure };
        if let Supply::Node(node) = &*supply {
            return Fetch::Node { node: Arc::clone(node), certainty };
        }
        if let Supply::Listing(listing) = &*supply {
            return Fetch::Listing { listing: Arc::clone(listing), certainty };
        }
        let service = self.judge(snapshot, demand, source, supply);
        service.map_or(Fetch::Absent, |service| Fetch::Instances { service, certainty })
    }

    fn judge(
        &self,
        snapshot: &Snapshot,
        demand: &Demand,
        source: SourceId,
        supply: Arc<Supply>,
    ) -> Option<Arc<Judged>> {
        let previous = self.judged.get(demand);
        let mirrored_beside =
            |fetched: &Judged| snapshot.service(&fetched.service.id).map(|mirrored| mirrored.serial());
        if let Some(kept) = &previous
            && (&kept.supply, kept.source, &kept.local) == (&supply, source, &snapshot.local.name)
            && Arc::ptr_eq(&kept.rules, &snapshot.rules)
            && kept.mirrored == mirrored_beside(&kept.service)
            && kept.service.expires().is_none_or(|at| at > Instant::now())
        {
            return Some(Arc::clone(&kept.service));
        }
        let previous = previous.as_ref().map(|kept| &*kept.service);
        let service = Arc::new(Judged::fetched(snapshot, demand, (source, &supply), previous)?);
        let (rules, local) = (Arc::clone(&snapshot.rules), snapshot.local.name.clone());
        let mirrored = mirrored_beside(&service);
        self.judged.insert(
            demand.clone(),
            JudgedSupply { supply, source, rules, local, mirrored, service: Arc::clone(&service) },
        );
        Some(service)
    }
}

/// Makes one reply of several sources', with the first that contributes. A name is absent only if
/// all of them say so.
fn join(
    replies: Vec<(SourceId, Result<Delivery, Fault>)>,
    is_one_registry: bool,
) -> Result<(SourceId, Delivery), Fault> {
    let (mut found, mut nothing, mut fault) = (Vec::new(), Vec::new(), None);
    // One source's lease says nothing of what the others would give.
    let is_alone = replies.len() == 1;
    for (source, reply) in replies {
        match reply.map(|delivery| Delivery { lease: delivery.lease.filter(|_| is_alone), ..delivery }) {
            Ok(delivery) if delivery.supply.is_found() => found.push((source, delivery)),
            Ok(delivery) => nothing.push((source, delivery)),
            Err(error) => fault = fault.or(Some(error)),
        }
    }
    found.sort_by_key(|(_, delivery)| delivery.stale);
    let Some((source, first)) = found.first().cloned() else {
        // An empty service says more than an absent one.
        let emptiest = nothing.into_iter().min_by_key(|(_, delivery)| *delivery.supply == Supply::Absent);
        let no_source = || Fault::new("no source here can fetch this name on demand");
        return fault.map_or_else(|| emptiest.ok_or_else(no_source), Err);
    };
    if is_one_registry {
        return Ok((source, first));
    }
    if found.len() == 1 || !matches!(*first.supply, Supply::Instances(_)) {
        return Ok((source, Delivery { stale: first.stale || fault.is_some(), ..first }));
    }

    let mut instances = Vec::new();
    for (_, delivery) in &found {
        let place = |instance: &Arc<crate::catalog::Instance>| instance.place();
        let taken: HashSet<_> = instances.iter().map(place).collect();
        instances.extend(delivery.supply.instances().iter().filter(|one| !taken.contains(&place(one))).cloned());
    }
    let stale = fault.is_some() || found.iter().any(|(_, delivery)| delivery.stale);
    Ok((source, Delivery { supply: Arc::new(Supply::Instances(instances)), stale, lease: None }))
}

impl OwnedView {
    pub fn view(&self) -> View<'_> {
        View { fetched: &self.fetched, ..View::new(&self.snapshot) }
    }
}

impl From<Arc<Snapshot>> for OwnedView {
    fn from(snapshot: Arc<Snapshot>) -> Self {
        Self { snapshot, fetched: Fetched::default() }
    }
}

impl WakeUps {
    /// A name stays watched only while it is asked for, so a waiting reader asks this often.
    const KEEP_IN_USE: Duration = Duration::from_secs(10);

    /// Waits until it is worth looking again. `has_fetches` is whether the last look fetched a name.
    pub async fn next(&mut self, has_fetches: bool) {
        let on_demand = self.on_demand.iter_mut().filter(|_| has_fetches);
        let any = select_all(on_demand.chain([&mut self.mirrored]).map(|receiver| Box::pin(changed(receiver))));
        if has_fetches {
            tokio::time::timeout(Self::KEEP_IN_USE, any).await.ok();
        } else {
            any.await;
        }
    }
}

async fn changed(receiver: &mut watch::Receiver<()>) {
    if receiver.changed().await.is_err() {
        std::future::pending().await
    }
}

//! The instances that answer one name. A service keeps the selections of its plain name and its
//! single tags. There are too many others to keep, so the recent ones share a cache.

use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Deref;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use foldhash::HashSet;
use foldhash::fast::RandomState;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use smallvec::SmallVec;

use super::verdict::judge;
use super::{Endpoint, Health, Judged, Order, Rendered, Verdict};
use crate::catalog::{ServiceKind, Text};

/// In instances. Each costs about 100 bytes once DNS has rendered it.
const CACHE_CAPACITY: u64 = 250_000;
/// What an entry costs by itself, in instances.
const ENTRY_WEIGHT: usize = 8;
const CACHE_IDLE: Duration = Duration::from_mins(1);

/// Keyed by a hash of the services' IDs and the selector, so a new version of a service takes the old one's place.
static RECENT: LazyLock<Cache<u64, Arc<Cached>, RandomState>> = LazyLock::new(|| {
    let weigh =
        |_: &u64, cached: &Arc<Cached>| (cached.selection.served.len() + ENTRY_WEIGHT).try_into().unwrap_or(u32::MAX);
    let builder = Cache::builder().max_capacity(CACHE_CAPACITY).weigher(weigh).time_to_idle(CACHE_IDLE);
    builder.eviction_policy(EvictionPolicy::lru()).build_with_hasher(RandomState::default())
});
static KEYS: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);

/// Which of a service's instances are wanted.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Selector {
    /// Lower-cased and sorted, without repeats.
    pub tags: SmallVec<[Text; 2]>,
    /// Replaces the policy's `health`, and with it `grace` and `fail_open`.
    pub health: Option<Health>,
    /// Only those with a port of this name, which takes the place of their usual one.
    pub port: Option<Text>,
    /// Only those by which the mesh reaches the service with this name.
    pub mesh: Option<Text>,
}

#[derive(Default)]
#[repr(C)]
pub struct Selection {
    pub rendered: Rendered,
    /// In index order.
    pub served: Box<[Arc<Endpoint>]>,
    pub failed_open: bool,
    pub order: Order,
    /// Its long-stale instances yield to the live ones.
    pub(super) has_yielded: bool,
}

pub(super) enum Selected<'a> {
    OfService(&'a Selection),
    Cached(Arc<Cached>),
}

pub(super) struct Cached {
    serials: Box<[u64]>,
    selector: Selector,
    selection: Selection,
}

impl Selection {
    pub(super) fn new(verdicts: Vec<(&Arc<Endpoint>, Verdict)>, order: Order) -> Self {
        let any_is = |wanted: Verdict| verdicts.iter().any(|(_, verdict)| *verdict == wanted);
        let served = verdicts.iter().filter(|(_, verdict)| verdict.is_served());
        Self {
            rendered: Rendered::default(),
            served: served.map(|(endpoint, _)| Arc::clone(endpoint)).collect(),
            failed_open: any_is(Verdict::FailedOpen),
            has_yielded: any_is(Verdict::Yielded),
            order,
        }
    }
}

impl Selector {
    pub fn of_tag(tag: &str) -> Self {
        Self { tags: [tag.into()].into_iter().collect(), ..Self::default() }
    }

    pub fn has_unknown_tag(&self, services: &[&Judged]) -> bool {
        self.tags.iter().any(|tag| services.iter().all(|service| service.tag_index().get(tag).is_none()))
    }

    /// Costs by the size of the answer only when that is not at hand already.
    pub fn apply<'a>(&self, services: &[&'a Judged]) -> Selected<'a> {
        static NOTHING: LazyLock<Selection> = LazyLock::new(Selection::default);
        let is_usual = self.health.is_none() && self.port.is_none() && self.mesh.is_none();
        match (services, &self.tags[..]) {
            ([only], []) if is_usual => Selected::OfService(&only.plain),
            ([only], [tag]) if is_usual => Selected::OfService(only.tagged(tag).unwrap_or(&NOTHING)),
            // Anyone can make up tags, so those must not push real selections out of the cache.
            _ if self.has_unknown_tag(services) => Selected::OfService(&NOTHING),
            _ => Selected::Cached(self.cached(services)),
        }
    }

    fn cached(&self, services: &[&Judged]) -> Arc<Cached> {
        let mut hasher = KEYS.build_hasher();
        services.iter().for_each(|judged| (&judged.service.id, judged.is_fetched()).hash(&mut hasher));
        self.hash(&mut hasher);
        let key = hasher.finish();

        let serials = || services.iter().map(|judged| judged.serial);
        let is_current =
            |cached: &Arc<Cached>| cached.selector == *self && cached.serials.iter().copied().eq(serials());
        RECENT.get(&key).filter(is_current).unwrap_or_else(|| {
            let cached =
                Cached { serials: serials().collect(), selector: self.clone(), selection: self.select(services) };
            let cached = Arc::new(cached);
            RECENT.insert(key, Arc::clone(&cached));
            cached
        })
    }

    pub fn select(&self, services: &[&Judged]) -> Selection {
        let verdicts = self.judge_all(services, |service| service.tag_index().having(&self.tags, &service.endpoints));
        let mut selection =
            Selection::new(verdicts, services.first().map(|first| first.plain.order).unwrap_or_default());
        if let Some(name) = &self.port {
            let mut places = HashSet::default();
            let moved = selection.served.iter().filter_map(|endpoint| endpoint.at_port(name));
            selection.served = moved.filter(|one| places.insert((one.address(), one.port))).map(Arc::new).collect();
        }
        selection
    }

    /// Every instance with its verdict, those without the tags included.
    pub fn explain<'a>(&self, services: &[&'a Judged]) -> Vec<(&'a Arc<Endpoint>, Verdict)> {
        self.judge_all(services, |service| service.endpoints.iter().collect())
    }

    /// Judges each service's `candidates` by its own policy, and joins the results.
    fn judge_all<'a>(
        &self,
        services: &[&'a Judged],
        candidates: impl Fn(&'a Judged) -> Vec<&'a Arc<Endpoint>>,
    ) -> Vec<(&'a Arc<Endpoint>, Verdict)> {
        let place = |endpoint: &'a Endpoint| (endpoint.datacenter(), endpoint.address(), endpoint.port);
        let mut all: Vec<(&Arc<Endpoint>, Verdict)> = Vec::new();
        for service in services {
            let taken: HashSet<_> = all.iter().map(|(endpoint, _)| place(endpoint)).collect();
            // The registry has already picked the instances of a fetched mesh name.
            let wanted = candidates(service).into_iter().filter(|one| service.is_fetched() || self.is_in_mesh(one));
            let verdicts = judge(wanted, self, &service.policy);
            all.extend(verdicts.into_iter().filter(|(one, _)| taken.is_empty() || !taken.contains(&place(one))));
        }
        if services.len() > 1 {
            if all.iter().any(|(_, verdict)| verdict.is_healthy()) {
                let failing = all.iter_mut().filter(|(_, verdict)| *verdict == Verdict::FailedOpen);
                failing.for_each(|(_, verdict)| *verdict = Verdict::Unhealthy);
            }
            all.sort_by_key(|&(endpoint, _)| (&endpoint.instance.node.name, &endpoint.instance.id));
        }
        all
    }

    fn is_in_mesh(&self, endpoint: &Endpoint) -> bool {
        let Some(name) = &self.mesh else { return true };
        match &endpoint.instance.details().kind {
            ServiceKind::ConnectProxy { destination } => destination.eq_ignore_ascii_case(name),
            ServiceKind::ConnectNative => endpoint.instance.service.eq_ignore_ascii_case(name),
            ServiceKind::Typical | ServiceKind::Gateway(_) => false,
        }
    }
}

impl Deref for Selected<'_> {
    type Target = Selection;

    fn deref(&self) -> &Selection {
        match self {
            Self::OfService(selection) => selection,
            Self::Cached(cached) => &cached.selection,
        }
    }
}

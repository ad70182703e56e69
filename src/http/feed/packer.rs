//! Makes the pages of packed catalogs, in the background and once for all followers.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use bytes::Bytes;

use super::encode;
use super::manifest::{Manifest, Page, PageContents};
use crate::feed::{Digest, Effort, Kept, Offer, Subset, pack};
use crate::http::background::{Background, Peer, give_way};
use crate::lookup::Snapshot;

/// In bytes: several catalogs of 100,000 instances.
const CAPACITY: u64 = 16 << 20;
/// Long enough for a fleet of followers that starts over some time.
const KEPT_UNUSED: Duration = Duration::from_mins(1);

/// Cheap to clone.
#[derive(Clone)]
pub struct Pages {
    latest: Arc<ArcSwap<Manifest>>,
    packed: moka::sync::Cache<Digest, Bytes>,
}

/// Packs for one follower, who takes turns with all other callers.
#[derive(Clone)]
pub struct Packer {
    pub pages: Pages,
    pub background: Arc<Background>,
    pub follower: Peer,
}

impl Pages {
    pub fn new() -> Self {
        let packed = moka::sync::Cache::builder()
            .max_capacity(CAPACITY)
            .eviction_policy(moka::policy::EvictionPolicy::lru())
            .weigher(|_, page: &Bytes| u32::try_from(page.len() + size_of::<Digest>()).unwrap_or(u32::MAX))
            .time_to_idle(KEPT_UNUSED);
        Self { latest: Arc::default(), packed: packed.build() }
    }

    fn manifest(&self, snapshot: &Snapshot) -> Arc<Manifest> {
        let latest = self.latest.load_full();
        if latest.index == snapshot.index {
            return latest;
        }
        let manifest = Arc::new(Manifest::new(snapshot, &latest));
        self.latest.store(Arc::clone(&manifest));
        manifest
    }
}

impl Packer {
    pub async fn choose(
        &self,
        snapshot: &Arc<Snapshot>,
        subset: Subset,
        offer: Option<Offer>,
    ) -> (Option<Kept>, Vec<Page>) {
        let (pages, snapshot) = (self.pages.clone(), Arc::clone(snapshot));
        self.background.run(self.follower, move || pages.manifest(&snapshot).pages_for(&subset, offer.as_ref())).await
    }

    pub async fn pack(&self, snapshot: &Arc<Snapshot>, page: Page) -> Bytes {
        if let Some(packed) = self.pages.packed.get(&page.digest) {
            return packed;
        }
        let (cache, snapshot) = (self.pages.packed.clone(), Arc::clone(snapshot));
        let job = move || cache.get_with(page.digest, || pack(&lines(&snapshot, page.contents), Effort::Thorough));
        self.background.run(self.follower, job).await
    }
}

fn lines(snapshot: &Snapshot, contents: PageContents) -> Bytes {
    match contents {
        PageContents::Nodes(ids) => encode::nodes(snapshot, ids.into_iter()),
        PageContents::Services(ids) => {
            let services = ids.iter().filter_map(|id| snapshot.service(id)).inspect(|_| give_way());
            encode::lines(services.map(|judged| encode::short_upsert(snapshot, judged)))
        }
    }
}

//! What a follower holds when it opens a feed, and offers to keep.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use foldhash::HashSet;
use tokio::task::spawn_blocking;

use crate::catalog::{Contents, PartName};
use crate::feed::{Buckets, Digester, Kept, Offer, Position};

/// It never changes, so the gateway's answer is right for it however much has happened meanwhile.
#[derive(Default)]
pub struct Held {
    parts: BTreeMap<PartName, Contents>,
    buckets: OnceLock<Buckets>,
}

impl Held {
    pub fn new(parts: BTreeMap<PartName, Contents>) -> Self {
        Self { parts, buckets: OnceLock::new() }
    }

    /// `None` if nothing is held. The first call reads every instance.
    pub async fn offer(self: &Arc<Self>) -> Option<Offer> {
        let held = Arc::clone(self);
        spawn_blocking(move || held.buckets().offer()).await.ok()?
    }

    /// What the gateway's catalog starts with. `None` if the gateway takes it for something else.
    pub fn kept(&self, kept: &Kept) -> Option<BTreeMap<PartName, Contents>> {
        let buckets = Some(self.buckets()).filter(|buckets| buckets.agree_with(kept))?;
        let mut parts = self.parts.clone();
        parts.retain(|_, contents| {
            contents.services.retain(|id, _| buckets.is_kept(kept, Position::of_service(id)));
            contents.nodes.retain(|id, _| buckets.is_kept(kept, Position::of_node(id)));
            !contents.services.is_empty() || !contents.nodes.is_empty()
        });
        Some(parts)
    }

    fn buckets(&self) -> &Buckets {
        self.buckets.get_or_init(|| {
            let (mut digester, mut entries) = (Digester::default(), Vec::new());
            let ids: HashSet<_> = self.parts.values().flat_map(|contents| contents.services.keys()).collect();
            for id in ids {
                let parts = self.parts.iter();
                let accounts = parts.filter_map(|(part, contents)| Some((part, &**contents.services.get(id)?)));
                entries.push(digester.service(id, accounts));
            }
            for (part, contents) in &self.parts {
                entries.extend(contents.nodes.iter().map(|(id, node)| digester.listed_node(id, part, node)));
            }
            Buckets::of(&entries)
        })
    }
}

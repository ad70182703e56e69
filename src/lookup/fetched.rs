//! The on-demand names that were fetched for one question.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use super::{Certainty, Judged};
use crate::catalog::{Demand, Listing, Node, Wanted};

#[derive(Clone)]
pub enum Fetch {
    Instances { service: Arc<Judged>, certainty: Certainty },
    Node { node: Arc<Node>, certainty: Certainty },
    Listing { listing: Arc<Listing>, certainty: Certainty },
    Absent,
    Failed(Arc<str>),
}

#[derive(Clone, Default)]
pub struct Fetched(Vec<(Demand, Fetch)>);

impl Fetched {
    pub const NONE: &'static Self = &Self(Vec::new());

    pub fn get(&self, demand: &Demand) -> Option<&Fetch> {
        self.0.iter().find(|(known, _)| known == demand).map(|(_, fetch)| fetch)
    }

    /// Equal for views that give equal results from one snapshot. `None` if it holds more than
    /// listings, since only those have digests.
    pub fn digest(&self) -> Option<u64> {
        let mut hasher = foldhash::quality::FixedState::default().build_hasher();
        for (demand, fetch) in &self.0 {
            match (demand.wanted, fetch) {
                (_, Fetch::Listing { listing, .. }) => (demand, listing.digest).hash(&mut hasher),
                (Wanted::Listing | Wanted::NodeChecks, _) => demand.hash(&mut hasher),
                _ => return None,
            }
        }
        Some(hasher.finish())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Extend<(Demand, Fetch)> for Fetched {
    fn extend<I: IntoIterator<Item = (Demand, Fetch)>>(&mut self, fetches: I) {
        self.0.extend(fetches);
    }
}

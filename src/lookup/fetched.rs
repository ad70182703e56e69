//! The on-demand names that were fetched for one question.

use std::sync::Arc;

use super::{Certainty, Judged};
use crate::catalog::{Demand, Node};

#[derive(Clone)]
pub enum Fetch {
    Instances { service: Arc<Judged>, certainty: Certainty },
    Node { node: Arc<Node>, certainty: Certainty },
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

    pub(super) fn services(&self) -> impl Iterator<Item = &Arc<Judged>> {
        self.0.iter().filter_map(|(_, fetch)| match fetch {
            Fetch::Instances { service, .. } => Some(service),
            _ => None,
        })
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

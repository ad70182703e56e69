//! Consul's shapes for nodes, instances and checks.
//!
//! A *row* owns what one element of a reply is made from, and is cheap. Its *entry* borrows from it,
//! and is what gets filtered, fingerprinted and written, so those three cannot disagree.

mod check;
mod instance;
mod mesh;
mod node;
mod service;
mod specimen;

use std::hash::{Hash, Hasher};

use serde::Serialize;
use utoipa::ToSchema;

pub use self::check::{CheckEntry, CheckRow};
pub use self::instance::{CatalogEntry, CatalogRow, HealthEntry, HealthRow};
pub use self::node::{NodeEntry, NodeRow};
pub use self::service::{ServiceEntry, ServiceRow, registration_digest};
use super::filter::{Budget, Filter, Record, Refusal, TooCostly};
use crate::catalog::{Node, Text};
use crate::http::replies::{Deferred, Document, Fragment};
use crate::lookup::Snapshot;

pub trait Shape: Send + Sized + 'static {
    type Entry<'a>: Hash + Record + Serialize;

    /// Of a typical entry, in bytes.
    const SIZE: usize;

    fn entry(&self, purpose: Purpose) -> Self::Entry<'_>;

    fn node(&self) -> &Node;

    /// A row with an element in each list and map, against which filters are checked.
    fn specimen() -> Self;

    fn filter(text: &str) -> Result<Filter, Refusal> {
        Filter::new(text, &Self::specimen().entry(Purpose::Filter))
    }

    fn is_admitted_by(&self, filter: &Filter, budget: &mut Budget) -> Result<bool, TooCostly> {
        filter.admits(&self.entry(Purpose::Filter), budget)
    }

    fn into_fragment(self) -> Fragment {
        Fragment::Deferred(Box::new(self))
    }
}

#[derive(Clone, Copy)]
pub enum Purpose {
    /// As in Consul, a filter sees addresses before they are translated.
    Filter,
    Reply {
        index: u64,
    },
}

/// The datacenter that a row is in.
#[derive(Clone, Default)]
pub struct Site {
    /// Empty for a peer's.
    pub datacenter: Text,
    is_translated: bool,
}

/// keyway keeps no history of single entries, so both are the reply's index.
#[derive(Hash, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Indexes {
    create_index: u64,
    modify_index: u64,
}

impl Site {
    pub fn new(snapshot: &Snapshot, datacenter: Option<&str>) -> Self {
        let is_translated = snapshot.rules.translate_wan_addrs && !snapshot.is_local(datacenter);
        Self { datacenter: datacenter.unwrap_or_default().into(), is_translated }
    }

    fn shows_wan(&self, purpose: Purpose) -> bool {
        self.is_translated && matches!(purpose, Purpose::Reply { .. })
    }
}

impl From<Purpose> for Indexes {
    fn from(purpose: Purpose) -> Self {
        let index = match purpose {
            Purpose::Filter => 0,
            Purpose::Reply { index } => index,
        };
        Self { create_index: index, modify_index: index }
    }
}

impl<Row: Shape> Deferred for Row {
    fn fingerprint(&self, mut state: &mut dyn Hasher) {
        self.entry(Purpose::Reply { index: 0 }).hash(&mut state);
    }

    fn size(&self) -> usize {
        Row::SIZE
    }

    fn write(&self, index: u64, out: &mut Vec<u8>) {
        // Neither a `Vec` nor an entry's serialiser can fail.
        serde_json::to_writer(out, &self.entry(Purpose::Reply { index })).ok();
    }
}

pub fn array(rows: Vec<impl Shape>) -> Document {
    Document::array(rows.into_iter().map(|row| [row.into_fragment()]))
}

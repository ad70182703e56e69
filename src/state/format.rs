//! Format version 1: a header line, then one JSON record a line. Every later release must read it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::catalog::{Node, Registration, ServiceId, Text, Topology};

/// The header is this, the version and a newline.
pub const MAGIC: &str = "keyway-state ";
pub const VERSION: u64 = 1;

pub const MAX_FILE: u64 = 1 << 30;
pub const MAX_LINE: u64 = 64 << 20;

/// Records count only once a commit follows them. Those up to the first commit hold the whole
/// catalog, and each later run holds what changed.
#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    /// The records that follow are this source's. A source that a run leaves out is gone.
    Source {
        name: Text,
        /// Milliseconds since 1970.
        current_at: u64,
    },
    Topology(Arc<Topology>),
    /// Takes the next number, counted from 0 through the whole file.
    Node(Arc<Node>),
    /// Replaces a datacenter's list of nodes. `None` removes the list.
    Nodes {
        datacenter: Option<Text>,
        nodes: Option<Vec<NodeNumber>>,
    },
    /// Its instances have blank nodes, and `nodes` says which each one runs on.
    Service {
        id: ServiceId,
        nodes: Vec<NodeNumber>,
        registration: Registration,
    },
    Remove(ServiceId),
    /// The checksum is of all the file's bytes before this line.
    Commit {
        crc32: u32,
    },
}

/// Nodes are written once and then named by number, which keeps the file small and lets a reader
/// share them again.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct NodeNumber(pub usize);

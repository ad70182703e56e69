//! A header line, then one JSON record a line. Every later release must read every version.

use serde::{Deserialize, Serialize};

use crate::catalog::{ServiceId, Text};
use crate::format::{self, is_default};

/// The header is this, the version and a newline.
pub const MAGIC: &str = "keyway-state ";
/// Version 2 added parts, and records for single nodes.
pub const VERSION: u64 = 2;

pub const MAX_FILE: u64 = 1 << 30;
pub const MAX_LINE: u64 = 64 << 20;

/// Records count only once a commit follows them. Those up to the first commit hold the whole
/// catalog, and each later run holds what changed.
#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    /// The records that follow are this part's. A part that a run leaves out is gone.
    Source {
        name: Text,
        #[serde(default, skip_serializing_if = "is_default")]
        reads: Vec<Text>,
        #[serde(default, skip_serializing_if = "is_default")]
        part: format::PartName,
        /// Milliseconds since 1970.
        current_at: u64,
        #[serde(default, skip_serializing_if = "is_default")]
        never_synced: bool,
    },
    Topology(format::Topology),
    /// Takes the next number, counted from 0 through the whole file.
    Node(format::Node),
    /// Puts a node on a datacenter's list, or without a number takes it off.
    Listed {
        datacenter: Option<Text>,
        name: Text,
        node: Option<NodeNumber>,
    },
    /// Only in version 1: replaces a datacenter's whole list.
    Nodes {
        datacenter: Option<Text>,
        nodes: Option<Vec<NodeNumber>>,
    },
    /// Its instances have no nodes of their own, and `nodes` says which each one runs on.
    Service {
        id: ServiceId,
        nodes: Vec<NodeNumber>,
        registration: format::Registration,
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

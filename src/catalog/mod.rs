//! What the sources have said, merged into immutable snapshots by one writer.

mod apply;
mod change;
mod check;
mod cluster;
mod contents;
mod datacenter;
mod demand;
mod details;
mod extras;
mod few;
mod handle;
mod instance;
mod interned;
mod local;
mod merge;
mod nodes;
mod observations;
mod part;
#[cfg(test)]
mod rebuilt;
mod remembered;
mod removals;
mod reverse;
mod service;
mod snapshot;
mod source;
mod tags;
#[cfg(test)]
mod tests;
mod topology;
mod writer;

pub use change::{Backlog, Cause, Change, Changed, ServiceChange};
pub use check::{Check, CheckType, Status};
pub use cluster::{ClusterHost, ClusterPort, ClusterService, Route};
pub use contents::{Contents, Registration, Update};
pub use datacenter::Datacenter;
pub use demand::{Delivery, Demand, Lease, Listing, Supplier, Supply, Wanted};
pub use details::{Details, Locality, NamedPort, ServiceKind};
pub use extras::{Extras, Proxy, ProxyUpstream};
pub use few::Few;
pub use handle::{Catalog, Layout, Sink};
pub use instance::{Address, Instance, Meta, Node, TaggedAddress, Weights};
pub use interned::SharedText;
pub use merge::agent_losses;
pub use nodes::NodeId;
pub use observations::{
    DRAIN_CHECK, Drained, InstanceFilter, Observation, Observations, PROBE_CHECK, Place, ProbeResult, ProbeResults,
    copy_check,
};
pub use part::{Extent, Part, PartId, PartName, Saved, Standing, ago};
#[cfg(test)]
pub use rebuilt::{outline, rebuild};
pub use removals::{MASS_REMOVAL, REMOVED};
pub use service::{Account, AgentLoss, Compiled, Member, Precedence, Service, ServiceId};
pub use snapshot::Snapshot;
pub use source::{Fingerprint, Identity, RING, Source, SourceId, SourceSpec};
pub use tags::{Tags, declaration};
pub use topology::{ClusterZone, Coverage, KeywayId, Supplies, Topology, Upstream};

/// A string that is stored inline up to 24 bytes, which covers most names and tags.
pub type Text = compact_str::CompactString;

/// A persistent map: a clone shares everything, and a change copies only its own path.
pub type Map<K, V> = imbl::GenericHashMap<K, V, foldhash::fast::RandomState, imbl::shared_ptr::DefaultSharedPtr>;

/// Names match in any case, so everything is filed under this spelling.
pub fn fold(name: &str) -> Text {
    let mut folded = Text::from(name);
    folded.make_ascii_lowercase();
    folded
}

/// Every index is a multiple of this, and so has 14 significant digits: all that Lua prints of a number.
pub const INDEX_STEP: u64 = 100;

/// Microseconds since 1970, so that indexes also grow across restarts.
pub fn index_now() -> u64 {
    (std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64).next_multiple_of(INDEX_STEP)
}

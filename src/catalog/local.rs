//! Which datacenter a name without one means.

use super::{Source, Text};

/// The local datacenter when no source can name one.
const DEFAULT: &str = "dc1";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Local {
    Named(Text),
    /// The source that will name it has not spoken yet.
    Awaited,
}

impl Local {
    /// The setting wins, then the first source that names datacenters. A later source never stands
    /// in for an earlier one that is slow, since it may be in another datacenter.
    pub fn resolve(configured: Option<&Text>, sources: &[Source]) -> Self {
        if let Some(name) = configured {
            return Self::Named(name.clone());
        }
        for source in sources {
            let main = source.main();
            match &main.contents.topology.datacenter {
                Some(name) if main.has_synced => return Self::Named(name.clone()),
                // A partial feed is a gateway that is still waiting for the name itself.
                _ if source.spec.names_datacenter && (!main.has_synced || source.is_partial()) => return Self::Awaited,
                _ => {}
            }
        }
        Self::Named(DEFAULT.into())
    }

    pub fn name(&self) -> Option<&Text> {
        match self {
            Self::Named(name) => Some(name),
            Self::Awaited => None,
        }
    }
}

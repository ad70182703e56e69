//! Which of Nomad's datacenters is the local one. A source's addresses may be agents in several, and
//! names without a datacenter must not change their meaning when one takes over from another.

use super::mirror::Mirror;
use crate::catalog::Text;

/// What the agent in use says of itself.
pub struct AgentDatacenter {
    pub name: Text,
    pub is_first_address: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Local {
    Unknown,
    /// From the state file, or because nothing spoke for another. Better evidence replaces it.
    Assumed(Text),
    /// The first address has named it, and it stays.
    Named(Text),
}

impl Local {
    /// `agent` is `None` if the token may not ask. `node` is this host's name.
    pub fn learn(&mut self, agent: Option<&AgentDatacenter>, mirror: &Mirror, node: &str) {
        if matches!(self, Self::Named(_)) {
            return;
        }
        if let Some(agent) = agent.filter(|agent| agent.is_first_address) {
            *self = Self::Named(agent.name.clone());
            return;
        }
        let of_this_host = mirror.datacenter_of(node);
        let earlier = self.name().cloned();
        let of_other_agent = agent.map(|agent| agent.name.clone());
        let datacenters = mirror.datacenters();
        let only_one = datacenters.iter().next().filter(|_| datacenters.len() == 1).map(|name| (*name).clone());
        // Where the first address can name the datacenter, `earlier` is its word, and so comes first.
        let best = match agent {
            Some(_) => earlier.or(of_this_host).or(of_other_agent),
            None => of_this_host.or(earlier).or(only_one),
        };
        *self = best.map_or(Self::Unknown, Self::Assumed);
    }

    pub fn name(&self) -> Option<&Text> {
        match self {
            Self::Unknown => None,
            Self::Assumed(name) | Self::Named(name) => Some(name),
        }
    }
}

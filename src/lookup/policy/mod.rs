//! A service's policy: `[defaults]`, under what the service says of itself, under `[services]`.

mod aliases;
mod declared;
mod min_healthy;
mod rules;
mod zones;

use std::num::NonZeroU16;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use aliases::{Alias, AliasName, Aliases, Choice, Matched, Target};
pub use declared::priority;
pub use min_healthy::MinHealthy;
pub use rules::{Rules, Tables};
pub use zones::{Basis, Whereabouts, Zones};

use crate::catalog::{Address, Text, fold};

/// The worst state that is served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Passing,
    Warning,
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Prefer {
    None,
    /// Only this host's instances, while one of them is healthy.
    Node,
    /// Only the instances in the client's zone, while that has `min_healthy`.
    Zone,
}

/// When keyway itself tries to connect to instances.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Probe {
    Never,
    /// While their source is down.
    Stale,
    Always,
}

pub const SHORTEST_PROBE_INTERVAL: Duration = Duration::from_millis(100);

/// Declares each key once for both the resolved and the partial form.
macro_rules! policy_keys {
    ($($(#[$attribute:meta])* $key:ident: $kind:ty = $default:expr,)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize)]
        pub struct Policy {
            $($(#[$attribute])* pub $key: $kind,)*
            /// Whether anything sets `ttl`. If not, a zone may have a default other than 0.
            #[serde(skip)]
            pub has_ttl: bool,
        }

        /// The keys that one place sets: `[defaults]`, a `[services]` table, or a service itself.
        #[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct Overrides {
            $($(#[$attribute])* #[serde(skip_serializing_if = "Option::is_none")] pub $key: Option<$kind>,)*
        }

        impl Default for Policy {
            fn default() -> Self {
                Self { has_ttl: false, $($key: $default,)* }
            }
        }

        impl Overrides {
            /// Fills the keys that are not set from `weaker`.
            pub fn or(self, weaker: &Self) -> Self {
                Self { $($key: self.$key.or_else(|| weaker.$key.clone()),)* }
            }

            fn fill(self) -> Policy {
                Policy { has_ttl: false, $($key: self.$key.unwrap_or_else(|| $default),)* }
            }
        }
    };
}

policy_keys! {
    #[serde(with = "humantime_serde")]
    ttl: Duration = Duration::ZERO,
    health: Health = Health::Warning,
    /// The cap on A and AAAA answers; 0 is none.
    max_addresses: u16 = 0,
    weighted: bool = false,
    weight_scale: NonZeroU16 = NonZeroU16::MIN,
    prefer: Prefer = Prefer::None,
    min_healthy: MinHealthy = MinHealthy::ONE,
    failover: Vec<Text> = Vec::new(),
    fail_open: bool = false,
    #[serde(with = "humantime_serde")]
    grace: Duration = Duration::ZERO,
    #[serde(with = "humantime_serde")]
    hold_down: Duration = Duration::ZERO,
    probe: Probe = Probe::Never,
    #[serde(with = "humantime_serde")]
    probe_interval: Duration = Duration::from_secs(5),
    external: bool = false,
    external_addresses: Vec<Address> = Vec::new(),
}

impl Overrides {
    /// The policy that these keys give, with the built-in default for the others.
    pub fn resolve(self) -> Policy {
        let mut policy = Policy { has_ttl: self.ttl.is_some(), ..self.fill() };
        policy.failover.iter_mut().for_each(|datacenter| *datacenter = fold(datacenter));
        policy
    }
}

impl Policy {
    /// A prepared query has its own idea of health and nearness, which Consul has applied.
    pub(super) fn for_prepared_query(&self, ttl: Option<Duration>) -> Self {
        Self { ttl: ttl.unwrap_or(self.ttl), health: Health::Any, prefer: Prefer::None, ..self.clone() }
    }
}

//! One `[[source]]` table: the keys that every source has, and its type's own.

use std::time::Duration;

use compact_str::format_compact;
use serde::{Deserialize, Serialize};

use super::{Built, Context};
use crate::catalog::{ClusterZone, Identity, SourceSpec, Text};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Settings {
    pub name: Text,
    /// Whether the operator gave the name, and not the source's type and position.
    #[serde(skip)]
    pub is_named: bool,
    #[serde(flatten)]
    pub kind: Kind,
    pub max_stale: MaxStale,
    #[serde(with = "humantime_serde")]
    pub hold_removals: Duration,
    pub required: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
#[allow(clippy::large_enum_variant, reason = "there is one for each source")]
pub enum Kind {
    Consul(super::consul::Settings),
    #[cfg(feature = "nomad")]
    Nomad(super::nomad::Settings),
    #[cfg(feature = "kubernetes")]
    Kubernetes(super::kubernetes::Settings),
    File(super::file::Settings),
    Feed(super::feed::Settings),
}

/// `"never"`, or a duration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct MaxStale(pub Option<Duration>);

impl Settings {
    pub fn spec(&self) -> SourceSpec {
        let (names_datacenter, cluster) = match self.kind {
            Kind::Consul(_) => (true, ClusterZone::No),
            Kind::Feed(_) => (true, ClusterZone::Perhaps),
            #[cfg(feature = "nomad")]
            Kind::Nomad(_) => (true, ClusterZone::No),
            #[cfg(feature = "kubernetes")]
            Kind::Kubernetes(_) => (false, ClusterZone::Yes),
            Kind::File(_) => (false, ClusterZone::No),
        };
        let reads = if self.is_named { Vec::new() } else { self.kind.reads() };
        let identity = Identity { name: self.name.clone(), reads };
        let Self { required, max_stale: MaxStale(max_stale), hold_removals, .. } = *self;
        SourceSpec { identity, required, max_stale, hold_removals, names_datacenter, cluster }
    }
}

/// Calls the same method on whichever type's settings these are.
macro_rules! for_any_kind {
    ($kind:expr, $settings:ident => $call:expr) => {
        match $kind {
            Kind::Consul($settings) => $call,
            #[cfg(feature = "nomad")]
            Kind::Nomad($settings) => $call,
            #[cfg(feature = "kubernetes")]
            Kind::Kubernetes($settings) => $call,
            Kind::File($settings) => $call,
            Kind::Feed($settings) => $call,
        }
    };
}

impl Kind {
    /// Reads the files that the source needs, but contacts nothing.
    pub fn build(&self, context: Context) -> anyhow::Result<Built> {
        for_any_kind!(self, settings => settings.build(context))
    }

    /// Each place that it reads, with whatever narrows what it takes from there.
    fn reads(&self) -> Vec<Text> {
        let each = |addresses: &[super::Origin], narrowed: &dyn std::fmt::Debug| {
            addresses.iter().map(|address| format_compact!("{address} {narrowed:?}")).collect()
        };
        match self {
            Self::Consul(own) => each(&own.remote.addresses, &(&own.namespace, &own.partition)),
            #[cfg(feature = "nomad")]
            Self::Nomad(own) => each(&own.remote.addresses, &own.region),
            #[cfg(feature = "kubernetes")]
            Self::Kubernetes(own) => {
                vec![format_compact!("{:?} {:?} {:?}", own.kubeconfig, own.context, own.namespaces)]
            }
            Self::File(own) => own.paths.iter().map(|path| format_compact!("{}", path.display())).collect(),
            Self::Feed(own) => each(&own.remote.addresses, &own.services.patterns().collect::<Vec<_>>()),
        }
    }

    /// What it mirrors, for the start-up text.
    pub fn describe(&self) -> String {
        for_any_kind!(self, settings => settings.describe())
    }
}

impl TryFrom<String> for MaxStale {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("never") {
            return Ok(Self(None));
        }
        let limit = humantime::parse_duration(&text);
        limit
            .map(|limit| Self(Some(limit)))
            .map_err(|_| format!("{text:?} is neither \"never\" nor a duration such as \"1h\""))
    }
}

impl From<MaxStale> for String {
    fn from(limit: MaxStale) -> Self {
        limit.0.map_or_else(|| "never".to_owned(), |limit| humantime::format_duration(limit).to_string())
    }
}

//! One `[[source]]` table: the keys that every source has, and its type's own.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Built, Context};
use crate::catalog::{SourceSpec, Text};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Settings {
    pub name: Text,
    #[serde(flatten)]
    pub kind: Kind,
    pub max_stale: MaxStale,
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
        let (names_datacenter, is_cluster) = match self.kind {
            Kind::Consul(_) | Kind::Feed(_) => (true, false),
            #[cfg(feature = "nomad")]
            Kind::Nomad(_) => (true, false),
            #[cfg(feature = "kubernetes")]
            Kind::Kubernetes(_) => (false, true),
            Kind::File(_) => (false, false),
        };
        let (name, required, max_stale) = (self.name.clone(), self.required, self.max_stale.0);
        SourceSpec { name, required, max_stale, names_datacenter, is_cluster }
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

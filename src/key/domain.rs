//! Domains that keyway serves, and the rules for what can be spelled in DNS.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::text::{self, MAX_LABEL, MAX_NAME};

/// A zone's name, lower-cased and without the trailing dot.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Domain {
    text: String,
    wire: Box<[u8]>,
    label_count: usize,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is not a domain: write up to {max} letters, digits, hyphens and dots, such as \"consul\"",
    max = Domain::MAX_LEN
)]
pub struct DomainError(String);

impl Domain {
    /// Leaves room for the labels that keyway puts in front of a domain.
    pub const MAX_LEN: usize = 100;

    pub fn consul() -> Self {
        Self::new("consul")
    }

    pub fn cluster_local() -> Self {
        Self::new("cluster.local")
    }

    fn new(text: &str) -> Self {
        Self {
            text: text.to_owned(),
            wire: wire_labels(text).chain([0]).collect(),
            label_count: text.split('.').count(),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The name of one label in this domain. `None` if DNS has no room for the label.
    pub fn child(&self, label: &str) -> Option<String> {
        (1..=MAX_LABEL).contains(&label.len()).then(|| format!("{}.{self}", text::spell(&[label])))
    }

    /// With the root byte.
    pub fn wire(&self) -> &[u8] {
        &self.wire
    }

    pub(super) fn label_count(&self) -> usize {
        self.label_count
    }
}

impl FromStr for Domain {
    type Err = DomainError;

    fn from_str(given: &str) -> Result<Self, DomainError> {
        let text = given.trim().trim_matches('.').to_ascii_lowercase();
        if text.len() <= Self::MAX_LEN && is_host_name(&text) {
            Ok(Self::new(&text))
        } else {
            Err(DomainError(given.to_owned()))
        }
    }
}

impl TryFrom<String> for Domain {
    type Error = DomainError;

    fn try_from(text: String) -> Result<Self, DomainError> {
        text.parse()
    }
}

impl From<Domain> for String {
    fn from(domain: Domain) -> Self {
        domain.text
    }
}

impl fmt::Display for Domain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Whether resolvers accept this dotted name: letters, digits, `-` and `_` within DNS's limits.
pub fn is_host_name(name: &str) -> bool {
    name.len() <= MAX_NAME
        && name.split('.').all(|label| {
            (1..=MAX_LABEL).contains(&label.len())
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
        })
}

/// The wire form, without the root byte, of a name that passed [`is_host_name`].
pub fn wire_labels(name: &str) -> impl Iterator<Item = u8> + '_ {
    name.split('.').flat_map(|label| std::iter::once(label.len() as u8).chain(label.bytes()))
}

//! A way to name several services in the settings.

use serde::{Deserialize, Serialize};

/// A service's name, or a prefix that ends in `*`. Lower-cased.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(try_from = "String")]
pub struct Pattern(String);

impl Pattern {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// `None` for an exact name.
    pub fn prefix(&self) -> Option<&str> {
        self.0.strip_suffix('*')
    }

    /// `name` must be lower-cased.
    pub fn matches(&self, name: &str) -> bool {
        self.prefix().map_or(self.0 == name, |prefix| name.starts_with(prefix))
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.is_empty() || text.strip_suffix('*').unwrap_or(&text).contains('*') {
            return Err(format!("{text:?} is not a pattern: write a service's name, or a prefix that ends in *"));
        }
        Ok(Self(text.to_ascii_lowercase()))
    }
}

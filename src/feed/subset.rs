//! The services that a follower subscribes to.

use serde::{Deserialize, Serialize};

use crate::key::Pattern;

/// No patterns means every service.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Subset(Vec<Pattern>);

impl Subset {
    /// The query parameter that carries one pattern.
    pub const PARAMETER: &str = "service";
    const MAX_PARAMETERS: usize = 64;

    /// `name` must be lower-cased.
    pub fn includes(&self, name: &str) -> bool {
        self.is_everything() || self.0.iter().any(|pattern| pattern.matches(name))
    }

    pub fn is_everything(&self) -> bool {
        self.0.is_empty()
    }

    pub fn patterns(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(Pattern::as_str)
    }

    /// The patterns to send to a gateway: none if it would refuse so many, as the reader filters too.
    pub fn parameters(&self) -> impl Iterator<Item = &str> {
        self.patterns().filter(|_| self.0.len() <= Self::MAX_PARAMETERS)
    }

    pub fn parse<'a>(patterns: impl Iterator<Item = &'a str>) -> Result<Self, String> {
        patterns.map(str::to_owned).map(Pattern::try_from).collect::<Result<_, _>>().map(Self)
    }
}

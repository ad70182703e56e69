//! How many healthy instances a zone or datacenter needs to keep its clients to itself.

use std::fmt;
use std::num::NonZeroU32;
use std::str::FromStr;

use serde::{Deserialize, Serialize, Serializer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum MinHealthy {
    Count(NonZeroU32),
    /// Of those registered there.
    Percent(u8),
}

impl MinHealthy {
    pub const ONE: Self = Self::Count(NonZeroU32::MIN);
    pub const REMEDY: &str = "write a number from 1 up, or a share from \"1%\" to \"100%\"";

    /// Never 0, since nobody can be sent to nothing.
    pub fn of(self, registered: u32) -> u32 {
        match self {
            Self::Count(count) => count.get(),
            Self::Percent(percent) => (u64::from(registered) * u64::from(percent)).div_ceil(100).max(1) as u32,
        }
    }
}

impl FromStr for MinHealthy {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = match text.strip_suffix('%') {
            Some(share) => share.trim().parse().ok().filter(|share| (1..=100).contains(share)).map(Self::Percent),
            // Programs that have only floating point write 2.0.
            None => text.strip_suffix(".0").unwrap_or(text).parse().ok().map(Self::Count),
        };
        parsed.ok_or(Self::REMEDY)
    }
}

impl TryFrom<String> for MinHealthy {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for MinHealthy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => count.fmt(f),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

impl Serialize for MinHealthy {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Count(count) => count.serialize(serializer),
            Self::Percent(_) => serializer.collect_str(self),
        }
    }
}

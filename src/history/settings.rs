//! The `[history]` table.

use std::num::NonZeroU32;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// History is kept within both bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    #[serde(with = "humantime_serde")]
    pub keep: Duration,
    pub max_mebibytes: NonZeroU32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { keep: Duration::from_hours(7 * 24), max_mebibytes: const { NonZeroU32::new(64).unwrap() } }
    }
}

impl Settings {
    pub(super) fn max_bytes(self) -> u64 {
        u64::from(self.max_mebibytes.get()) << 20
    }
}

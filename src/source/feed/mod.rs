//! The feed source.

use serde::{Deserialize, Serialize};

use super::{Built, Context};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub addresses: Vec<super::Origin>,
}

impl Settings {
    pub fn describe(&self) -> String {
        format!("{self:?}")
    }

    pub fn build(&self, _context: Context) -> anyhow::Result<Built> {
        anyhow::bail!("the feed source is not built yet")
    }
}

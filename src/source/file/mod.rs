//! The file source.

use serde::{Deserialize, Serialize};

use super::{Built, Context};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub paths: Vec<std::path::PathBuf>,
    pub demo: bool,
}

impl Settings {
    pub fn describe(&self) -> String {
        format!("{self:?}")
    }

    pub fn build(&self, _context: Context) -> anyhow::Result<Built> {
        anyhow::bail!("the file source is not built yet")
    }
}

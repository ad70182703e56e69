//! The consul source.

use serde::{Deserialize, Serialize};

use super::{Built, Context};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub addresses: Vec<super::Origin>,
    pub token: Option<crate::secret::Secret>,
    pub token_file: Option<std::path::PathBuf>,
}

impl Settings {
    /// Lays the registry's usual variables over the file's values.
    pub fn apply_environment(&mut self, _variable: &dyn Fn(&str) -> Option<String>) -> anyhow::Result<()> {
        Ok(())
    }

    pub fn describe(&self) -> String {
        format!("{self:?}")
    }

    pub fn build(&self, _context: Context) -> anyhow::Result<Built> {
        anyhow::bail!("the consul source is not built yet")
    }
}

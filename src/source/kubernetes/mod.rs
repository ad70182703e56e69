//! The kubernetes source.

use serde::{Deserialize, Serialize};

use super::{Built, Context};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub kubeconfig: Option<std::path::PathBuf>,
}

impl Settings {
    pub fn describe(&self) -> String {
        format!("{self:?}")
    }

    pub fn build(&self, _context: Context) -> anyhow::Result<Built> {
        anyhow::bail!("the kubernetes source is not built yet")
    }
}

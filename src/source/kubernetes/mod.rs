//! The kubernetes source.

mod settings;

pub use settings::Settings;

use super::{Built, Context};

impl Settings {
    pub fn build(&self, _context: Context) -> anyhow::Result<Built> {
        anyhow::bail!("the kubernetes source is not built yet")
    }
}

//! The Consul source.

mod settings;

pub use settings::Settings;

use super::{Built, Context};

impl Settings {
    pub fn build(&self, context: Context) -> anyhow::Result<Built> {
        self.remote(context.resolver)?;
        anyhow::bail!("the consul source is not built yet")
    }
}

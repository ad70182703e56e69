//! Settings: flags over the environment over the file.

mod settings;

pub use settings::{Log, LogFormat, LogLevel, Settings};

/// The flags of `serve` and `check`.
#[derive(Clone, Debug, clap::Args)]
pub struct Flags {}

pub struct Loaded {
    pub settings: Settings,
    /// To be logged: settings that were not applied, and the like.
    pub warnings: Vec<String>,
}

/// Called at start and on every reload.
pub fn load(_: &Flags) -> anyhow::Result<Loaded> {
    anyhow::bail!("settings are not built yet")
}

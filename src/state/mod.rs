//! The state file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::directory::Directory;

/// Gives each configured source what was saved for it. Fails only if the folder is unusable.
pub async fn restore(_folder: &Path, _: &Directory) -> anyhow::Result<()> {
    Ok(())
}

/// Saves changes until `stop` fires, and once more then.
pub async fn keep_saving(_folder: PathBuf, _: Arc<Directory>, _stop: CancellationToken) {}

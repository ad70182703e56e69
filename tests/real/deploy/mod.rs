//! The files under `deploy/` that no other test uses, and the manual's examples.

mod guides;
mod host;
mod manual;
mod monitoring;
mod package;
mod systemd;

use std::path::{Path, PathBuf};

fn shipped(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

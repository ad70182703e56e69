//! Wiring, reload and shutdown.

/// Runs until SIGTERM or SIGINT, on a runtime of its own.
pub fn serve(_: &crate::config::Flags) -> anyhow::Result<()> {
    anyhow::bail!("serving is not built yet")
}

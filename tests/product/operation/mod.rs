//! Start-up, readiness, reload and shutdown.

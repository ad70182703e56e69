//! The commands that read from a running keyway.

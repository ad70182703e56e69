//! The `keyway` binary over loopback. Needs nothing but Rust.

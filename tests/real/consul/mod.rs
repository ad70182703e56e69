//! A real Consul as the source.

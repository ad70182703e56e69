//! A real Nomad as the source.

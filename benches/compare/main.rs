//! keyway beside its peers.

fn main() {}

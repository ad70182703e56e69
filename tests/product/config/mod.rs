//! Settings, flags, the environment and `keyway check`.

//! One keyway as the source of another.

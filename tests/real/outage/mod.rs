//! What clients see while a real registry is down.

//! Forwarding of names outside keyway's zones.

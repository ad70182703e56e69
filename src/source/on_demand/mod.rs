//! Names that are fetched on first use, watched while in use, and dropped when idle.

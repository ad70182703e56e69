//! How replies that overtake each other are merged.

//! The examples and links in the documentation.

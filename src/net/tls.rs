//! A server certificate that is re-read when its files change.

//! DNS.

mod settings;

pub use settings::{External, Settings};

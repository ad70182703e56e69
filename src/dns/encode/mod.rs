//! Writes replies straight into the buffer that is sent. Property tests hold it to hickory's decoder.

mod addresses;
mod reply;
mod srv;
mod text;

pub use reply::{Reply, Section, Summary, Truncation};
pub use srv::SrvOptions;

//! Writes replies straight into the buffer that is sent. Property tests hold it to hickory's decoder.

mod addresses;
mod records;
mod reply;
mod srv;
mod text;

pub use records::{Records, WireName};
pub use reply::{Reply, Section, Summary, Truncation};
pub use srv::SrvOptions;

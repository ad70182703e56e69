//! Files that people write. TOML, JSON and HCL all parse to one [`Node`] tree that remembers its
//! lines, and one forgiving deserializer reads that tree into types.

mod budget;
mod deserialize;
mod file;
mod hcl;
mod json;
mod lines;
mod pieces;
mod problem;
mod read;
#[cfg(test)]
mod tests;
mod toml;
mod tree;
mod words;

pub use file::{Format, files_in};
pub use pieces::Tree;
pub use problem::Problem;
pub use read::{decode, read, read_lossy};
pub use tree::{Node, Value};
pub use words::{is_secret, nearest, printable, same_key};

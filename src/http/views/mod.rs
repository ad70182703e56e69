//! The JSON that keys are shown as. The command line reads these same types.

mod drain;
mod instance;
mod keys;

pub use drain::DrainView;
pub use instance::{CheckView, InstanceView, NodeView, ShownInstance};
pub use keys::{AddrView, FolderView, NodeKeyView, ServiceHead, ServiceView, dns_name};

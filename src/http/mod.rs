//! The HTTP face: the tree of keys, Consul's read API over it, and the operator's routes.
//!
//! Imports go one way: `server` uses `routes`, which joins the handlers (`tree`, `consul`, `explain`,
//! `drains`, `feed`, `operations`, `history`, `usage`, `ui`). They use `context`, which holds `replies`; that uses `streams` and
//! `background`.

mod access;
mod asker;
mod background;
mod consul;
mod context;
mod drains;
mod explain;
mod failure;
mod feed;
#[cfg(test)]
pub mod fixture;
mod history;
mod metrics;
mod operations;
mod parameters;
mod replies;
mod routes;
mod server;
mod settings;
mod streams;
mod subject;
mod tree;
mod ui;
mod unanswered;
mod unshared;
mod usage;
mod views;

#[cfg(any(test, fuzzing))]
pub use consul::fuzz::filter as fuzz_filter;
pub use drains::DrainsChanged;
pub use explain::{Conclusion, Explanation};
pub use failure::ErrorBody;
pub use operations::{SourceStatus, Status};
pub use server::{Listener, Records, Server};
pub use settings::{Checked, Listen, Settings, SocketMode};
pub use usage::{ServiceUsage, UNCOUNTED_HEADER, UsageOfAll, UsageOfOne, Watching};
pub use views::{AddrView, DrainView, FolderView, InstanceView, NodeKeyView, ServiceView};

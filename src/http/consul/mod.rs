//! The read side of Consul's own HTTP API, so that its clients only change their address.
//!
//! `health`, `catalog`, `query` and `agent` are the routes. Each turns a `request` into a resource:
//! `service` for one name, `datacenter` and `checks` for a `whole` datacenter. Those gather
//! rows, `narrowing` applies the caller's `filter` and other wishes, and `entries` shows each row in
//! Consul's shape. `kv` is the key-value store.

mod agent;
mod catalog;
mod checks;
mod contact;
mod datacenter;
mod entries;
mod filter;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod health;
mod kv;
mod narrowing;
mod openapi;
mod query;
mod refusals;
mod request;
mod service;
mod whole;

use std::sync::Arc;

use axum::Extension;
use utoipa_axum::router::OpenApiRouter;

pub use kv::{KvProxy, KvSaver};
pub use refusals::{PREFIX, refuse};

use super::context::Context;

pub fn router(kv_proxy: Arc<KvProxy>) -> OpenApiRouter<Arc<Context>> {
    let kv = kv::router().layer(Extension(kv_proxy));
    health::router().merge(catalog::router()).merge(query::router()).merge(agent::router()).merge(kv)
}

//! The part of Consul's own HTTP API that keyway can answer, so that its clients only change
//! their address.

mod agent;
mod catalog;
mod contact;
mod kv;
mod proxy;
mod root;
mod store;

use std::sync::Arc;

use axum::Extension;
use utoipa_axum::router::OpenApiRouter;

pub use proxy::KvProxy;

use super::context::Context;

pub fn router(kv_proxy: Arc<KvProxy>) -> OpenApiRouter<Arc<Context>> {
    catalog::router().merge(kv::router().layer(Extension(kv_proxy))).merge(agent::router())
}

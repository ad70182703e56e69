//! The HTTP server's own metrics. No label takes a value that a client chose.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::http::StatusCode;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeLabelSet};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::metrics::{counter, gauge};
use crate::net::Connections;

pub const NO_ROUTE: &str = "other";

const ROUTES: [&str; 20] = [
    "/_consul",
    "/name",
    "/explain",
    "/v1/kv",
    "/v1/health",
    "/v1/catalog",
    "/v1/agent",
    "/v1/query",
    "/v1/status",
    "/feed",
    "/drains",
    "/status",
    "/misses",
    "/history",
    "/usage",
    "/healthz",
    "/readyz",
    "/metrics",
    "/openapi.json",
    "/ui",
];

pub struct Metrics {
    requests: Family<Labels, Counter>,
    durations: Histogram,
    pub watchers: Gauge,
    pub rendered_bytes: Counter,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Labels {
    route: &'static str,
    code: u16,
}

struct OpenConnections(Arc<Connections>);

pub fn route(path: &str) -> &'static str {
    let is_under =
        |route: &&str| path.strip_prefix(*route).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    ROUTES.into_iter().find(is_under).unwrap_or(NO_ROUTE)
}

impl Metrics {
    pub fn register(registry: &mut Registry, connections: &Arc<Connections>) -> Self {
        let metrics = Self {
            requests: Family::default(),
            durations: Histogram::new(exponential_buckets(0.000_1, 4.0, 9)),
            watchers: Gauge::default(),
            rendered_bytes: Counter::default(),
        };
        let registry = registry.sub_registry_with_prefix("http");
        registry.register("requests", "HTTP requests, and connections refused before one", metrics.requests.clone());
        registry.register(
            "request_duration_seconds",
            "Time until a reply starts, blocking queries left out",
            metrics.durations.clone(),
        );
        registry.register("watchers", "Blocking queries, watches, feeds and streams", metrics.watchers.clone());
        let help = "Bytes of results that were rendered, however many clients they were sent to";
        registry.register("rendered_bytes", help, metrics.rendered_bytes.clone());
        registry.register_collector(Box::new(OpenConnections(Arc::clone(connections))));
        metrics
    }

    pub fn count(&self, route: &'static str, status: StatusCode) {
        self.requests.get_or_create(&Labels { route, code: status.as_u16() }).inc();
    }

    pub fn time(&self, taken: Duration) {
        self.durations.observe(taken.as_secs_f64());
    }
}

impl Collector for OpenConnections {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        gauge(&mut encoder, "connections", "Open HTTP connections.", self.0.count() as f64)?;
        let help = "HTTP connections closed or refused for lack of room.";
        counter(&mut encoder, "connections_shed", help, self.0.shed.load(Relaxed))
    }
}

impl fmt::Debug for OpenConnections {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OpenConnections")
    }
}

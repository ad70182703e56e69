//! Counters for `/metrics`. They outlive a forwarder, so a reload does not reset them.

use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::counter::Counter;

#[derive(Debug, Default)]
pub struct Stats {
    pub(super) hits: Counter,
    pub(super) misses: Counter,
    pub(super) stale_answers: Counter,
    pub(super) upstream_errors: Counter,
    pub(super) refusals: Counter,
    pub(super) loops: Counter,
}

impl Stats {
    pub fn collector(self: &Arc<Self>) -> Box<dyn Collector> {
        Box::new(Arc::clone(self))
    }
}

impl Collector for Stats {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        let mut put = |counter: &Counter, name, help| crate::metrics::counter(&mut encoder, name, help, counter.get());
        put(&self.hits, "forward_cache_hits", "Questions answered by a fresh cache entry.")?;
        put(&self.misses, "forward_cache_misses", "Questions for which the cache had no fresh entry.")?;
        put(
            &self.stale_answers,
            "forward_stale_answers",
            "Expired answers served because the upstreams were slow or failing.",
        )?;
        put(
            &self.upstream_errors,
            "forward_upstream_errors",
            "Times that an upstream failed a question or was too slow for it.",
        )?;
        put(&self.refusals, "forward_refusals", "Questions not sent upstream because max_in_flight was reached.")?;
        put(&self.loops, "forward_loops", "Times that an upstream was found to forward back to this server.")
    }
}

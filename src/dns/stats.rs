//! DNS metrics. Each UDP thread counts on its own, and a scrape adds them up.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

use super::client::Transport;
use super::drops::SocketId;
use super::encode::Summary;
use super::wire::{Code, Type};
use crate::metrics::{counter, counters, gauge};
use crate::net::Connections;

/// Labels come from fixed lists, so no client can add a series.
const TYPES: [&str; 9] = ["A", "AAAA", "SRV", "PTR", "TXT", "SOA", "NS", "ANY", "other"];
const LATENCY_MICROS: [u64; 12] = [10, 25, 50, 100, 250, 1_000, 5_000, 25_000, 100_000, 500_000, 2_500_000, u64::MAX];

#[derive(Default)]
pub struct Stats {
    /// For TCP and for queries that waited.
    pub shared: Arc<Counters>,
    /// TCP, TLS and HTTPS together.
    pub connections: Arc<Connections>,
    /// To the external listener and from clients that are not allowed, so that they evict only each other.
    pub outside_connections: Arc<Connections>,
    threads: Mutex<Vec<(Arc<Counters>, SocketId)>>,
}

#[derive(Default)]
pub struct Counters {
    replies: [[[AtomicU64; Code::NAMES.len()]; TYPES.len()]; Transport::NAMES.len()],
    cut: [AtomicU64; Transport::NAMES.len()],
    stale: AtomicU64,
    ignored: AtomicU64,
    limited: AtomicU64,
    overloaded: AtomicU64,
    latency: [AtomicU64; LATENCY_MICROS.len()],
    latency_nanos: AtomicU64,
}

impl Counters {
    pub fn count_reply(&self, transport: Transport, asked: Type, summary: Summary) {
        let kind = match asked {
            Type::A => 0,
            Type::AAAA => 1,
            Type::SRV => 2,
            Type::PTR => 3,
            Type::TXT => 4,
            Type::SOA => 5,
            Type::NS => 6,
            Type::ANY => 7,
            _ => 8,
        };
        self.replies[transport.position()][kind][summary.code.position()].fetch_add(1, Relaxed);
        if summary.is_cut {
            self.cut[transport.position()].fetch_add(1, Relaxed);
        }
        if summary.is_stale {
            self.stale.fetch_add(1, Relaxed);
        }
    }

    pub fn count_latency(&self, latency: Duration, replies: u64) {
        let bucket = LATENCY_MICROS.partition_point(|bound| u128::from(*bound) < latency.as_micros());
        self.latency[bucket.min(LATENCY_MICROS.len() - 1)].fetch_add(replies, Relaxed);
        self.latency_nanos.fetch_add((latency.as_nanos() as u64).wrapping_mul(replies), Relaxed);
    }

    pub fn count_ignored(&self) {
        self.ignored.fetch_add(1, Relaxed);
    }

    pub fn count_limited(&self) {
        self.limited.fetch_add(1, Relaxed);
    }

    pub fn count_overloaded(&self) {
        self.overloaded.fetch_add(1, Relaxed);
    }
}

impl Stats {
    /// The counters stay after the thread ends, so that totals never fall.
    pub fn add_thread(&self, socket: SocketId) -> Arc<Counters> {
        let counters = Arc::<Counters>::default();
        self.threads().push((Arc::clone(&counters), socket));
        counters
    }

    fn threads(&self) -> MutexGuard<'_, Vec<(Arc<Counters>, SocketId)>> {
        self.threads.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Collector for Stats {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let (mut all, sockets): (Vec<_>, Vec<_>) = self.threads().iter().cloned().unzip();
        all.push(Arc::clone(&self.shared));
        let sum = |pick: &dyn Fn(&Counters) -> &AtomicU64| all.iter().map(|one| pick(one).load(Relaxed)).sum::<u64>();
        let encoder = &mut encoder;

        let mut replies = Vec::new();
        for (transport, transport_name) in Transport::NAMES.into_iter().enumerate() {
            for (kind, type_name) in TYPES.into_iter().enumerate() {
                for (code, code_name) in Code::NAMES.into_iter().enumerate() {
                    let labels = [("transport", transport_name), ("type", type_name), ("code", code_name)];
                    replies.push((labels, sum(&|one| &one.replies[transport][kind][code])));
                }
            }
        }
        counters(
            encoder,
            "dns_queries",
            "Queries that got a reply",
            replies.into_iter().filter(|(_, count)| *count > 0),
        )?;
        let cut = (Transport::NAMES.into_iter().enumerate())
            .map(|(transport, name)| ([("transport", name)], sum(&|one| &one.cut[transport])));
        counters(encoder, "dns_cut_replies", "Replies that left out answers for lack of room", cut)?;
        counter(encoder, "dns_stale_replies", "Replies from stale data", sum(&|one| &one.stale))?;
        counter(encoder, "dns_ignored_packets", "Packets that were not queries", sum(&|one| &one.ignored))?;
        counter(encoder, "dns_rate_limited", "Queries over the rate limit", sum(&|one| &one.limited))?;
        counter(
            encoder,
            "dns_overloaded",
            "Queries failed because too many were waiting",
            sum(&|one| &one.overloaded),
        )?;
        counter(encoder, "dns_kernel_drops", "Packets that found a UDP buffer full", SocketId::drops(&sockets))?;
        let pools = [&self.connections, &self.outside_connections];
        let open: usize = pools.iter().map(|pool| pool.count()).sum();
        gauge(encoder, "dns_connections", "Open TCP, TLS and HTTPS connections", open as f64)?;
        let shed = pools.iter().map(|pool| pool.shed.load(Relaxed)).sum();
        counter(encoder, "dns_connections_shed", "Connections closed or turned away for lack of room", shed)?;

        let bound = |micros: u64| if micros == u64::MAX { f64::INFINITY } else { micros as f64 / 1e6 };
        let buckets: [_; LATENCY_MICROS.len()] =
            std::array::from_fn(|bucket| (bound(LATENCY_MICROS[bucket]), sum(&|one| &one.latency[bucket])));
        let (seconds, count) =
            (sum(&|one| &one.latency_nanos) as f64 / 1e9, buckets.iter().map(|(_, count)| count).sum());
        let help = "Time from reading a query to handing over its reply";
        let mut latency = encoder.encode_descriptor("dns_latency_seconds", help, None, MetricType::Histogram)?;
        latency.encode_histogram::<NoLabelSet>(seconds, count, &buckets, None)
    }
}

impl fmt::Debug for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stats").finish_non_exhaustive()
    }
}

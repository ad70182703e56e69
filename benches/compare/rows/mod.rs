//! The rows that can be asked for by name.

mod baseline;
mod datacenters;
mod dns;
mod fan_out;
mod feed;
mod files;
mod freshness;
mod heavy_http;
mod http;
mod in_use;
mod install;
mod manners;
mod memory;
mod scale;
mod soak;
mod steering;
#[cfg(feature = "xds")]
mod xds;

use crate::lab::Lab;
use crate::report::Finding;

/// Each takes about as long as all the others together, so it runs only when it is named.
pub const LONG: [&str; 2] = ["soak", "install"];

/// It needs a build to compare with.
pub const BASELINE: &str = "baseline";

pub struct Row {
    pub name: &'static str,
    pub about: &'static str,
    pub programs: &'static [&'static str],
    pub run: fn(&Lab) -> Vec<Finding>,
}

const fn row(
    name: &'static str,
    about: &'static str,
    programs: &'static [&'static str],
    run: fn(&Lab) -> Vec<Finding>,
) -> Row {
    Row { name, about, programs, run }
}

/// In the order that they run. Those that need the large Consul come last, since even at rest it
/// takes seconds to collect its garbage.
pub static ROWS: &[Row] = &[
    row("standard", "The standard UDP workload", &["consul", "knotd"], dns::standard),
    row("variants", "Random case, tags, misses and a service of 2,000", &["consul"], dns::variants),
    row("steering", "Zones, aliases and splits", &["consul"], steering::rates),
    row("datacenters", "Another datacenter's names, and `all`", &["consul"], datacenters::rates),
    row("latency", "p99 at half of Knot's top rate", &["consul", "knotd"], dns::latency),
    row("tcp", "Pipelined TCP", &["consul", "knotd"], dns::tcp),
    row("forward", "Cached forwarded answers", &["knotd", "unbound"], dns::forward),
    row("http", "A service's key and its health under wrk", &["consul", "nginx", "wrk"], http::service),
    row("heavy-http", "TCP DNS beside root watchers and /explain", &["consul"], heavy_http::both),
    row("blocking", "TCP DNS beside 1,000 watchers of /v1/health/state/any", &["consul"], heavy_http::blocking),
    row("fresh", "From a write to a changed answer, plain HTTP", &["consul"], freshness::plain),
    row("in-use", "A rolling deploy among 2,000 services, plain HTTP", &["consul"], in_use::medium),
    row("fan-out", "One change to 5,000 watchers and 200 followers", &["consul"], fan_out::both),
    #[cfg(feature = "xds")]
    row("xds", "One change to 1,000 xDS streams, and to one", &["consul"], xds::both),
    row("first-sync", "The bytes of a follower's first sync", &[], feed::first_sync),
    row("resume", "The bytes of a follower's reconnection", &[], feed::resume),
    row("small-file", "Processor time for one small file in a large folder", &[], files::small_file),
    row("feed-memory", "Memory at 100,000 instances from a feed", &[], feed::memory),
    row("file-memory", "Memory at 100,000 instances from files", &[], files::memory),
    row("soak", "Minutes of overload and churn; not part of `all`", &["consul", "knotd"], soak::overload),
    row("large", "Rate and memory at 100,000 instances", &["consul"], scale::quiet),
    row(BASELINE, "Rate and memory beside the build in --baseline", &["consul"], baseline::both_sizes),
    row("churn", "The same under 500 health changes a second", &["consul"], scale::churning),
    row("fresh-tls", "From a write to a changed answer, 10,000 services, TLS", &["consul"], freshness::tls),
    row("in-use-large", "A rolling deploy among 10,000 services, plain HTTP", &["consul"], in_use::large),
    row("memory-tls", "Memory with a watch for each of 10,000 services", &["consul"], freshness::memory_over_tls),
    row("restart", "A start from the state file", &["consul"], scale::restart),
    row("idle", "Processor time at rest", &["consul"], manners::idle),
    row("bulk", "Time in bulk reads under instance churn", &["consul"], manners::bulk),
    row("install", "`cargo install` from nothing; not part of `all`", &[], install::from_nothing),
];

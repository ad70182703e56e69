//! Lowers the bounds on connections and upstream sockets until they fit the limit on open files.

use std::fmt;
use std::num::NonZeroUsize;

use crate::config::Settings;
use crate::net::descriptors::{self, Pool};
use crate::problems::{Reporter, Topic};
use crate::{dns, forward, http, xds};

pub struct Lowered {
    key: &'static str,
    from: usize,
    to: usize,
    default: usize,
}

pub fn fit(settings: &mut Settings) -> Vec<Lowered> {
    let Settings { http, xds, dns, forward, external, .. } = settings;
    let has_external = external.as_ref().is_some_and(|external| !external.listen.is_empty());
    let has_https = dns.tls.as_ref().is_some_and(|tls| !tls.https_listen.is_empty());
    // DNS over HTTPS is relayed to hickory, which takes two more sockets.
    let per_dns_connection = if has_https { 3 } else { 1 };
    let dns_pools = if has_external { 2 } else { 1 };
    let pools = [
        Pool { wanted: http.max_connections.get(), descriptors_each: 1 },
        Pool { wanted: dns.max_connections.get(), descriptors_each: per_dns_connection * dns_pools },
        Pool { wanted: forward.max_in_flight, descriptors_each: forward.sockets_per_question() + dns.consul_dns.len() },
        Pool { wanted: xds.max_streams.get(), descriptors_each: usize::from(!xds.listen.is_empty()) },
    ];
    let sizes = descriptors::divide(descriptors::limit(), pools);
    let [http_size, dns_size, forward_size, xds_size] = sizes;
    http.max_connections = NonZeroUsize::new(http_size).unwrap_or(NonZeroUsize::MIN);
    dns.max_connections = NonZeroUsize::new(dns_size).unwrap_or(NonZeroUsize::MIN);
    forward.max_in_flight = forward_size;
    xds.max_streams = NonZeroUsize::new(xds_size).unwrap_or(NonZeroUsize::MIN);

    let keys = [
        ("http.max_connections", http::Settings::default().max_connections.get()),
        ("dns.max_connections", dns::Settings::default().max_connections.get()),
        ("forward.max_in_flight", forward::Settings::default().max_in_flight),
        ("xds.max_streams", xds::Settings::default().max_streams.get()),
    ];
    let all = keys.into_iter().zip(pools).zip(sizes);
    let all = all.map(|(((key, default), pool), to)| Lowered { key, from: pool.wanted, to, default });
    all.filter(|setting| setting.to < setting.from).collect()
}

/// Logs each. The serious ones are listed as problems for as long as the result is held.
pub fn report(lowered: &[Lowered]) -> Vec<Reporter> {
    let mut reporters = Vec::new();
    for setting in lowered {
        if setting.is_serious() {
            tracing::warn!("{setting}");
            let reporter = Reporter::new(Topic::Limit, setting.key);
            reporter.report(setting);
            reporters.push(reporter);
        } else {
            tracing::info!("{setting}");
        }
    }
    reporters
}

impl Lowered {
    /// The defaults are generous, so a good part of one is no cause for an alert.
    pub fn is_serious(&self) -> bool {
        self.from != self.default || self.to < self.default / 4
    }
}

impl fmt::Display for Lowered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { key, from, to, .. }, limit) = (self, descriptors::limit());
        write!(
            f,
            "{key} is lowered from {from} to {to}, to fit the limit of {limit} open files; \
             raise that limit (LimitNOFILE, ulimit -n), or set the lower value"
        )
    }
}

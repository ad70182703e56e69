//! The settings in force, with the forwarders that they describe.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Context;

use super::settings::{External, Settings};
use crate::forward::{self, Forwarder};
use crate::key::Domain;

#[derive(Clone)]
pub struct Upstreams {
    /// For names outside our zones.
    pub resolver: Arc<Forwarder>,
    /// For the forms of our own names that only Consul's DNS knows.
    pub consul_dns: Arc<Forwarder>,
}

/// What a reload replaces.
pub struct Config {
    pub(super) settings: Settings,
    pub(super) upstreams: Upstreams,
    pub(super) is_forwarding: bool,
    pub(super) external_name_servers: Vec<Domain>,
    pub(super) has_external_listener: bool,
    pub(super) logs_queries: bool,
}

impl Upstreams {
    /// `own` is where we listen, which must not be an upstream.
    pub fn new(
        dns: &Settings,
        forward: &forward::Settings,
        own: &[SocketAddr],
        stats: &Arc<forward::Stats>,
    ) -> anyhow::Result<Self> {
        let upstreams = dns.consul_dns.iter().copied().map(forward::Upstream::Address).collect();
        let consul_dns =
            forward::Settings { upstreams, max_in_flight: forward.max_in_flight, ..forward::Settings::default() };
        Ok(Self {
            resolver: Forwarder::new(forward, own, Arc::clone(stats))?,
            consul_dns: Forwarder::new(&consul_dns, own, Arc::clone(stats)).context("[dns] consul_dns")?,
        })
    }
}

impl Config {
    pub fn new(settings: &Settings, external: Option<&External>, logs_queries: bool, upstreams: Upstreams) -> Self {
        Self {
            settings: settings.clone(),
            is_forwarding: upstreams.resolver.is_enabled(),
            upstreams,
            external_name_servers: external.map(|external| external.name_servers.clone()).unwrap_or_default(),
            has_external_listener: external.is_some_and(|external| !external.listen.is_empty()),
            logs_queries,
        }
    }
}

//! Resolves the host names of the sources themselves. The system's resolver comes last, because
//! it may well be keyway.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use async_trait::async_trait;

use crate::directory::Directory;
use crate::dns::Upstreams;
use crate::forward;
use crate::key::{Domain, Key, is_host_name, wire_labels};
use crate::lookup::{Asker, Health, Hit, View};
use crate::source::{Fault, Resolver};

const SYSTEM_TIMEOUT: Duration = Duration::from_secs(5);

pub struct OwnResolver {
    directory: Arc<Directory>,
    upstreams: ArcSwap<Upstreams>,
}

impl OwnResolver {
    pub fn new(directory: Arc<Directory>, upstreams: Upstreams) -> Self {
        Self { directory, upstreams: ArcSwap::from_pointee(upstreams) }
    }

    pub fn set_upstreams(&self, upstreams: Upstreams) {
        self.upstreams.store(Arc::new(upstreams));
    }

    /// Health is ignored: what is held may be old, and failover finds the servers that work.
    fn in_catalog(&self, key: &Key<'_>) -> Vec<IpAddr> {
        let snapshot = self.directory.catalog.snapshot();
        match View::new(&snapshot).lookup(key, Asker { health: Some(Health::Any), ..Asker::default() }) {
            Ok(Hit::Instances(found)) => found.served().iter().flat_map(|one| one.addresses().iter()).collect(),
            Ok(Hit::Node(found)) => found.addresses.iter().collect(),
            Ok(Hit::Addr(addresses)) => addresses.iter().collect(),
            _ => Vec::new(),
        }
    }
}

#[async_trait]
impl Resolver for OwnResolver {
    async fn resolve(&self, host: &str) -> Result<Vec<IpAddr>, Fault> {
        let name = host.trim_end_matches('.').to_ascii_lowercase();
        let wire: Vec<u8> = if is_host_name(&name) { wire_labels(&name).chain([0]).collect() } else { Vec::new() };
        let upstreams = self.upstreams.load_full();
        let rules = Arc::clone(&self.directory.catalog.load().rules);
        let is_in_forwarded_zone =
            |domain: &Domain| wire.ends_with(domain.wire()) && upstreams.resolver.has_zone_inside(domain.wire(), &wire);
        let own_domains: Vec<_> =
            rules.domains.iter().filter(|domain| !is_in_forwarded_zone(domain)).cloned().collect();
        let key = Key::from_name(&name, &own_domains);
        let mut ips = in_hosts_file(&tokio::fs::read_to_string("/etc/hosts").await.unwrap_or_default(), &name);
        if let (true, Some(key)) = (ips.is_empty(), &key) {
            ips = self.in_catalog(key);
        }

        let forwarder = if key.is_some() { &upstreams.consul_dns } else { &upstreams.resolver };
        let is_forwarded = forwarder.covers(&wire);
        // A name without a dot, or one that the upstreams lack, needs the search list, which only the system has.
        if ips.is_empty() && is_forwarded && name.contains('.') {
            match forwarder.addresses(&name).await {
                Ok(found) => ips = found,
                Err(forward::Error::NoAddress(_) | forward::Error::NoServerYet) => {}
                Err(error) => return Err(Fault::new(format!("cannot resolve {host}: {error}"))),
            }
        }
        if ips.is_empty()
            && let Ok(Ok(found)) = tokio::time::timeout(SYSTEM_TIMEOUT, tokio::net::lookup_host((host, 0))).await
        {
            ips.extend(found.map(|address| address.ip()));
        }

        if ips.is_empty() {
            let remedy = match key {
                Some(_) => "it is one of keyway's own names, so also give an IP address, or set [dns] consul_dns",
                None => "check its spelling, the network, and --forward if keyway is this host's resolver",
            };
            return Err(Fault::new(format!("cannot resolve {host}: {remedy}")));
        }
        Ok(ips)
    }
}

fn in_hosts_file(text: &str, name: &str) -> Vec<IpAddr> {
    let of_line = |line: &str| {
        let mut fields = line.split('#').next()?.split_whitespace();
        fields.next()?.parse().ok().filter(|_| fields.any(|known| known.eq_ignore_ascii_case(name)))
    };
    text.lines().filter_map(of_line).collect()
}

#[test]
fn the_hosts_file_gives_every_address_of_a_name() {
    let text = "127.0.0.1 localhost\r\n10.0.0.1\tc1 Consul # c2\n# 10.0.0.9 consul\nfd00::2 consul\n";
    assert_eq!(in_hosts_file(text, "consul"), ["10.0.0.1", "fd00::2"].map(|ip| ip.parse::<IpAddr>().unwrap()));
    assert!(in_hosts_file(text, "c2").is_empty());
}

//! The agent's `recursors`, which become `forward.upstreams`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use humantime_serde::Serde;

use super::Import;
use super::agent::Setting;
use crate::forward::{self, Upstream};
use crate::key::is_host_name;
use crate::net::template;

const DNS_PORT: u16 = 53;

impl Import<'_> {
    pub(super) fn recursors(&mut self, forward: &mut forward::Settings) -> anyhow::Result<()> {
        let mut settings = self.agent.take_all("recursors");
        // Before Consul 1.0, one more could be given under this key.
        settings.extend(self.agent.take("recursor"));
        settings.retain(|setting| self.holds(setting, "forward.upstreams"));

        let mut unresolved = Vec::new();
        for setting in &settings {
            for recursor in listed_in(setting)? {
                match address_of(&recursor, setting)?.map(Upstream::Address) {
                    Some(known) if forward.upstreams.contains(&known) => {}
                    Some(upstream) => forward.upstreams.push(upstream),
                    None => unresolved.push((setting, recursor)),
                }
            }
        }
        for (setting, name) in unresolved {
            let reason = format!("{name:?} does not resolve; add it to /etc/hosts, or give its IP address");
            // With no upstream, every other name would fail until someone noticed. An exit gets keyway restarted.
            if forward.upstreams.is_empty() {
                return Err(setting.error(reason));
            }
            self.warnings.push(setting.not_applied(&reason));
        }

        // Consul's limit is for each recursor, and keyway's for all together.
        if let Some(each) = self.value::<Serde<Duration>>("dns_config.recursor_timeout", "forward.timeout")? {
            let count = u32::try_from(forward.upstreams.len().max(1)).unwrap_or(u32::MAX);
            forward.timeout = each.saturating_mul(count).clamp(Duration::from_millis(10), Duration::from_mins(1));
        }
        Ok(())
    }
}

/// An entry of the list may stand for several recursors, with spaces between them.
fn listed_in(setting: &Setting) -> anyhow::Result<Vec<String>> {
    let mut recursors = Vec::new();
    for entry in setting.read::<Vec<String>>()? {
        let expanded = template::expand(&entry).map_err(|unusable| setting.error(unusable))?;
        recursors.extend(expanded.split_whitespace().map(str::to_owned));
    }
    Ok(recursors)
}

/// `None` for a host name that does not resolve. As in Consul, a name is resolved once, to one address, IPv4 first.
fn address_of(recursor: &str, setting: &Setting) -> anyhow::Result<Option<SocketAddr>> {
    if let Ok(Upstream::Address(address)) = recursor.parse() {
        return Ok(Some(address));
    }
    let (host, port) =
        recursor.split_once(':').map_or((recursor, Some(DNS_PORT)), |(host, port)| (host, port.parse().ok()));
    let Some(port) = port.filter(|port| *port != 0 && is_host_name(host.trim_end_matches('.'))) else {
        return Err(setting.error(format!("{recursor:?} is not an IP address or a host name, with an optional port")));
    };
    Ok((host, port).to_socket_addrs().into_iter().flatten().min_by_key(SocketAddr::is_ipv6))
}

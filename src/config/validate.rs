//! What the types alone cannot refuse, and would otherwise fail or mislead later.

use std::net::SocketAddr;
use std::time::Duration;

use super::Settings;
use crate::catalog::{Address, SourceId};
use crate::http::Listen;
use crate::key::is_host_name;
use crate::lookup::policy::{Overrides, SHORTEST_PROBE_INTERVAL};
use crate::xds;

/// RFC 2181, section 8.
const MAX_TTL: Duration = Duration::from_secs(i32::MAX as u64);

/// The dotted key at fault, and the remedy.
type Verdict = Result<(), (String, String)>;

fn require(holds: bool, key: &str, remedy: impl Into<String>) -> Verdict {
    if holds { Ok(()) } else { Err((key.to_owned(), remedy.into())) }
}

pub fn settings(settings: &Settings) -> Verdict {
    settings.datacenter.iter().try_for_each(|name| datacenter("datacenter", name))?;
    require(!settings.host.node.is_empty(), "node", "it is empty: give this host's node name, or leave the key out")?;
    let has_state_dir = settings.state_dir.as_ref().is_none_or(|folder| !folder.as_os_str().is_empty());
    require(has_state_dir, "state_dir", "it is empty: give a folder, or leave the key out")?;
    let can_save = !settings.http.save_kv || settings.state_dir.is_some();
    require(can_save, "http.save_kv", "there is nowhere to save: set state_dir too")?;
    let too_many = format!("there are more than {} sources: join or remove some", SourceId::LIMIT);
    require(settings.sources.len() <= SourceId::LIMIT, "source", too_many)?;
    let can_serve_xds = cfg!(feature = "xds") || settings.xds.listen.is_empty();
    require(can_serve_xds, "xds.listen", "this keyway was built without xDS: build it with the feature \"xds\"")?;
    domains(settings)?;
    dns(settings)?;
    listeners(settings)?;
    zones(settings)?;
    let has_own_file =
        settings.http.admin_token_file.is_none() || settings.http.admin_token_file != settings.http.token_file;
    require(
        has_own_file,
        "http.admin_token_file",
        "it is also token_file, so every reader could drain: give it a token of its own",
    )?;
    policy("defaults", &settings.defaults)?;
    let mut tables = settings.services.iter();
    tables.try_for_each(|(pattern, table)| policy(&format!("services.{}", pattern.as_str()), table))
}

/// Settings that work, but not as their author may expect.
pub fn warnings(settings: &Settings) -> Vec<String> {
    let are_drains_unsaved = settings.http.admin_token_file.is_some() && settings.state_dir.is_none();
    let is_xds_unused = settings.xds.listen.is_empty() && settings.xds != xds::Settings::default();
    let all = [
        (are_drains_unsaved, "drains will not outlast a restart: set state_dir"),
        (is_xds_unused, "[xds] has no effect, since nothing listens: set xds.listen or --xds"),
    ];
    all.into_iter().filter(|(applies, _)| *applies).map(|(_, warning)| warning.to_owned()).collect()
}

fn zones(settings: &Settings) -> Verdict {
    let empty = "it is empty: give a name, or leave the key out";
    require(settings.zone.as_ref().is_none_or(|zone| !zone.is_empty()), "zone", empty)?;
    require(!settings.zone_meta.is_empty(), "zone_meta", empty)?;
    let mut owners = std::collections::BTreeMap::new();
    for (zone, networks) in &settings.zones {
        require(!zone.trim().is_empty(), "zones", "a zone's name is empty: give it one")?;
        for network in networks.iter().map(|network| network.0.trunc()) {
            if let Some(other) = owners.insert(network, zone).filter(|other| *other != zone) {
                return require(
                    false,
                    &format!("zones.{zone}"),
                    format!("{network} is also in zone {other:?}: keep it in one"),
                );
            }
        }
    }
    Ok(())
}

fn datacenter(key: &str, name: &str) -> Verdict {
    let remedy =
        format!("{name:?} is not a datacenter's name: write 1 to 63 letters, digits, - and _, such as \"dc1\"");
    require(is_host_name(name) && !name.contains('.'), key, remedy)
}

fn domains(settings: &Settings) -> Verdict {
    let mut seen = vec![&settings.domain];
    let others = (settings.alt_domains.iter().map(|domain| ("alt_domains", domain)))
        .chain([("cluster_domain", &settings.cluster_domain)])
        .chain(settings.external.iter().map(|external| ("external.domain", &external.domain)));
    for (key, domain) in others {
        let remedy = format!(
            "\"{domain}\" is given twice: domain, alt_domains, cluster_domain and external.domain must all differ"
        );
        require(!seen.contains(&domain), key, remedy)?;
        seen.push(domain);
    }
    Ok(())
}

fn dns(Settings { dns, .. }: &Settings) -> Verdict {
    require(dns.max_udp_size >= 512, "dns.max_udp_size", "every client takes 512 bytes: set it to 512 or more")?;
    require(!dns.idle_timeout.is_zero(), "dns.idle_timeout", "0 would close every connection: try \"30s\"")?;
    let listens = dns.tls.as_ref().is_none_or(|tls| !tls.listen.is_empty() || !tls.https_listen.is_empty());
    require(listens, "dns.tls", "nothing listens: add `listen` or `https_listen`")?;
    [
        ("dns.negative_ttl", dns.negative_ttl),
        ("dns.node_ttl", dns.node_ttl),
        ("dns.idle_timeout", dns.idle_timeout),
        ("dns.soa.refresh", dns.soa.refresh),
        ("dns.soa.retry", dns.soa.retry),
        ("dns.soa.expire", dns.soa.expire),
    ]
    .into_iter()
    .try_for_each(|(key, time)| lifetime(key, time))
}

fn lifetime(key: &str, time: Duration) -> Verdict {
    require(time <= MAX_TTL, key, format!("it is too long: the most is \"{}s\"", MAX_TTL.as_secs()))
}

/// UDP sockets share their port by design, so a repeated address would not always fail to bind.
fn listeners(settings: &Settings) -> Verdict {
    let http: Vec<_> = (settings.http.listen.iter())
        .filter_map(|listen| if let Listen::Tcp(address) = listen { Some(*address) } else { None })
        .collect();
    let mut lists: Vec<(&str, &[SocketAddr])> =
        vec![("dns.listen", &settings.dns.listen), ("http.listen", &http), ("xds.listen", &settings.xds.listen)];
    if let Some(tls) = &settings.dns.tls {
        lists.extend([("dns.tls.listen", &*tls.listen), ("dns.tls.https_listen", &*tls.https_listen)]);
    }
    lists.extend(settings.external.iter().map(|external| ("external.listen", &*external.listen)));
    let mut seen = std::collections::BTreeMap::new();
    for (key, addresses) in lists {
        for address in addresses.iter().filter(|address| address.port() != 0) {
            if let Some(first) = seen.insert(address, key) {
                return require(
                    false,
                    key,
                    format!("{address} is already in {first}: give each listener its own port"),
                );
            }
        }
    }
    Ok(())
}

fn policy(table: &str, policy: &Overrides) -> Verdict {
    let key = |name: &str| format!("{table}.{name}");
    lifetime(&key("ttl"), policy.ttl.unwrap_or_default())?;
    lifetime(&key("grace"), policy.grace.unwrap_or_default())?;
    lifetime(&key("hold_down"), policy.hold_down.unwrap_or_default())?;
    let is_paced = policy.probe_interval.is_none_or(|interval| interval >= SHORTEST_PROBE_INTERVAL);
    require(is_paced, &key("probe_interval"), "it is too short: write \"100ms\" or more, such as \"5s\"")?;
    policy.failover.iter().flatten().try_for_each(|name| datacenter(&key("failover"), name))?;
    policy.external_addresses.iter().flatten().try_for_each(|address| {
        let is_valid = !matches!(address, Address::Host(host) if !is_host_name(host.trim_end_matches('.')));
        require(is_valid, &key("external_addresses"), format!("\"{address}\" is not an IP address or a host name"))
    })
}

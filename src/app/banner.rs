//! What `serve` prints when it has started: where it listens, what it mirrors, and what to try.

use std::io::Write;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use super::listeners::{Listeners, Role};
use crate::config::Settings;
use crate::dns::Face;
use crate::forward::Forwarder;
use crate::http::Listen;
use crate::key::{DEFAULT_NAMESPACE, Key, Scope, is_host_name};
use crate::lookup::Snapshot;
use crate::source::Kind;

pub fn print(settings: &Settings, listeners: &Listeners, forwarder: &Forwarder, snapshot: &Snapshot) {
    let scheme = settings.http.scheme();
    let mut lines: Vec<(&str, String)> = Vec::new();
    lines.extend(listeners.places().map(|place| match (place.role, &place.actual) {
        (Role::Dns(Face::Internal), at) => ("dns", format!("{at} (UDP and TCP)")),
        (Role::Dns(Face::External), at) => ("external", format!("{at} (UDP and TCP)")),
        (Role::DnsOverTls, at) => ("dot", at.to_string()),
        (Role::DnsOverHttps, at) => ("doh", at.to_string()),
        (Role::Http, Listen::Tcp(at)) => ("http", format!("{scheme}://{at}")),
        (Role::Http, at) => ("http", at.to_string()),
        #[cfg(feature = "xds")]
        (Role::Xds, at) => ("xds", at.to_string()),
    }));
    lines.extend(
        settings.sources.iter().map(|source| ("source", format!("{}: {}", source.name, source.kind.describe()))),
    );
    lines.extend(forwarder.is_enabled().then(|| ("forward", forwarder.describe())));
    lines.extend(settings.state_dir.as_ref().map(|folder| ("state", folder.display().to_string())));

    let service = example_service(settings, snapshot);
    let key = Key::service(Scope::default(), &service);
    let first = |role| listeners.places().find(|place| place.role == role);
    if let Some(at) = first(Role::Dns(Face::Internal)).and_then(|place| place.address()).map(reachable) {
        let name = key.name(&settings.domain).unwrap_or_default();
        lines.push(("try", format!("dig @{} -p {} {name} SRV", at.ip(), at.port())));
    }
    lines.extend(first(Role::Http).map(|place| match &place.actual {
        Listen::Tcp(at) => ("try", format!("curl {scheme}://{}{key}", reachable(*at))),
        Listen::Unix(path) => ("try", format!("curl --unix-socket {} http://localhost{key}", path.display())),
    }));

    let text: String = lines.into_iter().map(|(kind, rest)| format!("{kind:<9}{rest}\n")).collect();
    // A closed standard output is no reason to stop serving.
    std::io::stdout().write_all(text.as_bytes()).ok();
}

/// The largest service that is already known and has a name that needs no quoting, else a likely one.
fn example_service(settings: &Settings, snapshot: &Snapshot) -> String {
    let known =
        snapshot.local.services(DEFAULT_NAMESPACE).map(|service| (service.endpoints.len(), &service.service.id.name));
    let named = known.filter(|(_, name)| is_host_name(name) && !name.contains('.'));
    let has_consul = settings.sources.iter().any(|source| matches!(source.kind, Kind::Consul(_)));
    named.max().map_or(if has_consul { "consul" } else { "web" }, |(_, name)| name).to_owned()
}

fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    address
}

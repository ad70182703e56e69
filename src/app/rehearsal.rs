//! What a start or a reload would make of the settings, found without disturbing a running keyway.

use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Context, ensure};
use nix::unistd::{AccessFlags, access};

use super::bind;
use super::listeners::{Role, port_for, wanted};
use crate::config::Settings;
use crate::http::Listen;

/// Where plain DNS would be served. No upstream may be one of these.
pub fn dns_addresses(settings: &Settings) -> Vec<SocketAddr> {
    let plain_dns = wanted(settings).into_iter().filter_map(|listener| match listener {
        (Role::Dns(_), Listen::Tcp(address)) => Some(address),
        _ => None,
    });
    plain_dns.flat_map(|address| port_for(address, settings).addresses()).collect()
}

/// A warning for each forwarded zone that can never apply.
pub fn unused_zones(settings: &Settings) -> Vec<String> {
    let own_domains = || settings.alt_domains.iter().chain([&settings.domain]);
    let unused = settings.forward.zones.keys().filter(|zone| own_domains().any(|own| own.wire() == zone.wire()));
    let warning = |zone| {
        format!(
            "forward.zones.\"{zone}\" is not used, because keyway answers that domain itself: \
             forward a zone inside it, or change the domain"
        )
    };
    unused.map(warning).collect()
}

/// Fails if this host lacks an address or a folder that the settings need. Whether a port is free
/// is not tried, since the running keyway holds its own.
pub fn check_host(settings: &Settings) -> anyhow::Result<()> {
    for (_, listen) in wanted(settings) {
        match &listen {
            Listen::Tcp(address) => bind::check_address(*address)?,
            Listen::Unix(path) => bind::check_socket_path(path)?,
        }
    }
    if let Some(folder) = &settings.state_dir {
        check_creatable(folder).with_context(|| {
            format!("cannot use {} as state_dir: give a folder that this user can write to", folder.display())
        })?;
    }
    Ok(())
}

fn check_creatable(folder: &Path) -> anyhow::Result<()> {
    let existing = folder.ancestors().find(|path| path.exists()).unwrap_or(Path::new("."));
    ensure!(existing.is_dir(), "{} is not a folder", existing.display());
    Ok(access(existing, AccessFlags::W_OK | AccessFlags::X_OK)?)
}

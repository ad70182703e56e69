//! Turns configured upstreams into server addresses: reads resolv.conf files, and leaves out
//! this server itself.

use std::io::Read;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::settings::{Upstream, parse_address};

const MAX_FILE_BYTES: usize = 64 * 1024;

/// The distinct servers in the order given. `own` holds our DNS listeners.
pub(super) fn servers(upstreams: &[Upstream], own: &[SocketAddr]) -> Result<Vec<SocketAddr>> {
    let mut servers = Vec::new();
    for upstream in upstreams {
        let mut listed = match upstream {
            Upstream::Address(address) => {
                ensure!(
                    !is_own(*address, own),
                    "upstream {address} is this server's own DNS address: \
                     forward to another resolver"
                );
                vec![*address]
            }
            Upstream::ResolvConf(path) => read_resolv_conf(path)?,
        };
        listed.retain(|&address| !is_own(address, own));
        for address in listed {
            if !servers.contains(&address) {
                servers.push(address);
            }
        }
    }
    let files = || upstreams.iter().map(Upstream::to_string);
    ensure!(
        upstreams.is_empty() || !servers.is_empty(),
        "{} lists no nameserver other than this server: forward to a resolver's address, or to \
         a file that lists one (with systemd-resolved, /run/systemd/resolve/resolv.conf)",
        files().collect::<Vec<_>>().join(", ")
    );
    Ok(servers)
}

fn read_resolv_conf(path: &Path) -> Result<Vec<SocketAddr>> {
    let file = path.display();
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|f| f.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read upstreams from {file} (give a resolv.conf or an IP address)"))?;
    ensure!(bytes.len() <= MAX_FILE_BYTES, "{file} is over 64 KiB: give a resolv.conf or an IP address");

    let text = crate::text::decode(&bytes);
    let mut addresses = Vec::new();
    for (line, number) in text.lines().zip(1..) {
        match nameserver(line) {
            Ok(address) => addresses.extend(address),
            // The C library skips such a line too, so the host may have lived with it for years.
            Err(value) => tracing::warn!("{file}:{number}: skipping {value:?}, which is no IP address"),
        }
    }
    Ok(addresses)
}

/// `None` for a line that is about something else. An error holds the value that is no address.
fn nameserver(line: &str) -> Result<Option<SocketAddr>, String> {
    let (config, _) = resolv_conf::Config::parse_with_errors(line.as_bytes());
    let value = match (config.nameservers.first(), line.trim_start().strip_prefix("nameserver")) {
        (Some(server), _) => server.to_string(),
        // The library refuses a port, and an interface whose name has punctuation, as in fe80::1%br-lan.
        (None, Some(rest)) => rest.trim_start().split([' ', '\t', '#', ';']).next().unwrap_or_default().to_owned(),
        (None, None) => return Ok(None),
    };
    parse_address(&value).map(Some).ok_or(value)
}

fn is_own(server: SocketAddr, own: &[SocketAddr]) -> bool {
    // Packets for the unspecified address go to loopback.
    let ip = match server.ip().to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    own.iter()
        .filter(|listener| listener.port() == server.port())
        .map(|listener| listener.ip().to_canonical())
        .any(|bound| bound == ip || bound.is_unspecified() && bound.is_ipv4() == ip.is_ipv4() && is_local(ip))
}

fn is_local(ip: IpAddr) -> bool {
    ip.is_loopback()
        || nix::ifaddrs::getifaddrs().into_iter().flatten().filter_map(|interface| interface.address).any(|address| {
            match ip {
                IpAddr::V4(ip) => address.as_sockaddr_in().is_some_and(|a| a.ip() == ip),
                IpAddr::V6(ip) => address.as_sockaddr_in6().is_some_and(|a| a.ip() == ip),
            }
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from_file(content: &[u8], own: &str) -> Result<Vec<String>> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, content)?;
        let found = servers(&[Upstream::ResolvConf(file.path().into())], &[own.parse()?])?;
        Ok(found.iter().map(ToString::to_string).collect())
    }

    #[test]
    fn reads_a_file_as_people_save_it() {
        let content = b"\xef\xbb\xbfnameserver 192.0.2.1\r\n# caf\xe9\r\n;nameserver 192.0.2.9\r\n\
            search example\r\n  nameserver\t192.0.2.2# office\r\nnameserver oops\r\nnameserver\r\n\
            nameserver 127.0.0.1\r\nnameserver 192.0.2.1\r\nnameserver fe80::1%7";
        assert_eq!(from_file(content, "127.0.0.1:53").unwrap(), ["192.0.2.1:53", "192.0.2.2:53", "[fe80::1%7]:53"]);
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_scope_may_name_an_interface() {
        let found = from_file(b"nameserver fe80::1%lo", "127.0.0.1:53");
        assert_eq!(found.unwrap(), ["[fe80::1%1]:53"]);
    }

    #[test]
    fn a_file_that_lists_only_us_is_an_error() {
        let error = from_file(b"nameserver 127.0.0.53\n", "0.0.0.0:53").unwrap_err();
        assert!(error.to_string().contains("no nameserver other than"));
    }

    #[test]
    fn knows_its_own_listeners() {
        for (server, listener, expected) in [
            ("127.0.0.1:53", "127.0.0.1:53", true),
            ("0.0.0.0:53", "127.0.0.1:53", true),
            ("[::ffff:127.0.0.1]:53", "127.0.0.1:53", true),
            ("[::1]:53", "[::]:53", true),
            ("127.0.0.53:53", "127.0.0.1:53", false),
            ("127.0.0.1:54", "0.0.0.0:53", false),
            ("[::1]:53", "0.0.0.0:53", false),
            ("203.0.113.77:53", "0.0.0.0:53", false),
        ] {
            let found = servers(&[server.parse().unwrap()], &[listener.parse().unwrap()]);
            assert_eq!(found.is_err(), expected, "{server} on {listener}");
        }
    }
}

//! A resolv.conf as a list of upstreams. DHCP clients and VPNs write it late, and rewrite it.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};

use super::lock;
use super::own::is_own;
use super::settings::parse_address;
use crate::problems::{Reporter, Topic};
use crate::reread::Reread;

pub(super) struct ResolvConf(Reread<Vec<SocketAddr>>);

struct Reader {
    path: PathBuf,
    own: Vec<SocketAddr>,
    no_server: Reporter,
    /// `None` before the first read.
    last: Option<Listing>,
}

#[derive(Clone, Default, PartialEq)]
struct Listing {
    servers: Vec<SocketAddr>,
    /// The numbers and values of `nameserver` lines that hold no address.
    skipped: Vec<(usize, String)>,
}

impl ResolvConf {
    /// `own` holds our DNS listeners, which are left out.
    pub fn open(path: &Path, own: &[SocketAddr]) -> Result<Self> {
        let no_server = Reporter::new(Topic::Upstream, path.display());
        let reader = Mutex::new(Reader { path: path.to_owned(), own: own.to_vec(), no_server, last: None });
        Reread::new("list of upstreams", move || lock(&reader).read()).map(Self)
    }

    /// Empty until the file first lists a server. After that, the last list that had one.
    pub fn servers(&self) -> Vec<SocketAddr> {
        self.0.current()
    }
}

impl Reader {
    fn read(&mut self) -> Result<Vec<SocketAddr>> {
        let file = self.path.display();
        let mut listing = if is_yet_to_be_written(&self.path) {
            Listing::default()
        } else {
            let context = || format!("cannot read upstreams from {file} (give a resolv.conf or an IP address)");
            parse(&crate::text::read_lossy(&self.path, 1).with_context(context)?)
        };
        listing.servers.retain(|&server| !is_own(server, &self.own));

        let had_servers = self.last.as_ref().is_some_and(|last| !last.servers.is_empty());
        ensure!(!had_servers || !listing.servers.is_empty(), "{file} lists no nameserver other than this server");
        if self.last.as_ref() != Some(&listing) {
            self.announce(&listing);
        }
        Ok(self.last.insert(listing).servers.clone())
    }

    fn announce(&self, listing: &Listing) {
        let file = self.path.display();
        for (number, value) in &listing.skipped {
            // The C library skips such a line too, so the host may have lived with it for years.
            tracing::warn!("{file}:{number}: skipping {value:?}, which is no IP address");
        }
        if listing.servers.is_empty() {
            let message = format!(
                "{file} lists no nameserver other than this server yet; if none is to come, forward to a \
                 resolver's address, or to a file that lists one (with systemd-resolved, \
                 /run/systemd/resolve/resolv.conf)"
            );
            tracing::warn!("{message}");
            self.no_server.report(message);
        } else {
            self.no_server.clear();
        }
    }
}

/// Network managers create their files under /run during boot, and /etc/resolv.conf links there.
/// Any other missing file is more likely a mistyped path.
fn is_yet_to_be_written(path: &Path) -> bool {
    let is_missing = path.try_exists().is_ok_and(|exists| !exists);
    is_missing && (path.is_symlink() || path.starts_with("/run") || path.starts_with("/var/run"))
}

fn parse(text: &str) -> Listing {
    let mut listing = Listing::default();
    for (value, number) in text.lines().zip(1..).filter_map(|(line, number)| Some((nameserver(line)?, number))) {
        match parse_address(&value) {
            Some(server) => listing.servers.push(server),
            None => listing.skipped.push((number, value)),
        }
    }
    listing
}

/// The value of a `nameserver` line.
fn nameserver(line: &str) -> Option<String> {
    let (config, _) = resolv_conf::Config::parse_with_errors(line.as_bytes());
    if let Some(server) = config.nameservers.first() {
        return Some(server.to_string());
    }
    // The library refuses a port, and an interface whose name has punctuation, as in fe80::1%br-lan.
    let rest = line.trim_start().strip_prefix("nameserver")?;
    rest.trim_start().split([' ', '\t', '#', ';']).next().map(str::to_owned)
}

//! The `[http]` table.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::ensure;
use serde::{Deserialize, Serialize};
use tokio_rustls::TlsAcceptor;

use crate::net::AllowList;
use crate::net::tls::ServerTls;
use crate::secret::SecretFile;

const LONGEST_TIMEOUT: Duration = Duration::from_hours(24);

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub listen: Vec<Listen>,
    /// Without it, the umask decides.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub socket_mode: Option<SocketMode>,
    pub allow: AllowList,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token_file: Option<PathBuf>,
    /// Without it, nothing can be drained.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admin_token_file: Option<PathBuf>,
    pub max_connections: NonZeroUsize,
    /// Blocking queries, watches, feeds and streamed replies together.
    pub max_watchers: NonZeroUsize,
    /// For the next request's headers to arrive in full.
    #[serde(with = "humantime_serde")]
    pub idle_timeout: Duration,
    /// For a client to take any more of a reply.
    #[serde(with = "humantime_serde")]
    pub write_timeout: Duration,
    /// `?passing` in Consul's API gives what DNS would serve.
    pub consul_policy: bool,
    /// The replies held from Consul's key-value store are also written to `state_dir`.
    pub save_kv: bool,
    /// Applies to every TCP listener.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<ServerTls>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub enum Listen {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

/// The permissions of a unix socket's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct SocketMode(u32);

/// Settings whose files have been read, so that putting them in force cannot fail.
pub struct Checked {
    pub(super) plain: Settings,
    pub(super) token: Option<SecretFile>,
    pub(super) admin_token: Option<SecretFile>,
    pub(super) tls: Option<TlsAcceptor>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            listen: vec![Listen::Tcp((Ipv4Addr::LOCALHOST, 8680).into())],
            socket_mode: None,
            allow: AllowList::default(),
            token_file: None,
            admin_token_file: None,
            max_connections: const { NonZeroUsize::new(16_384).unwrap() },
            max_watchers: const { NonZeroUsize::new(10_000).unwrap() },
            idle_timeout: Duration::from_secs(75),
            write_timeout: Duration::from_secs(30),
            consul_policy: false,
            save_kv: false,
            tls: None,
        }
    }
}

impl Settings {
    pub fn check(&self) -> anyhow::Result<Checked> {
        for (key, timeout) in [("idle_timeout", self.idle_timeout), ("write_timeout", self.write_timeout)] {
            let is_usable = !timeout.is_zero() && timeout <= LONGEST_TIMEOUT;
            ensure!(is_usable, "http.{key} must be above zero and at most 24h, such as \"30s\"");
        }
        Ok(Checked {
            plain: self.clone(),
            token: self.token_file.as_deref().map(SecretFile::open_rotating).transpose()?,
            admin_token: self.admin_token_file.as_deref().map(SecretFile::open_rotating).transpose()?,
            tls: self.tls.as_ref().map(|tls| tls.acceptor("http/1.1")).transpose()?,
        })
    }

    /// `http` or `https`, for TCP listeners.
    pub fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    /// Watchers never get the last eighth of the connections, so plain requests always have room.
    pub(super) fn watcher_limit(&self) -> usize {
        let connections = self.max_connections.get();
        self.max_watchers.get().min(connections - connections / 8)
    }
}

impl SocketMode {
    pub fn bits(self) -> u32 {
        self.0
    }
}

impl TryFrom<String> for SocketMode {
    type Error = String;

    /// TOML's `0o660` arrives here as 432. Read as octal, no usual mode written that way would let its owner in.
    fn try_from(text: String) -> Result<Self, String> {
        match u32::from_str_radix(&text, 8) {
            Ok(bits @ 0o600..=0o777) => Ok(Self(bits)),
            _ => Err("write a mode from \"0600\" to \"0777\" in quotes, such as \"0660\"".into()),
        }
    }
}

impl From<SocketMode> for String {
    fn from(mode: SocketMode) -> Self {
        format!("{:04o}", mode.0)
    }
}

impl FromStr for Listen {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().strip_prefix("unix://") {
            Some(path) if !path.is_empty() => Ok(Self::Unix(path.into())),
            _ => text.trim().parse().map(Self::Tcp).map_err(|_| {
                format!("{text:?} is not an address to listen on: write 127.0.0.1:8680, [::1]:8680 or unix:///path")
            }),
        }
    }
}

impl TryFrom<String> for Listen {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Listen> for String {
    fn from(listen: Listen) -> Self {
        listen.to_string()
    }
}

impl fmt::Display for Listen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(f),
            Self::Unix(path) => write!(f, "unix://{}", path.display()),
        }
    }
}

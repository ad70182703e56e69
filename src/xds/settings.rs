//! The `[xds]` table.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tokio_rustls::TlsAcceptor;

use crate::net::AllowList;
use crate::net::tls::ServerTls;
use crate::secret::SecretFile;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub listen: Vec<SocketAddr>,
    pub allow: AllowList,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token_file: Option<PathBuf>,
    /// Also the most connections.
    pub max_streams: NonZeroUsize,
    /// For each type of resource on a stream.
    pub max_names: NonZeroUsize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<ServerTls>,
}

/// Settings whose files have been read, so that putting them in force cannot fail.
pub struct Checked {
    pub(super) plain: Settings,
    pub(super) token: Option<SecretFile>,
    pub(super) tls: Option<TlsAcceptor>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            listen: Vec::new(),
            allow: AllowList::default(),
            token_file: None,
            max_streams: const { NonZeroUsize::new(8192).unwrap() },
            max_names: const { NonZeroUsize::new(20_000).unwrap() },
            tls: None,
        }
    }
}

impl Settings {
    pub fn check(&self) -> anyhow::Result<Checked> {
        Ok(Checked {
            plain: self.clone(),
            token: self.token_file.as_deref().map(SecretFile::open_rotating).transpose()?,
            tls: self.tls.as_ref().map(|tls| tls.acceptor("h2")).transpose()?,
        })
    }
}

//! The settings for TLS towards a registry.

use std::path::PathBuf;

use anyhow::bail;
use rustls::ClientConfig;
use serde::{Deserialize, Serialize};

use crate::net::tls::{Certificate, Client, Pem, Trust};

/// A source's `tls` table.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tls {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_file: Option<PathBuf>,
    /// A folder of certificates. With neither this nor `ca_file`, the system's are trusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_path: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cert_file: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_file: Option<PathBuf>,
    /// The name that the server's certificate must have, if not the one in its address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_name: Option<String>,
    pub skip_verify: bool,
}

impl Tls {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    pub(super) fn client_config(&self) -> anyhow::Result<ClientConfig> {
        let trust = match (self.ca_file.clone(), self.ca_path.clone()) {
            _ if self.skip_verify => Trust::Anyone,
            (None, None) => Trust::System,
            (file, folder) => Trust::Only { bundle: file.map(Pem::File), folder },
        };
        let certificate = match (&self.cert_file, &self.key_file) {
            (Some(cert_file), Some(key_file)) => Some(Certificate::load(cert_file, key_file)?),
            (None, None) => None,
            _ => bail!("a client certificate needs both tls.cert_file and tls.key_file"),
        };
        Client { trust, server_name: self.server_name.clone(), certificate }.config()
    }
}

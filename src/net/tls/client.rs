//! keyway as a TLS client: whom it trusts, and what it presents.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, ensure};
use rustls::ClientConfig;
use rustls::client::Resumption;
use rustls::pki_types::{CertificateDer, ServerName};

use super::roots::Roots;
use super::verifier::Verifier;
use super::{Certificate, Pem, provider};
use crate::reread::Reread;

/// Read once, since every check of a catalog file may have a configuration of its own.
static SYSTEM_ROOTS: LazyLock<Arc<Roots>> =
    LazyLock::new(|| Arc::new(Roots::new(rustls_native_certs::load_native_certs().certs)));

#[derive(Clone, Debug, Default)]
pub struct Client {
    pub trust: Trust,
    /// The name that the server's certificate must have, if not the one that is dialled.
    pub server_name: Option<String>,
    pub certificate: Option<Arc<Certificate>>,
}

#[derive(Clone, Debug, Default)]
pub enum Trust {
    #[default]
    System,
    /// The certificates of a bundle and of the files in a folder.
    Only { bundle: Option<Pem>, folder: Option<PathBuf> },
    /// Verification is off.
    Anyone,
}

impl Client {
    /// Reads the trusted certificates, but contacts nothing. It offers HTTP/2 and HTTP/1.1.
    pub fn config(self) -> anyhow::Result<ClientConfig> {
        let server_name = self.server_name.map(ServerName::try_from).transpose();
        let verifier = Verifier {
            server_name: server_name.context("the TLS server name must be a host name or an IP address")?,
            roots: self.trust.roots()?,
        };
        let builder = ClientConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match self.certificate {
            Some(certificate) => builder.with_client_cert_resolver(certificate),
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        // A resumed session would go on under the old certificates.
        config.resumption = Resumption::disabled();
        Ok(config)
    }
}

impl Trust {
    fn roots(self) -> anyhow::Result<Option<Reread<Arc<Roots>>>> {
        let given = match self {
            Self::Anyone => return Ok(None),
            Self::System => None,
            Self::Only { bundle, folder } => Some((bundle, folder)),
        };
        let read = move || {
            let roots = match &given {
                Some((bundle, folder)) => Arc::new(Roots::new(certificates(bundle.as_ref(), folder.as_deref())?)),
                None => Arc::clone(&SYSTEM_ROOTS),
            };
            ensure!(!roots.is_empty(), "found no CA certificate to trust; give the server's CA, as in tls.ca_file");
            Ok(roots)
        };
        Reread::new("CA certificates", read).map(Some)
    }
}

fn certificates(bundle: Option<&Pem>, folder: Option<&Path>) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let mut found = bundle.map(Pem::certificates).transpose()?.unwrap_or_default();
    if let Some(folder) = folder {
        add_folder(folder, &mut found)
            .with_context(|| format!("cannot read {}; check its path and permissions", folder.display()))?;
    }
    Ok(found)
}

/// Subfolders count, as in Consul's client, but links to folders do not. Such folders also hold
/// keys, notes and subfolders that keyway may not read, which are passed over.
fn add_folder(folder: &Path, found: &mut Vec<CertificateDer<'static>>) -> std::io::Result<()> {
    for entry in std::fs::read_dir(folder)?.flatten() {
        let path = entry.path();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            add_folder(&path, found).ok();
        } else if path.is_file() {
            found.extend(Pem::File(path).certificates().unwrap_or_default());
        }
    }
    Ok(())
}

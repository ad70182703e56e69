//! keyway as a TLS client: whom it trusts, and what it presents.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, WebPkiServerVerifier};
use rustls::crypto::{verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::{Certificate, Pem, provider};
use crate::reread::Reread;

/// Read once, since every check of a catalog file may have a configuration of its own.
static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> =
    LazyLock::new(|| roots(rustls_native_certs::load_native_certs().certs));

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

#[derive(Debug)]
struct Verifier {
    /// `None` if verification is off.
    roots: Option<Reread<Arc<RootCertStore>>>,
    server_name: Option<ServerName<'static>>,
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
    fn roots(self) -> anyhow::Result<Option<Reread<Arc<RootCertStore>>>> {
        let given = match self {
            Self::Anyone => return Ok(None),
            Self::System => None,
            Self::Only { bundle, folder } => Some((bundle, folder)),
        };
        let read = move || {
            let roots = match &given {
                Some((bundle, folder)) => roots(certificates(bundle.as_ref(), folder.as_deref())?),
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
        let entries = std::fs::read_dir(folder)
            .with_context(|| format!("cannot read {}; check its path and permissions", folder.display()))?;
        // Such folders also hold keys, notes and subfolders.
        found.extend(entries.flatten().filter_map(|entry| Pem::File(entry.path()).certificates().ok()).flatten());
    }
    Ok(found)
}

fn roots(certificates: Vec<CertificateDer<'static>>) -> Arc<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    Arc::new(roots)
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        dialled: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.current(), provider().into()).build();
        let verifier = verifier.map_err(|error| Error::General(error.to_string()))?;
        verifier.verify_server_cert(certificate, intermediates, self.server_name.as_ref().unwrap_or(dialled), ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &provider().signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &provider().signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        provider().signature_verification_algorithms.supported_schemes()
    }
}

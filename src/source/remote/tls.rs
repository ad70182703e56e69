//! TLS towards a registry. The files are consulted at each handshake, so renewed ones take effect
//! without disturbing the connections that are open.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{ResolvesClientCert, Resumption, WebPkiServerVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::CertifiedKey;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use serde::{Deserialize, Serialize};

const REREAD_AFTER: Duration = Duration::from_secs(1);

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

#[derive(Debug)]
struct Files {
    settings: Tls,
    server_name: Option<ServerName<'static>>,
    provider: Arc<CryptoProvider>,
    last: Mutex<(Loaded, Instant)>,
}

#[derive(Clone, Debug)]
struct Loaded {
    /// `None` with `skip_verify`.
    verifier: Option<Arc<WebPkiServerVerifier>>,
    identity: Option<Arc<CertifiedKey>>,
}

impl Tls {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    pub(super) fn client_config(&self) -> anyhow::Result<ClientConfig> {
        let provider = Arc::new(crate::net::tls::provider());
        let server_name = self.server_name.clone().map(ServerName::try_from).transpose();
        let files = Arc::new(Files {
            settings: self.clone(),
            server_name: server_name.context("tls.server_name must be a host name or an IP address")?,
            last: Mutex::new((self.load(&provider, None)?, Instant::now())),
            provider: Arc::clone(&provider),
        });
        let mut config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(files.clone())
            .with_client_cert_resolver(files);
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        // A resumed session would go on under the old certificates.
        config.resumption = Resumption::disabled();
        Ok(config)
    }

    fn load(&self, provider: &Arc<CryptoProvider>, previous: Option<&Loaded>) -> anyhow::Result<Loaded> {
        let uses_system_roots = self.ca_file.is_none() && self.ca_path.is_none();
        let verifier = match previous {
            _ if self.skip_verify => None,
            Some(previous) if uses_system_roots => previous.verifier.clone(),
            _ => Some(WebPkiServerVerifier::builder_with_provider(self.roots()?.into(), provider.clone()).build()?),
        };
        Ok(Loaded { verifier, identity: self.identity(provider)?.map(Arc::new) })
    }

    fn roots(&self) -> anyhow::Result<RootCertStore> {
        let mut found = self.ca_file.as_deref().map(certificates).transpose()?.unwrap_or_default();
        if let Some(folder) = &self.ca_path {
            let entries = std::fs::read_dir(folder).with_context(|| unreadable(folder))?;
            // Such folders also hold keys, notes and subfolders.
            found.extend(entries.flatten().filter_map(|entry| certificates(&entry.path()).ok()).flatten());
        } else if self.ca_file.is_none() {
            found = rustls_native_certs::load_native_certs().certs;
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(found);
        ensure!(!roots.is_empty(), "found no CA certificate to trust; set tls.ca_file to the registry's CA");
        Ok(roots)
    }

    fn identity(&self, provider: &CryptoProvider) -> anyhow::Result<Option<CertifiedKey>> {
        let (cert_file, key_file) = match (&self.cert_file, &self.key_file) {
            (Some(cert_file), Some(key_file)) => (cert_file, key_file),
            (None, None) => return Ok(None),
            _ => bail!("a client certificate needs both tls.cert_file and tls.key_file"),
        };
        let key = PrivateKeyDer::from_pem_slice(&read(key_file)?)
            .map_err(|_| anyhow!("{} must hold an unencrypted private key in PEM form", key_file.display()))?;
        let identity = CertifiedKey::from_der(certificates(cert_file)?, key, provider);
        identity.map(Some).with_context(|| format!("{} must be the key of {}", key_file.display(), cert_file.display()))
    }
}

fn certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(path)?).collect();
    let found = found.ok().filter(|found| !found.is_empty());
    found.with_context(|| format!("{} must hold certificates in PEM form", path.display()))
}

fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    Ok(crate::text::read_lossy(path, 16)?.into_bytes())
}

fn unreadable(path: &Path) -> String {
    format!("cannot read {}; check its path and permissions", path.display())
}

impl Files {
    /// The last good set stays while the files are missing or disagree, as they do in mid-rotation.
    fn current(&self) -> Loaded {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        if last.1.elapsed() >= REREAD_AFTER {
            match self.settings.load(&self.provider, Some(&last.0)) {
                Ok(loaded) => last.0 = loaded,
                Err(error) => tracing::warn!("keeping the previous TLS files: {error:#}"),
            }
            last.1 = Instant::now();
        }
        last.0.clone()
    }
}

impl ResolvesClientCert for Files {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.current().identity
    }

    fn has_certs(&self) -> bool {
        self.settings.cert_file.is_some()
    }
}

impl ServerCertVerifier for Files {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        dialled: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let name = self.server_name.as_ref().unwrap_or(dialled);
        match self.current().verifier {
            Some(verifier) => verifier.verify_server_cert(certificate, intermediates, name, ocsp, now),
            None => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

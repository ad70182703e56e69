//! The certificate that keyway presents, as a server or as a client.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use rustls::SignatureScheme;
use rustls::client::ResolvesClientCert;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use super::{Pem, ecdsa, provider, verifier};
use crate::reread::Reread;

/// A chain with its private key.
#[derive(Debug)]
pub struct Certificate(Reread<Arc<CertifiedKey>>);

impl Certificate {
    pub fn load(cert_file: &Path, key_file: &Path) -> anyhow::Result<Arc<Self>> {
        Self::new(Pem::File(cert_file.to_owned()), Pem::File(key_file.to_owned()))
    }

    pub fn new(chain: Pem, key: Pem) -> anyhow::Result<Arc<Self>> {
        Ok(Arc::new(Self(Reread::new("certificate", move || read(&chain, &key).map(Arc::new))?)))
    }
}

fn read(chain: &Pem, key: &Pem) -> anyhow::Result<CertifiedKey> {
    let (certificates, der) = (chain.certificates()?, key.private_key()?);
    let signer = provider().key_provider.load_private_key(der.clone_key()).ok().or_else(|| ecdsa::signing_key(&der));
    let signer = signer.with_context(|| {
        format!("{key} must hold an RSA key of 2048, 3072 or 4096 bits, or a P-256, P-384, P-521 or Ed25519 key")
    })?;
    let public_key = certificates.first().and_then(|own| verifier::public_key(own).ok());
    let public_key = public_key.with_context(|| format!("the first certificate in {chain} is malformed"))?;
    ensure!(
        signer.public_key() == Some(public_key),
        "{key} must be the key of {chain}; give the certificate's own key, and put that certificate before its CAs"
    );
    Ok(CertifiedKey::new(certificates, signer))
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.current())
    }
}

impl ResolvesClientCert for Certificate {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        Some(self.0.current())
    }

    fn has_certs(&self) -> bool {
        true
    }
}

//! The certificate that keyway presents, as a server or as a client.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use rustls::SignatureScheme;
use rustls::client::ResolvesClientCert;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use super::{Pem, provider};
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
    CertifiedKey::from_der(chain.certificates()?, key.private_key()?, &provider())
        .with_context(|| format!("{key} must be the key of {chain}; give the certificate's own key"))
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

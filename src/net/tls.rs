//! A server certificate that is re-read when its files change.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

const MAX_MEBIBYTES: u64 = 1;
const REREAD_AFTER: Duration = Duration::from_secs(1);

pub struct Certificate {
    cert_file: PathBuf,
    key_file: PathBuf,
    held: Mutex<Held>,
}

struct Held {
    pair: Arc<CertifiedKey>,
    read_at: Instant,
    /// Why the files cannot be used at present, so that it is logged once.
    fault: Option<String>,
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds with nothing beyond a C compiler")]
pub fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

impl Certificate {
    pub fn load(cert_file: &Path, key_file: &Path) -> anyhow::Result<Arc<Self>> {
        let held = Held { pair: read_pair(cert_file, key_file)?, read_at: Instant::now(), fault: None };
        Ok(Arc::new(Self { cert_file: cert_file.to_owned(), key_file: key_file.to_owned(), held: Mutex::new(held) }))
    }

    /// The last good pair stays while the files are broken or do not match, as in mid-rotation.
    fn current(&self) -> Arc<CertifiedKey> {
        let mut held = self.held.lock().unwrap_or_else(PoisonError::into_inner);
        if held.read_at.elapsed() >= REREAD_AFTER {
            held.read_at = Instant::now();
            match read_pair(&self.cert_file, &self.key_file).map_err(|error| format!("{error:#}")) {
                Ok(pair) => (held.pair, held.fault) = (pair, None),
                Err(fault) if held.fault.as_ref() == Some(&fault) => {}
                Err(fault) => {
                    tracing::warn!("keeping the last good certificate: {fault}");
                    held.fault = Some(fault);
                }
            }
        }
        Arc::clone(&held.pair)
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current())
    }
}

impl fmt::Debug for Certificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Certificate").field(&self.cert_file).finish()
    }
}

fn read_pair(cert_file: &Path, key_file: &Path) -> anyhow::Result<Arc<CertifiedKey>> {
    let (cert_name, key_name) = (cert_file.display(), key_file.display());
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(cert_file)?).collect();
    let chain = (chain.ok().filter(|chain| !chain.is_empty()))
        .with_context(|| format!("{cert_name} holds no certificate; give the chain in PEM form"))?;
    // The parser's own error can quote a line of the key.
    let key = PrivateKeyDer::from_pem_slice(&read(key_file)?)
        .map_err(|_| anyhow!("{key_name} holds no private key; give an unencrypted key in PEM form"))?;
    let pair = CertifiedKey::from_der(chain, key, &provider())
        .with_context(|| format!("cannot use {key_name} with {cert_name}; give the certificate's own key"))?;
    Ok(Arc::new(pair))
}

fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    Ok(crate::text::read_lossy(path, MAX_MEBIBYTES)?.into_bytes())
}

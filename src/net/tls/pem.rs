//! Reading certificates and keys in PEM form.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, anyhow};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::secret::Secret;
use crate::text;

const MAX_MEBIBYTES: u64 = 16;

/// Where PEM text is.
#[derive(Clone, Debug)]
pub enum Pem {
    File(PathBuf),
    /// `name` is what errors call it: "the kubeconfig's client-key-data".
    Inline {
        name: &'static str,
        text: Secret,
    },
}

impl Pem {
    /// At least one.
    pub(super) fn certificates(&self) -> anyhow::Result<Vec<CertificateDer<'static>>> {
        let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(self.text()?.as_bytes()).collect();
        let found = found.ok().filter(|found| !found.is_empty());
        found.with_context(|| format!("{self} must hold certificates in PEM form"))
    }

    pub(super) fn private_key(&self) -> anyhow::Result<PrivateKeyDer<'static>> {
        // The parser's own error can quote a line of the key.
        let key = PrivateKeyDer::from_pem_slice(self.text()?.as_bytes())
            .map_err(|_| anyhow!("{self} must hold an unencrypted private key in PEM form"))?;
        // Some tools write PKCS #8 under the label of an older format. Go goes by the content.
        Ok(PrivateKeyDer::try_from(key.secret_der().to_vec()).unwrap_or(key))
    }

    fn text(&self) -> anyhow::Result<String> {
        match self {
            Self::File(path) => text::read_lossy(path, MAX_MEBIBYTES),
            Self::Inline { text, .. } => Ok(text.expose().to_owned()),
        }
    }
}

impl fmt::Display for Pem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Inline { name, .. } => f.write_str(name),
        }
    }
}

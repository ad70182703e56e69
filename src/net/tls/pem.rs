//! Reading certificates and keys in PEM form.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, anyhow};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use x509_parser::extensions::GeneralName;

use super::rules;
use crate::secret::Secret;
use crate::text;

const MAX_MEBIBYTES: u64 = 16;

/// Where PEM text is.
#[derive(Clone, Debug)]
pub enum Pem {
    File(PathBuf),
    /// `name` is what errors call it: "the kubeconfig's client-key-data".
    #[cfg_attr(not(feature = "kubernetes"), expect(dead_code, reason = "only a kubeconfig holds PEM text"))]
    Inline {
        name: &'static str,
        text: Secret,
    },
}

impl Pem {
    /// A name that the first certificate has, if it is not valid for all of `hosts`.
    pub fn name_unless_valid_for(&self, hosts: &[&str]) -> Option<String> {
        let certificates = self.certificates().ok()?;
        let own = rules::parse(certificates.first()?).ok()?;
        let is_valid = |host: &str| ServerName::try_from(host).is_ok_and(|host| rules::check_name(&own, &host).is_ok());
        if hosts.iter().all(|host| is_valid(host)) {
            return None;
        }
        let mut names =
            own.subject_alternative_name().ok()??.value.general_names.iter().filter_map(|name| match name {
                GeneralName::DNSName(pattern) => Some(pattern.replace('*', "any")),
                GeneralName::IPAddress(bytes) => Some(rules::ip_address(bytes)?.to_string()),
                _ => None,
            });
        names.find(|name| is_valid(name))
    }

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

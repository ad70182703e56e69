//! A throw-away certificate authority, with one server and one client certificate.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair};
use reqwest::blocking::ClientBuilder;
use tempfile::TempDir;

/// `server.dc1.consul` is the name that Consul expects of its servers.
const SERVER_NAMES: [&str; 4] = ["localhost", "127.0.0.1", "::1", "server.dc1.consul"];

#[allow(deprecated, reason = "keyway itself is built on ring")]
fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub fn install_provider() {
    // An error only means that another test was first.
    let _ = provider().install_default();
}

/// The PEM files of a certificate and its key.
#[derive(Clone, Debug)]
pub struct Identity {
    pub cert: PathBuf,
    pub key: PathBuf,
}

pub struct Ca {
    /// The PEM file of the authority's own certificate.
    pub cert: PathBuf,
    pub server: Identity,
    pub client: Identity,
    issuer: CertifiedIssuer<'static, KeyPair>,
    folder: TempDir,
}

impl Ca {
    pub fn generate() -> Self {
        let folder = TempDir::new().unwrap();
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "keyway test CA");
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let cert = folder.path().join("ca.pem");
        fs::write(&cert, issuer.pem()).unwrap();
        let server = issue(&issuer, &folder, "server", &SERVER_NAMES);
        let client = issue(&issuer, &folder, "client", &["client"]);
        Self { cert, server, client, issuer, folder }
    }

    /// Writes `<file>.pem` and `<file>-key.pem`, valid for these host names and addresses.
    pub fn issue(&self, file: &str, names: &[&str]) -> Identity {
        issue(&self.issuer, &self.folder, file, names)
    }

    /// Makes an HTTP client trust this authority.
    pub fn trusted_by(&self, client: ClientBuilder) -> ClientBuilder {
        client.tls_certs_only([reqwest::Certificate::from_der(self.issuer.der()).unwrap()])
    }

    /// Makes an HTTP client trust this authority and present the client certificate.
    pub fn mutual(&self, client: ClientBuilder) -> ClientBuilder {
        let pem = [&self.client.cert, &self.client.key].map(|path| fs::read(path).unwrap());
        self.trusted_by(client).identity(reqwest::Identity::from_pem(&pem.concat()).unwrap())
    }

    /// For a `rustls::ClientConnection` that trusts this authority.
    pub fn client_config(&self) -> Arc<rustls::ClientConfig> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(self.issuer.der().clone()).unwrap();
        Arc::new(
            rustls::ClientConfig::builder_with_provider(provider().into())
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_root_certificates(roots)
                .with_no_client_auth(),
        )
    }
}

fn issue(issuer: &CertifiedIssuer<KeyPair>, folder: &TempDir, file: &str, names: &[&str]) -> Identity {
    let names: Vec<_> = names.iter().map(|name| name.to_string()).collect();
    let mut params = CertificateParams::new(names).unwrap();
    params.distinguished_name.push(DnType::CommonName, file);
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
    let key = KeyPair::generate().unwrap();
    let identity = Identity {
        cert: folder.path().join(format!("{file}.pem")),
        key: folder.path().join(format!("{file}-key.pem")),
    };
    fs::write(&identity.cert, params.signed_by(&key, issuer).unwrap().pem()).unwrap();
    fs::write(&identity.key, key.serialize_pem()).unwrap();
    identity
}

//! kube's client, put together here so that it has keyway's TLS and so that probes need no plugin.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::{Client, Config};
use secrecy::ExposeSecret;
use tower::{BoxError, ServiceBuilder};

use crate::net::tls::{self, Certificate, Pem, Trust};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Connection {
    pub client: Client,
    /// kube holds every request back while a credential plugin renews the token. A probe that
    /// waited for that would take a slow plugin for a frozen server.
    pub probe_client: Client,
}

impl Connection {
    /// Runs the credential plugin, if there is one, but contacts nothing itself.
    pub fn new(config: &Config) -> anyhow::Result<Self> {
        let authorisation = config.auth_layer()?;
        let mut tls = tls_config(config)?;
        if config.auth_info.exec.is_some() && authorisation.is_none() {
            // The plugin gave a certificate, which kube hands out only inside a TLS configuration.
            tls::provider().install_default().ok();
            tls.client_auth_cert_resolver = config.rustls_client_config()?.client_auth_cert_resolver;
        }

        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
        if let Some(name) = config.tls_server_name.clone() {
            let name = name.try_into().map_err(|_| anyhow!("tls-server-name must be a host name or an IP address"))?;
            https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let transport = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .build(https.enable_http1().wrap_connector(tcp));

        let anonymous = ServiceBuilder::new().layer(config.base_uri_layer()).service(transport.clone());
        let authorised = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(authorisation)
            .layer(config.extra_headers_layer()?)
            .map_err(BoxError::from)
            .service(transport);
        let client = Client::new(authorised, "");
        let has_plugin = config.auth_info.exec.is_some() || config.auth_info.auth_provider.is_some();
        Ok(Self { probe_client: if has_plugin { Client::new(anonymous, "") } else { client.clone() }, client })
    }
}

fn tls_config(config: &Config) -> anyhow::Result<rustls::ClientConfig> {
    let only = |bundle| Trust::Only { bundle: Some(bundle), folder: None };
    let is_plain = config.cluster_url.scheme_str() == Some("http");
    let trust = match (&config.root_cert_file, &config.root_cert) {
        _ if config.accept_invalid_certs || is_plain => Trust::Anyone,
        (Some(path), _) => only(Pem::File(path.clone())),
        (None, Some(certificates)) => {
            let to_pem = |der| {
                format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", BASE64_STANDARD.encode(der))
            };
            let text: String = certificates.iter().map(to_pem).collect();
            only(Pem::Inline { name: "the kubeconfig's certificate authority", text: text.into() })
        }
        (None, None) => Trust::System,
    };

    let user = &config.auth_info;
    let key_data = user.client_key_data.as_ref().map(ExposeSecret::expose_secret);
    let chain =
        pem("client-certificate-data", user.client_certificate_data.as_deref(), user.client_certificate.as_deref())?;
    let certificate = match (chain, pem("client-key-data", key_data, user.client_key.as_deref())?) {
        (Some(chain), Some(key)) => Some(Certificate::new(chain, key)?),
        (None, None) => None,
        _ => bail!("a client certificate needs both client-certificate and client-key"),
    };

    let mut tls = tls::Client { trust, certificate, server_name: None }.config()?;
    // The connector chooses the protocols, and panics if some are set already.
    tls.alpn_protocols.clear();
    Ok(tls)
}

/// A kubeconfig gives PEM in base64 under `name`, or else as a file.
fn pem(name: &'static str, data: Option<&str>, file: Option<&str>) -> anyhow::Result<Option<Pem>> {
    let Some(data) = data else { return Ok(file.map(|file| Pem::File(file.into()))) };
    let bytes = BASE64_STANDARD.decode(data.split_whitespace().collect::<String>());
    let bytes = bytes.ok().with_context(|| format!("{name} must be in base64"))?;
    Ok(Some(Pem::Inline { name, text: String::from_utf8_lossy(&bytes).into_owned().into() }))
}

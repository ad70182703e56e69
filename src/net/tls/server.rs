//! A server's `tls` table, and its side of the handshake.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::sync::CancellationToken;

use super::{Certificate, provider};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct ServerTls {
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
}

impl ServerTls {
    /// `protocol` is the one that it offers in ALPN.
    pub fn acceptor(&self, protocol: &str) -> anyhow::Result<TlsAcceptor> {
        let mut config = rustls::ServerConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(Certificate::load(&self.cert_file, &self.key_file)?);
        config.alpn_protocols = vec![protocol.into()];
        Ok(Arc::new(config).into())
    }
}

/// `None` if it fails, takes too long or is stopped. Boxed, so that plain connections do not carry
/// the room for TLS.
pub fn handshake<S: AsyncRead + AsyncWrite + Unpin>(
    acceptor: TlsAcceptor,
    socket: S,
    stop: &CancellationToken,
) -> impl Future<Output = Option<TlsStream<S>>> {
    Box::pin(
        async move { stop.run_until_cancelled(timeout(HANDSHAKE_TIMEOUT, acceptor.accept(socket))).await?.ok()?.ok() },
    )
}

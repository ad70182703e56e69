//! DNS over TLS: a handshake in front of the TCP loop.

use std::io;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use hickory_server::server::default_tls_server_config;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::client::{Face, Transport};
use super::server::Server;
use super::tcp::accept_all;
use crate::net::tls::Certificate;

/// The certificate in force, which a reload may replace with other files.
#[derive(Debug, Default)]
pub struct ServerCertificate(ArcSwapOption<Certificate>);

impl ServerCertificate {
    pub fn set(&self, certificate: Option<Arc<Certificate>>) {
        self.0.store(certificate);
    }
}

impl ResolvesServerCert for ServerCertificate {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.load().as_ref()?.resolve(hello)
    }
}

pub fn serve_tls(
    server: &Arc<Server>,
    listener: TcpListener,
    certificate: Arc<ServerCertificate>,
    stop: CancellationToken,
) -> io::Result<()> {
    let acceptor = TlsAcceptor::from(Arc::new(default_tls_server_config(b"dot", certificate)?));
    let handshake = move |stream| acceptor.accept(stream);
    server.tasks.spawn(accept_all(Arc::clone(server), listener, Face::Internal, Transport::Tls, handshake, stop));
    Ok(())
}

//! Reaching a check's target, over TCP, TLS or UDP.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::Interest;
use tokio::net::{TcpStream, UdpSocket};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

use super::trial::{HostPort, Tls};
use crate::catalog::Address;
use crate::net::shortage;
use crate::net::tls::{Certificate, Client, Pem, Trust};
use crate::source::Resolver;

/// A closed port says so within one round trip, so a longer silence proves no more.
const LONGEST_UDP_WAIT: Duration = Duration::from_millis(400);

pub type Stream = Either<TcpStream, Box<TlsStream<TcpStream>>>;

#[derive(Clone, Copy)]
pub struct Dialer<'a> {
    pub resolver: &'a dyn Resolver,
    pub tls: Option<&'a Tls>,
}

impl Dialer<'_> {
    pub async fn resolve(self, host: &Address, port: u16) -> anyhow::Result<Vec<SocketAddr>> {
        let ips = match host {
            Address::Ip(ip) => vec![*ip],
            Address::Host(name) => self.resolver.resolve(name).await.map_err(|fault| anyhow!("{fault}"))?,
        };
        Ok(ips.into_iter().map(|ip| SocketAddr::new(ip, port)).collect())
    }

    /// `protocols` are offered in the TLS handshake, if there is one.
    pub async fn connect(self, target: &HostPort, protocols: &[&[u8]]) -> anyhow::Result<Stream> {
        let stream = self.connect_tcp(target).await?;
        let Some(tls) = self.tls else { return Ok(Either::Left(stream)) };
        let mut config = tls.config()?;
        config.alpn_protocols = protocols.iter().map(|protocol| protocol.to_vec()).collect();
        let name = ServerName::try_from(tls.server_name.clone().unwrap_or_else(|| target.host.to_string()))?;
        let stream = TlsConnector::from(Arc::new(config)).connect(name, stream).await;
        Ok(Either::Right(Box::new(stream.with_context(|| format!("the TLS handshake with {target} failed"))?)))
    }

    async fn connect_tcp(self, HostPort { host, port }: &HostPort) -> anyhow::Result<TcpStream> {
        let mut failure = anyhow!("it has no address");
        for address in self.resolve(host, *port).await? {
            failure = match TcpStream::connect(address).await {
                Ok(stream) => return Ok(stream),
                Err(error) => error.into(),
            };
            // The next address might refuse, which would hide that this one was never tried.
            if shortage::explains(&failure) {
                break;
            }
        }
        Err(failure.context(format!("cannot connect to {host} port {port}")))
    }

    /// Sends an empty datagram. A reply and silence both pass, and only a refusal fails.
    pub async fn send_datagram(self, target: &HostPort, timeout: Duration) -> anyhow::Result<()> {
        let addresses = self.resolve(&target.host, target.port).await?;
        // With no handshake there is no trying one after another. Consul picks IPv4 too.
        let address = addresses.into_iter().min_by_key(SocketAddr::is_ipv6).context("it has no address")?;
        let own = if address.is_ipv4() { IpAddr::from(Ipv4Addr::UNSPECIFIED) } else { Ipv6Addr::UNSPECIFIED.into() };
        let exchange = async {
            let socket = UdpSocket::bind((own, 0)).await?;
            socket.connect(address).await?;
            socket.send(&[]).await?;
            let reaction = socket.ready(Interest::READABLE | Interest::ERROR);
            tokio::time::timeout(LONGEST_UDP_WAIT.min(timeout / 2), reaction).await.ok();
            socket.take_error()?.map_or(Ok(()), Err)
        };
        exchange.await.with_context(|| format!("cannot reach {target} over UDP"))
    }
}

impl Tls {
    pub fn config(&self) -> anyhow::Result<ClientConfig> {
        let agent = self.agent.as_deref().cloned().unwrap_or_default();
        let trust = match (agent.ca_file, agent.ca_path) {
            _ if self.skip_verify => Trust::Anyone,
            (None, None) => Trust::System,
            (file, folder) => Trust::Only { bundle: file.map(Pem::File), folder },
        };
        let certificate = agent.cert_file.zip(agent.key_file).map(|(cert, key)| Certificate::load(&cert, &key));
        Client { trust, server_name: self.server_name.clone(), certificate: certificate.transpose()? }.config()
    }
}

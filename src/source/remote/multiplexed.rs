//! One HTTP/2 connection, which is opened again when the server has closed it. A request that waits
//! on it holds far less memory than one in the general HTTP client does, and there may be
//! twelve thousand of them.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::http;
use bytes::Bytes;
use h2::client::{Connection, ResponseFuture, SendRequest};
use h2::{Reason, RecvStream};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::sync::CancellationToken;

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
pub const KEEPALIVE: Duration = Duration::from_secs(15);
/// A connection that breaks later than this has cut the request off, which the caller must learn.
const CROSSING: Duration = Duration::from_secs(1);
/// How far the server may send ahead. The protocol's default of 64 kB would slow a large reply down.
const STREAM_WINDOW: u32 = 2 << 20;
const CONNECTION_WINDOW: u32 = 5 << 20;
const LARGEST_HEAD: u32 = 16 << 10;

/// Where connections go.
pub struct Destination {
    pub address: SocketAddr,
    pub name: ServerName<'static>,
    pub tls: Arc<ClientConfig>,
    /// Closes them all.
    pub abandoned: CancellationToken,
}

pub struct Multiplexed {
    to: Arc<Destination>,
    sender: Mutex<Option<SendRequest<Bytes>>>,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Connecting(io::Error),
    #[error(transparent)]
    Exchanging(h2::Error),
}

impl Destination {
    pub async fn connect(&self) -> io::Result<(SendRequest<Bytes>, Connection<TlsStream<TcpStream>>)> {
        let connecting = async {
            let stream = TcpStream::connect(self.address).await?;
            stream.set_nodelay(true)?;
            end_when_silent(&stream)?;
            let stream = TlsConnector::from(Arc::clone(&self.tls)).connect(self.name.clone(), stream).await?;
            if stream.get_ref().1.alpn_protocol() != Some(b"h2") {
                return Err(io::Error::other("it no longer speaks HTTP/2"));
            }
            let mut settings = h2::client::Builder::new();
            settings.initial_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW);
            settings.max_header_list_size(LARGEST_HEAD).enable_push(false);
            settings.handshake(stream).await.map_err(io::Error::other)
        };
        tokio::time::timeout(CONNECT_TIMEOUT, connecting).await?
    }
}

/// A probe goes over one connection only. A firewall may drop another, whose watches would just look quiet.
fn end_when_silent(stream: &TcpStream) -> io::Result<()> {
    let socket = SockRef::from(stream);
    // Keepalives are not sent while data waits to be acknowledged.
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(KEEPALIVE * 2))?;
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE).with_interval(KEEPALIVE).with_retries(1))
}

impl Multiplexed {
    pub fn new(to: Arc<Destination>) -> Self {
        Self { to, sender: Mutex::default() }
    }

    /// Sends the request. The result is all that needs to be kept until the reply comes.
    pub async fn start(&self, request: http::Request<()>, body: Option<Bytes>) -> Result<ResponseFuture, Failure> {
        let mut held = self.sender.lock().await;
        let open = match held.clone() {
            Some(sender) => sender.ready().await.ok(),
            None => None,
        };
        let mut sender = match open {
            Some(sender) => sender,
            None => {
                let (sender, connection) = self.to.connect().await.map_err(Failure::Connecting)?;
                tokio::spawn(self.to.abandoned.clone().run_until_cancelled_owned(connection));
                held.insert(sender).clone()
            }
        };
        let (response, mut stream) = sender.send_request(request, body.is_none()).map_err(Failure::Exchanging)?;
        body.map_or(Ok(()), |body| stream.send_data(body, true)).map_err(Failure::Exchanging)?;
        Ok(response)
    }
}

impl Failure {
    /// The server has turned the request away unread, as when a proxy retires a connection, or was
    /// closing the connection just as the request went out.
    pub fn may_be_sent_again(&self, lasted: Duration) -> bool {
        let Self::Exchanging(error) = self else { return false };
        let is_retiring = error.is_go_away() && error.reason() == Some(Reason::NO_ERROR);
        let is_unread = error.is_remote() && (is_retiring || error.reason() == Some(Reason::REFUSED_STREAM));
        is_unread || (error.is_io() && lasted < CROSSING)
    }
}

/// The same reply, in the form that the general client gives.
pub fn into_response(response: http::Response<RecvStream>) -> reqwest::Response {
    let chunks = |body| {
        futures_util::stream::unfold(body, async |mut body: RecvStream| {
            let chunk = body.data().await?;
            let released = chunk.and_then(|chunk| body.flow_control().release_capacity(chunk.len()).map(|()| chunk));
            Some((released, body))
        })
    };
    response.map(|body| reqwest::Body::wrap_stream(chunks(body))).into()
}

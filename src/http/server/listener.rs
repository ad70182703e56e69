//! Listeners: who is let in, and how they are wound down.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use futures_util::future::join;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::connection::{Connection, Socket};
use super::dispatch::Server;
use crate::http::failure::{ErrorBody, Failure};
use crate::http::{access, metrics};
use crate::net::accept;

/// How long requests in flight may hold up a shutdown.
const DRAIN: Duration = Duration::from_secs(5);
/// Refused connections that are told why at one time; any more are just closed.
const REFUSALS: usize = 64;
const REFUSAL_TIME: Duration = Duration::from_secs(1);
/// Finds the watchers whose host has gone, since nothing else is sent while they wait.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_mins(1));

/// Bound by the caller, or inherited from systemd.
pub enum Listener {
    Tcp(tokio::net::TcpListener),
    Unix(tokio::net::UnixListener),
}

/// Accepts one listener's connections, and keeps track of them.
struct Acceptor {
    server: Arc<Server>,
    stop: CancellationToken,
    admitted: TaskTracker,
    refused: TaskTracker,
}

impl Server {
    /// Once `stop` fires: stops accepting, ends watches, and returns when requests in flight are done.
    pub async fn serve(self: Arc<Self>, listener: Listener, stop: CancellationToken) {
        let acceptor = Acceptor { server: self, stop, admitted: TaskTracker::new(), refused: TaskTracker::new() };
        let token_changes = access::follow_token_file(&acceptor.server.context.access);
        acceptor.stop.run_until_cancelled(join(acceptor.accept_all(listener), token_changes)).await;
        acceptor.admitted.close();
        if timeout(DRAIN, acceptor.admitted.wait()).await.is_err() {
            tracing::warn!(connections = acceptor.admitted.len(), "not waiting any longer for slow HTTP clients");
        }
    }
}

impl Acceptor {
    async fn accept_all(&self, listener: Listener) {
        loop {
            match &listener {
                Listener::Unix(listener) => self.admit(accept(|| listener.accept()).await.0, None),
                Listener::Tcp(listener) => {
                    let (socket, client) = accept(|| listener.accept()).await;
                    // These fail only on a connection that is already gone.
                    socket.set_nodelay(true).ok();
                    SockRef::from(&socket).set_tcp_keepalive(&KEEPALIVE).ok();
                    self.admit(socket, Some(client.ip().to_canonical()));
                }
            }
        }
    }

    /// `client` is `None` on a unix socket, which its file's permissions guard.
    fn admit(&self, socket: impl Socket, client: Option<IpAddr>) {
        let settings = self.server.settings();
        let tls = client.and(settings.tls.clone());
        // The allow-list comes first, so that a stranger cannot push out a client's connection.
        let ticket = access::check_client(&settings, client).and_then(|()| {
            self.server.connections.admit(settings.plain.max_connections.get()).ok_or_else(|| {
                let message = "every connection is in use; ask again, or raise http.max_connections";
                Failure::new(StatusCode::SERVICE_UNAVAILABLE, message)
            })
        });
        match ticket {
            Ok(ticket) => {
                let server = Arc::clone(&self.server);
                // A token of its own keeps connections from contending for the listener's lock.
                let connection = Connection { server, client, ticket, stop: self.stop.child_token() };
                self.admitted.spawn(connection.run(socket, tls));
            }
            Err(failure) => {
                self.server.metrics.count(metrics::NO_ROUTE, failure.status);
                if tls.is_none() && self.refused.len() < REFUSALS {
                    self.refused.spawn(timeout(REFUSAL_TIME, refuse(socket, failure)));
                }
            }
        }
    }
}

/// Replies without parsing the request.
async fn refuse(mut socket: impl Socket, Failure { status, message }: Failure) -> std::io::Result<()> {
    // Clients take a reply that precedes their request for a broken connection.
    tokio::io::AsyncReadExt::read_u8(&mut socket).await?;
    let body = serde_json::to_string(&ErrorBody { error: message, status: None })?;
    let head = format!("HTTP/1.1 {status}\r\ncontent-type: application/json\r\nconnection: close");
    socket.write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes()).await?;
    socket.shutdown().await?;
    // Closing with the request unread would reset the connection, and the reply could be lost.
    tokio::io::copy(&mut socket, &mut tokio::io::sink()).await.map(drop)
}

//! One connection, and what every request on it passes through.

use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use axum::body::{Body, HttpBody};
use axum::http::Request;
use axum::response::{IntoResponse, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::dispatch::Server;
use crate::http::tree::Missed;
use crate::http::usage::is_counted;
use crate::http::{access, metrics};
use crate::net::Ticket;
use crate::net::tls::handshake;

/// Bounds a request's head, and how much of a streamed reply is made ahead of its reader.
const BUFFER_SIZE: usize = 64 * 1024;

pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Socket for T {}

pub struct Connection {
    pub server: Arc<Server>,
    pub client: Option<IpAddr>,
    pub ticket: Ticket,
    pub stop: CancellationToken,
}

impl Connection {
    pub async fn run(self, socket: impl Socket, tls: Option<TlsAcceptor>) {
        let mut socket = TimeoutWriter::new(socket);
        socket.set_timeout(Some(self.server.settings().plain.write_timeout));
        let socket = Box::pin(socket);
        let conversation = async {
            let Some(tls) = tls else { return self.converse(socket).await };
            if let Some(socket) = handshake(tls, socket, &self.stop).await {
                Box::pin(self.converse(socket)).await;
            }
        };
        tokio::select! {
            biased;
            () = conversation => {}
            () = self.ticket.evicted() => {}
        }
    }

    async fn converse(&self, socket: impl Socket) {
        let idle_timeout = self.server.settings().plain.idle_timeout;
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(idle_timeout)
                .max_buf_size(BUFFER_SIZE)
                .title_case_headers(true)
                .serve_connection(TokioIo::new(socket), service_fn(|request| self.respond(request)))
        );
        let ended = tokio::select! {
            biased;
            ended = connection.as_mut() => ended,
            () = self.stop.cancelled() => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        };
        if let Err(error) = ended {
            tracing::debug!(%error, client = ?self.client, "an HTTP connection ended");
        }
    }

    async fn respond(&self, request: Request<Incoming>) -> Result<Response, Infallible> {
        let (busy, started) = (self.ticket.busy(), Instant::now());
        let route = metrics::route(request.uri().path());
        let may_block = request.uri().query().is_some_and(|query| query.contains("index="));
        let counted_client = self.client.filter(|_| is_counted(&request));

        let access = access::check_request(&self.server.settings(), self.client, &request);
        let response = match access {
            Ok(()) => self.server.dispatch(request, self.client, &self.stop).await,
            Err(failure) => failure.into_response(),
        };

        self.server.metrics.count(route, response.status());
        if !may_block {
            self.server.metrics.time(started.elapsed());
        }
        if let (Some(Missed(key)), Some(client)) = (response.extensions().get(), counted_client) {
            self.server.context.misses.record(key, client, 1);
        }
        if response.body().size_hint().exact().is_some() {
            return Ok(response);
        }
        // A stream is a request in progress for as long as it lasts.
        Ok(response.map(|body| {
            Body::new(body.map_frame(move |frame| {
                let _held = &busy;
                frame
            }))
        }))
    }
}

//! The checks that speak HTTP/2: `h2ping`, and gRPC's health protocol.

use std::pin::pin;

use anyhow::{Context, ensure};
use bytes::Bytes;
use h2::Ping;
use h2::client::{Connection, SendRequest};
use hyper::{HeaderMap, Request};

use super::dial::{Dialer, Stream};
use super::trial::{HostPort, Outcome};

/// A health reply has seven bytes.
const MAX_REPLY: usize = 4096;
/// The tags of field 1 in protobuf: the request's `service`, and the reply's `status`.
const FIRST_FIELD_AS_STRING: u8 = 0x0a;
const FIRST_FIELD_AS_NUMBER: u8 = 0x08;

pub async fn ping(dialer: Dialer<'_>, server: &HostPort) -> anyhow::Result<Outcome> {
    let (_keeps_it_open, mut connection) = handshake(dialer, server).await?;
    let mut pings = connection.ping_pong().context("the connection cannot ping")?;
    drive(connection, pings.ping(Ping::opaque())).await.context("the HTTP/2 ping failed")?;
    Ok(Outcome::PASSING)
}

/// Calls `grpc.health.v1.Health/Check`.
pub async fn grpc_health(dialer: Dialer<'_>, server: &HostPort, service: &str) -> anyhow::Result<Outcome> {
    let scheme = if dialer.tls.is_some() { "https" } else { "http" };
    let authority = dialer.tls.and_then(|tls| tls.server_name.clone()).unwrap_or_else(|| server.to_string());
    let request = Request::post(format!("{scheme}://{authority}/grpc.health.v1.Health/Check"))
        .header("content-type", "application/grpc")
        .header("te", "trailers")
        .header("user-agent", "keyway health check")
        .body(())?;
    let (sender, connection) = handshake(dialer, server).await?;
    let reply = drive(connection, call(sender, request, health_request(service))).await;
    Ok(health_outcome(&reply.context("the gRPC call failed")?))
}

async fn handshake(dialer: Dialer<'_>, server: &HostPort) -> anyhow::Result<(SendRequest<Bytes>, Connection<Stream>)> {
    let stream = dialer.connect(server, &[b"h2"]).await?;
    h2::client::handshake(stream).await.context("the HTTP/2 handshake failed")
}

/// Nothing moves on an HTTP/2 connection unless the connection itself is polled.
async fn drive<T>(connection: Connection<Stream>, exchange: impl Future<Output = T>) -> T {
    let mut exchange = pin!(exchange);
    tokio::select! {
        result = &mut exchange => return result,
        _ = connection => {}
    }
    // The reply may have come just before the end.
    exchange.await
}

async fn call(sender: SendRequest<Bytes>, request: Request<()>, message: Bytes) -> anyhow::Result<Vec<u8>> {
    let mut sender = sender.ready().await?;
    let (response, mut sending) = sender.send_request(request, false)?;
    sending.send_data(message, true)?;
    let (head, mut body) = response.await?.into_parts();
    ensure!(head.status.is_success(), "HTTP {}", head.status);
    let mut reply = Vec::new();
    while let Some(chunk) = body.data().await {
        reply.extend_from_slice(&chunk?);
        ensure!(reply.len() <= MAX_REPLY, "the reply is too long for a health check");
    }
    // A call that fails at once has its status in the head, and no trailers.
    grpc_status(&body.trailers().await?.unwrap_or(head.headers))?;
    Ok(reply)
}

fn grpc_status(trailers: &HeaderMap) -> anyhow::Result<()> {
    let code: u8 = trailers
        .get("grpc-status")
        .and_then(|code| code.to_str().ok()?.parse().ok())
        .context("the reply is not gRPC")?;
    let meaning = match code {
        5 => ": the server does not know that service",
        12 => ": the server has no health service",
        _ => "",
    };
    ensure!(code == 0, "status {code}{meaning}");
    Ok(())
}

/// A gRPC frame is a flag for compression, the message's length, and the message.
fn health_request(service: &str) -> Bytes {
    let mut message = vec![FIRST_FIELD_AS_STRING];
    let mut length = service.len();
    while length >= 0x80 {
        message.push(length as u8 | 0x80);
        length >>= 7;
    }
    message.push(length as u8);
    message.extend_from_slice(service.as_bytes());
    [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat().into()
}

fn health_outcome(frame: &[u8]) -> Outcome {
    let status = match frame {
        [0, _, _, _, _, FIRST_FIELD_AS_NUMBER, 1, ..] => return Outcome::PASSING,
        [0, _, _, _, _, FIRST_FIELD_AS_NUMBER, 2, ..] => "NOT_SERVING",
        [0, _, _, _, _, FIRST_FIELD_AS_NUMBER, 3, ..] => "SERVICE_UNKNOWN",
        _ => "UNKNOWN",
    };
    Outcome::critical(format!("gRPC serving status {status}"))
}

#[test]
fn a_long_service_name_has_a_length_of_two_bytes() {
    assert_eq!(&health_request("db")[..], b"\0\0\0\0\x04\x0a\x02db");
    assert_eq!(&health_request(&"a".repeat(300))[..8], b"\0\0\0\x01\x2f\x0a\xac\x02");
}

#[test]
fn only_serving_passes() {
    assert_eq!(health_outcome(b"\0\0\0\0\x02\x08\x01"), Outcome::PASSING);
    assert_eq!(health_outcome(b"\0\0\0\0\x02\x08\x02"), Outcome::critical("gRPC serving status NOT_SERVING"));
    for frame in [&b""[..], b"\0\0\0\0\0", b"\x01\0\0\0\x02\x08\x01"] {
        assert_eq!(health_outcome(frame), Outcome::critical("gRPC serving status UNKNOWN"));
    }
}

//! How many requests a server takes at once on one HTTP/2 connection. Go allows 250 and nginx 128.
//! The HTTP client does not tell; it silently queues the rest, the probe among them.

use super::multiplexed::Destination;

/// The most requests that keyway puts on a connection.
pub const MOST_STREAMS: usize = 240;
/// The least that RFC 9113 recommends that a server allows.
pub const ASSUMED_LIMIT: usize = 100;
/// A Go server keeps counting a request that was cancelled until its handler ends.
const HEADROOM: usize = 10;

/// Opens a connection just to read the server's settings.
pub async fn ask_limit(server: &Destination) -> Option<usize> {
    let (_requests, mut connection) = server.connect().await.ok()?;
    let mut pings = connection.ping_pong()?;
    // The server sends its settings first, so they have been read by the time that it answers a ping.
    tokio::select! {
        _ = &mut connection => return None,
        pong = pings.ping(h2::Ping::opaque()) => pong.ok()?,
    };
    Some(connection.max_concurrent_send_streams())
}

/// How many requests to put on a connection to a server with this limit.
pub fn usable(limit: usize) -> usize {
    limit.saturating_sub(HEADROOM).max(limit / 2).clamp(1, MOST_STREAMS)
}

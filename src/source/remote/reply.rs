//! A reply whose body is still to be read, within its bounds of size and time.

use std::io::{self, BufReader, Read};
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;

use super::link::{Lane, Link};
use crate::source::{Fault, FaultKind};

/// For a 429 or 503 that does not say how long to stay away.
const USUAL_PAUSE: Duration = Duration::from_secs(1);
const MAX_EXCERPT: usize = 200;
/// How far the network may run ahead of a streaming parser.
const CHUNKS_AHEAD: usize = 4;
/// Consul and Nomad relay these errors of their servers with status 500, so only the text tells them apart.
const RELAYED_ERRORS: [(&str, FaultKind); 6] = [
    ("No cluster leader", FaultKind::NoLeader),
    ("No known Consul servers", FaultKind::NoServers),
    ("no servers", FaultKind::NoServers),
    ("No path to datacenter", FaultKind::NoPath),
    ("No path to region", FaultKind::NoPath),
    ("Query not found", FaultKind::NotFound),
];

pub struct Reply {
    pub(super) response: reqwest::Response,
    pub(super) link: Arc<Link>,
    pub(super) _lane: Arc<Lane>,
    pub(super) timeout: Duration,
    pub(super) limit: u64,
    pub(super) received: u64,
    /// What the request was sent with, to keep it out of errors that quote the reply.
    pub(super) token: Option<crate::secret::Secret>,
}

/// A body as a blocking reader.
pub struct Body {
    chunks: mpsc::Receiver<Bytes>,
    current: Bytes,
}

impl Reply {
    pub fn status(&self) -> u16 {
        self.response.status().as_u16()
    }

    /// The configured address that answered.
    #[cfg(feature = "nomad")]
    pub fn origin(&self) -> &super::Origin {
        &self.link.server.origin
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.response.headers().get(name)?.to_str().ok()
    }

    pub fn number(&self, header: &str) -> Option<u64> {
        self.header(header)?.parse().ok()
    }

    /// Turns any status but 2xx into a fault.
    pub async fn success(self) -> Result<Self, Fault> {
        if self.response.status().is_success() { Ok(self) } else { Err(self.fault().await) }
    }

    /// Describes an unwanted reply, with the start of its body and any pause that it asks for.
    pub async fn fault(mut self) -> Fault {
        let status = self.status();
        let pause = self.number("retry-after").map_or(USUAL_PAUSE, Duration::from_secs);
        let remedy = match status {
            300..=399 => "redirects are not followed, so give the address that it points to",
            401 => "check the token, or the user and password",
            403 => "the token was rejected; check that it exists and may read this",
            429 => "it is limiting requests; raise its limit if this lasts",
            500.. => "check its health and its log",
            _ => "check the address and its scheme",
        };
        let excerpt = self.excerpt().await;
        let relayed = RELAYED_ERRORS.iter().find(|(text, _)| excerpt.contains(text));
        let kind = match (status, relayed) {
            (401 | 403, _) => FaultKind::Denied,
            (404, _) => FaultKind::NotFound,
            (429, _) => FaultKind::Limited,
            (_, Some((_, kind))) => *kind,
            _ => FaultKind::Other,
        };
        let fault =
            Fault::of(kind, format!("{} answered {status} {excerpt:?}: {remedy}", self.link)).with_status(status);
        if matches!(status, 429 | 503) { fault.retry_after(pause) } else { fault }
    }

    async fn excerpt(&mut self) -> String {
        let start = self.chunk().await.ok().flatten().unwrap_or_default();
        let mut text = String::from_utf8_lossy(&start).into_owned();
        if let Some(token) = self.token.as_ref().filter(|token| !token.expose().is_empty()) {
            text = text.replace(token.expose(), "<hidden>");
        }
        text.trim().chars().take(MAX_EXCERPT).collect()
    }

    /// The next part of the body, or `None` at its end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Fault> {
        let chunk = self.link.supervise(self.timeout, self.response.chunk()).await?;
        self.received = self.received.saturating_add(chunk.as_ref().map_or(0, |chunk| chunk.len() as u64));
        if self.received > self.limit {
            let (link, limit) = (&self.link, self.limit >> 20);
            let message = format!("{link} sent a reply of over {limit} MiB, which is more than keyway reads");
            return Err(Fault::of(FaultKind::TooLarge, message));
        }
        Ok(chunk)
    }

    pub async fn bytes(mut self) -> Result<Bytes, Fault> {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            body.extend_from_slice(&chunk);
        }
        Ok(body.into())
    }

    pub async fn json<T: DeserializeOwned>(self) -> Result<T, Fault> {
        let link = Arc::clone(&self.link);
        serde_json::from_slice(&self.bytes().await?).map_err(|error| unreadable(&link, &error))
    }

    /// Parses a large body as it arrives, off the async threads.
    pub async fn parse<T: Send + 'static>(
        mut self,
        parser: impl FnOnce(BufReader<Body>) -> serde_json::Result<T> + Send + 'static,
    ) -> Result<T, Fault> {
        let (sender, chunks) = mpsc::channel(CHUNKS_AHEAD);
        let parsed = tokio::task::spawn_blocking(|| parser(BufReader::new(Body { chunks, current: Bytes::new() })));
        while let Some(chunk) = self.chunk().await? {
            if sender.send(chunk).await.is_err() {
                break;
            }
        }
        drop(sender);
        parsed.await.map_err(Fault::new)?.map_err(|error| unreadable(&self.link, &error))
    }
}

fn unreadable(link: &Link, error: &serde_json::Error) -> Fault {
    let error: String = error.to_string().chars().take(MAX_EXCERPT).collect();
    let message = format!("{link} sent a reply that is not the expected JSON ({error}); check the address");
    Fault::of(FaultKind::Malformed, message)
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.is_empty() {
            let Some(chunk) = self.chunks.blocking_recv() else { return Ok(0) };
            self.current = chunk;
        }
        (&mut self.current).reader().read(buffer)
    }
}

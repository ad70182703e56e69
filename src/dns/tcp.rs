//! DNS over TCP. Queries are pipelined, and one that must wait does not hold up those behind it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::client::{Client, Face, Transport};
use super::server::Server;
use super::waiting::Waiting;
use super::worker::{Handled, Worker};
use crate::net::{Ticket, accept};

/// Reading pauses while a connection has this many queries waiting.
const MAX_WAITING: usize = 128;
/// Connections of clients that are not allowed, where they have no external listener's pool to share.
const MAX_REFUSED: usize = 32;
/// Replies are written out once this many bytes have gathered.
const FLUSH_AT: usize = 32 * 1024;
const READ_SIZE: usize = 4096;
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);

pub fn serve_tcp(server: &Arc<Server>, listener: TcpListener, face: Face, stop: CancellationToken) {
    let no_handshake = |stream| std::future::ready(Ok(stream));
    server.tasks.spawn(accept_all(Arc::clone(server), listener, face, Transport::Tcp, no_handshake, stop));
}

/// Serves each connection on the stream that `handshake` makes of it.
pub(super) async fn accept_all<Stream, Handshake>(
    server: Arc<Server>,
    listener: TcpListener,
    face: Face,
    transport: Transport,
    handshake: impl Fn(TcpStream) -> Handshake,
    stop: CancellationToken,
) where
    Stream: AsyncRead + AsyncWrite + Unpin + Send,
    Handshake: Future<Output = io::Result<Stream>> + Send + 'static,
{
    while let Some(admitted) = stop.run_until_cancelled(admit(&server, &listener, face, transport)).await {
        let (stream, client, ticket) = admitted;
        let worker = Worker::new(Arc::clone(&server), Arc::clone(&server.stats.shared));
        let connection = Connection { worker, client, input: BytesMut::new(), output: Vec::new(), reply: Vec::new() };
        let (handshake, stop) = (handshake(stream), stop.clone());
        server.tasks.spawn(async move {
            tokio::select! {
                // A client that went away is no news.
                _ = connection.run(handshake, &ticket, &stop) => {}
                () = ticket.evicted() => {}
            }
        });
    }
}

/// The next connection for which there is room.
pub(super) async fn admit(
    server: &Server,
    listener: &TcpListener,
    face: Face,
    transport: Transport,
) -> (TcpStream, Client, Ticket) {
    loop {
        let (stream, peer) = accept(|| listener.accept()).await;
        let config = server.config.load();
        let is_ours = face == Face::Internal && config.settings.allow.allows(peer.ip());
        let (pool, limit) = match (is_ours, config.settings.max_connections.get()) {
            (true, limit) => (&server.stats.connections, limit),
            (false, limit) if config.has_external_listener => (&server.stats.outside_connections, limit),
            (false, limit) => (&server.stats.outside_connections, limit.min(MAX_REFUSED)),
        };
        if let (Some(ticket), Ok(local), Ok(())) = (pool.admit(limit), stream.local_addr(), stream.set_nodelay(true)) {
            let client = Client { ip: peer.ip().to_canonical(), local: local.ip().to_canonical(), transport, face };
            return (stream, client, ticket);
        }
    }
}

struct Connection {
    worker: Worker,
    client: Client,
    input: BytesMut,
    output: Vec<u8>,
    reply: Vec<u8>,
}

impl Connection {
    async fn run<Stream: AsyncRead + AsyncWrite + Unpin>(
        mut self,
        handshake: impl Future<Output = io::Result<Stream>>,
        ticket: &Ticket,
        stop: &CancellationToken,
    ) -> io::Result<()> {
        let idle_timeout = self.worker.server.config.load().settings.idle_timeout.min(Duration::from_hours(24));
        let mut waiting = FuturesUnordered::new();
        // Only whole queries count as activity, or a byte now and then would hold a place for good.
        let mut last_active = Instant::now();
        let mut stream = tokio::select! {
            biased;
            stream = handshake => stream?,
            () = closing(stop, last_active, idle_timeout) => return Ok(()),
        };
        let mut is_reading = true;
        loop {
            let handled = self.answer_buffered(MAX_WAITING - waiting.len(), |query| {
                let busy = ticket.busy();
                waiting.push(async move { (query.reply().await, busy) });
            });
            if handled > 0 || !self.output.is_empty() {
                timeout(WRITE_TIMEOUT, stream.write_all(&self.output)).await??;
                timeout(WRITE_TIMEOUT, stream.flush()).await??;
                self.output.clear();
                self.output.shrink_to(FLUSH_AT * 2);
                last_active = Instant::now();
                ticket.touch();
                continue;
            }
            if !is_reading && waiting.is_empty() {
                break;
            }
            self.input.reserve(READ_SIZE);
            tokio::select! {
                biased;
                Some((reply, _busy)) = waiting.next() => frame(&mut self.output, &reply.unwrap_or_default()),
                read = stream.read_buf(&mut self.input), if is_reading && waiting.len() < MAX_WAITING => {
                    is_reading = match read {
                        Ok(length) => length > 0 && !stop.is_cancelled(),
                        // A half-close without TLS's closing alert. The replies are still owed.
                        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => false,
                        Err(error) => return Err(error),
                    };
                }
                () = closing(stop, last_active, idle_timeout), if waiting.is_empty() => break,
            }
        }
        timeout(WRITE_TIMEOUT, stream.shutdown()).await?
    }

    /// Answers whole queries from the input until the output or the room to wait is used up.
    /// Returns how many it took.
    fn answer_buffered(&mut self, mut room: usize, mut wait: impl FnMut(Waiting)) -> usize {
        if next_query(&self.input).is_none() {
            return 0;
        }
        let mut batch = self.worker.batch();
        let mut handled = 0;
        while let Some(packet) = next_query(&self.input).filter(|_| room > 0 && self.output.len() < FLUSH_AT) {
            match batch.handle(packet, &self.client, &mut self.reply) {
                Handled::Replied => frame(&mut self.output, &self.reply),
                Handled::Waiting(query) => {
                    wait(query);
                    room -= 1;
                }
                Handled::Ignored => {}
            }
            self.input.advance(2 + packet.len());
            handled += 1;
        }
        handled
    }
}

/// Completes when an idle connection should close. At shutdown, one that has only just opened
/// gets a moment for its query to arrive.
async fn closing(stop: &CancellationToken, last_active: Instant, idle_timeout: Duration) {
    const LAST_CALL: Duration = Duration::from_millis(200);
    if stop.run_until_cancelled(sleep_until(last_active + idle_timeout)).await.is_none() {
        sleep_until(last_active + LAST_CALL).await;
    }
}

fn next_query(input: &[u8]) -> Option<&[u8]> {
    let (length, rest) = input.split_first_chunk()?;
    rest.get(..usize::from(u16::from_be_bytes(*length)))
}

fn frame(output: &mut Vec<u8>, reply: &[u8]) {
    if let Ok(length @ 1..) = u16::try_from(reply.len()) {
        output.extend_from_slice(&length.to_be_bytes());
        output.extend_from_slice(reply);
    }
}

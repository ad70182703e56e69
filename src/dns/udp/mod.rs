//! DNS over UDP, on threads of its own, away from tokio's scheduler.

#[cfg(target_os = "linux")]
mod batched;
#[cfg(any(test, not(target_os = "linux")))]
mod portable;

use std::io;
use std::net::UdpSocket;
use std::sync::Arc;
use std::time::Duration;

#[cfg(target_os = "linux")]
use batched::run;
#[cfg(not(target_os = "linux"))]
use portable::run;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::client::Face;
use super::drops::SocketId;
use super::server::Server;
use super::waiting::Waiting;
use super::worker::Worker;
use crate::fatal;

/// Larger than any real query. A longer one is cut, and gets FORMERR.
const MAX_QUERY: usize = 1600;
/// How soon a thread without traffic notices that it should stop.
const STOP_POLL: Duration = Duration::from_millis(200);

/// What a receive loop works with.
struct UdpListener {
    socket: Arc<UdpSocket>,
    face: Face,
    runtime: Handle,
    server: Arc<Server>,
    stop: CancellationToken,
}

/// Answers on `socket` from a thread of its own, until `stop` fires.
pub fn serve_udp(server: &Arc<Server>, socket: UdpSocket, face: Face, stop: CancellationToken) -> io::Result<()> {
    start_with(server, socket, face, stop, run)
}

fn start_with(
    server: &Arc<Server>,
    socket: UdpSocket,
    face: Face,
    stop: CancellationToken,
    run: fn(&UdpListener, Worker) -> io::Result<()>,
) -> io::Result<()> {
    socket.set_nonblocking(false)?;
    socket.set_read_timeout(Some(STOP_POLL))?;
    let worker = Worker::new(Arc::clone(server), server.stats.add_thread(SocketId::of(&socket)?));
    let listener =
        UdpListener { socket: Arc::new(socket), face, runtime: Handle::current(), server: Arc::clone(server), stop };
    let running = server.tasks.token();
    std::thread::Builder::new().name("udp".into()).spawn(move || {
        if let Err(error) = run(&listener, worker) {
            fatal::exit(format_args!("a UDP listener has stopped: {error}"));
        }
        drop(running);
    })?;
    Ok(())
}

impl UdpListener {
    /// `send` must not block. If it fails, the client asks again.
    fn reply_later(&self, waiting: Waiting, send: impl FnOnce(&UdpSocket, &[u8]) + Send + 'static) {
        let socket = Arc::clone(&self.socket);
        let reply = async move { waiting.reply().await.inspect(|reply| send(&socket, reply)) };
        self.server.tasks.spawn_on(reply, &self.runtime);
    }
}

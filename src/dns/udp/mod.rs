//! DNS over UDP, on threads of its own, away from tokio's scheduler.

#[cfg(target_os = "linux")]
mod batched;
mod listener;
mod portable;
#[cfg(target_os = "linux")]
mod return_path;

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

use self::listener::UdpListener;
use super::client::Face;
use super::drops::SocketId;
use super::server::Server;
use super::worker::Worker;
use crate::fatal;

/// How soon a thread without traffic notices that it should stop.
const STOP_POLL: Duration = Duration::from_millis(200);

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

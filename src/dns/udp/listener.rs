//! What both receive loops work with.

use std::io;
use std::net::UdpSocket;
use std::sync::Arc;
use std::time::Duration;

use nix::errno::Errno;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::dns::client::Face;
use crate::dns::server::Server;
use crate::dns::waiting::Waiting;

/// Larger than any real query. A longer one is cut, and gets FORMERR.
pub(super) const MAX_QUERY: usize = 1600;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(10);

pub(super) struct UdpListener {
    pub socket: Arc<UdpSocket>,
    pub face: Face,
    pub runtime: Handle,
    pub server: Arc<Server>,
    pub stop: CancellationToken,
}

impl UdpListener {
    /// `send` must not block. If it fails, the client asks again.
    pub fn reply_later(&self, waiting: Waiting, send: impl FnOnce(&UdpSocket, &[u8]) + Send + 'static) {
        let socket = Arc::clone(&self.socket);
        let reply = async move { waiting.reply().await.inspect(|reply| send(&socket, reply)) };
        self.server.tasks.spawn_on(reply, &self.runtime);
    }
}

/// Fails if the socket is gone for good after a failed receive. Otherwise the loop may go on.
#[cold]
pub(super) fn recover_from(error: io::Error) -> io::Result<()> {
    match error.raw_os_error().map(Errno::from_raw) {
        // The read timeout, or a signal.
        Some(Errno::EAGAIN | Errno::EINTR) => Ok(()),
        Some(Errno::EBADF | Errno::ENOTSOCK | Errno::EINVAL | Errno::ENOSYS | Errno::EPERM) => Err(error),
        // A shortage may pass, but would make the thread spin until then.
        _ => {
            std::thread::sleep(PAUSE_AFTER_ERROR);
            Ok(())
        }
    }
}

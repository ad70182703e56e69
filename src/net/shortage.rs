//! Tells a failure of the target from keyway's own lack of descriptors, ports or memory, which is
//! no evidence about any instance.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use nix::errno::Errno;
use socket2::{Domain, Socket, Type};

/// One would not do: it may have been freed just after the failure.
const SPARE_SOCKETS: usize = 8;

pub fn explains(failure: &anyhow::Error) -> bool {
    let errno = failure.chain().find_map(|cause| cause.downcast_ref::<io::Error>()?.raw_os_error());
    match errno.map(Errno::from_raw) {
        // No free port gives this, but so does a host without IPv6. A resolver gives no number at all.
        Some(Errno::EADDRNOTAVAIL) | None => lacks_spare_sockets(),
        Some(errno) => is_shortage(errno),
    }
}

fn is_shortage(errno: Errno) -> bool {
    matches!(errno, Errno::EMFILE | Errno::ENFILE | Errno::ENOBUFS | Errno::ENOMEM | Errno::EADDRINUSE)
}

fn lacks_spare_sockets() -> bool {
    let open = |_| {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        socket.bind(&SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0)).into()).map(|()| socket)
    };
    let opened: io::Result<Vec<_>> = (0..SPARE_SOCKETS).map(open).collect();
    opened.err().and_then(|error| error.raw_os_error()).map(Errno::from_raw).is_some_and(is_shortage)
}

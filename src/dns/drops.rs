//! The kernel's count of packets that found a UDP buffer full.

use std::io;
use std::net::UdpSocket;

/// A socket as the kernel's statistics name it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SocketId(u64);

impl SocketId {
    pub fn of(socket: &UdpSocket) -> io::Result<Self> {
        Ok(Self(nix::sys::stat::fstat(socket)?.st_ino))
    }

    /// The packets that the kernel dropped at these sockets. 0 where it does not tell.
    pub fn drops(sockets: &[Self]) -> u64 {
        let tables = ["/proc/net/udp", "/proc/net/udp6"].map(|path| std::fs::read_to_string(path).unwrap_or_default());
        let of_row = |row: &str| {
            let mut fields = row.split_whitespace().skip(9).map(str::parse::<u64>);
            let socket = Self(fields.next()?.ok()?);
            fields.last()?.ok().filter(|_| sockets.contains(&socket))
        };
        tables.iter().flat_map(|table| table.lines()).filter_map(of_row).sum()
    }
}

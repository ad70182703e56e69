//! Getting sockets, from systemd or the kernel, with errors that say what to do.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use anyhow::{anyhow, bail};
use listenfd::ListenFd;
use socket2::{Domain, SockAddr, SockRef, Socket, Type};

use crate::http::SocketMode;

/// The kernel lowers this to `net.core.rmem_max`.
const RECEIVE_BUFFER: usize = 4 << 20;
const BACKLOG: i32 = 4096;
/// For port 0: how often to look for a port that is free for both TCP and UDP.
const PORT_TRIES: usize = 20;

/// Sockets that systemd holds open for us, so that a restart loses no query.
#[derive(Default)]
pub struct Inherited {
    udp: Vec<UdpSocket>,
    tcp: Vec<TcpListener>,
    unix: Vec<UnixListener>,
}

#[derive(Clone, Copy)]
pub struct Port {
    pub address: SocketAddr,
    /// `[::]` takes IPv4 as well, unless another listener has the same port there.
    pub is_v6_only: bool,
}

impl Port {
    /// The address, and for `[::]` the IPv4 wildcard too if the socket takes both.
    pub fn addresses(self) -> impl Iterator<Item = SocketAddr> {
        let takes_ipv4 = self.address.ip() == Ipv6Addr::UNSPECIFIED && !self.is_v6_only;
        let ipv4 = SocketAddr::from((Ipv4Addr::UNSPECIFIED, self.address.port()));
        std::iter::once(self.address).chain(takes_ipv4.then_some(ipv4))
    }
}

impl Inherited {
    pub fn take() -> anyhow::Result<Self> {
        let mut passed = ListenFd::from_env();
        let mut inherited = Self::default();
        for position in 0..passed.len() {
            if let Ok(socket) = passed.take_udp_socket(position) {
                inherited.udp.extend(socket);
            } else if let Ok(listener) = passed.take_tcp_listener(position) {
                inherited.tcp.extend(listener);
            } else if let Ok(listener) = passed.take_unix_listener(position) {
                inherited.unix.extend(listener);
            } else {
                bail!(
                    "inherited socket {position} is of no use: the socket unit may have only ListenStream and ListenDatagram"
                );
            }
        }
        Ok(inherited)
    }

    /// Of those that are still unused.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        let addresses = self.udp.iter().map(UdpSocket::local_addr).chain(self.tcp.iter().map(TcpListener::local_addr));
        addresses.flatten().collect()
    }

    /// A listener, and a UDP socket on the same port for each of `threads`.
    pub fn dns(&mut self, port: Port, threads: usize) -> anyhow::Result<(TcpListener, Vec<UdpSocket>)> {
        for _ in 0..PORT_TRIES {
            let listener = self.tcp(port)?;
            let taken = Port { address: listener.local_addr()?, ..port };
            match self.udp(taken, threads) {
                Ok(sockets) => return Ok((listener, sockets)),
                Err(error) if error.kind() == ErrorKind::AddrInUse && port.address.port() == 0 => {}
                Err(error) => return Err(explain(&error, port.address)),
            }
        }
        Err(explain(&ErrorKind::AddrInUse.into(), port.address))
    }

    pub fn tcp(&mut self, port: Port) -> anyhow::Result<TcpListener> {
        let inherited = self.tcp.extract_if(.., |listener| listener.local_addr().ok() == Some(port.address)).next();
        let bind = || {
            let socket = socket(port, Type::STREAM)?;
            socket.set_reuse_address(true)?;
            socket.bind(&port.address.into())?;
            socket.listen(BACKLOG)?;
            Ok(socket.into())
        };
        let listener: TcpListener = inherited.map_or_else(bind, Ok).map_err(|error| explain(&error, port.address))?;
        listener.set_nonblocking(true)?;
        Ok(listener)
    }

    pub fn unix(&mut self, path: &Path, mode: Option<SocketMode>) -> anyhow::Result<UnixListener> {
        let is_at_path =
            |listener: &mut UnixListener| listener.local_addr().is_ok_and(|at| at.as_pathname() == Some(path));
        let listener =
            self.unix.extract_if(.., is_at_path).next().map_or_else(|| bind_unix(path, mode), Ok).map_err(|error| {
                anyhow!(
                    "cannot listen on {}: {error}; its folder must exist and be writable, and the path free",
                    path.display()
                )
            })?;
        listener.set_nonblocking(true)?;
        Ok(listener)
    }

    fn udp(&mut self, port: Port, threads: usize) -> io::Result<Vec<UdpSocket>> {
        if let Some(socket) = self.udp.extract_if(.., |socket| socket.local_addr().ok() == Some(port.address)).next() {
            SockRef::from(&socket).set_recv_buffer_size(RECEIVE_BUFFER).ok();
            return (0..threads).map(|_| socket.try_clone()).collect();
        }
        let bind = |position| {
            let socket = socket(port, Type::DGRAM)?;
            socket.set_recv_buffer_size(RECEIVE_BUFFER).ok();
            // The first binds alone, so that a port in use is an error and is not quietly shared.
            socket.set_reuse_port(position > 0)?;
            socket.bind(&port.address.into())?;
            socket.set_reuse_port(threads > 1)?;
            Ok(socket.into())
        };
        (0..threads).map(bind).collect()
    }
}

/// Fails unless this host has the address. The port is left alone.
pub fn check_address(address: SocketAddr) -> anyhow::Result<()> {
    let mut any_port = address;
    any_port.set_port(0);
    UdpSocket::bind(any_port).map(drop).map_err(|error| explain(&error, address))
}

/// Fails unless a socket is there already, or can be made.
pub fn check_socket_path(path: &Path) -> anyhow::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let is_usable = match std::fs::symlink_metadata(path) {
        Ok(file) => file.file_type().is_socket(),
        Err(_) => folder.is_dir() && nix::unistd::access(folder, nix::unistd::AccessFlags::W_OK).is_ok(),
    };
    let name = path.display();
    anyhow::ensure!(is_usable, "cannot listen on {name}: its folder must exist and be writable, and the path free");
    Ok(())
}

fn socket(port: Port, kind: Type) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(port.address), kind, None)?;
    if port.address.is_ipv6() {
        socket.set_only_v6(port.is_v6_only)?;
    }
    Ok(socket)
}

/// Replaces a socket file that nobody listens on any more, but no other file.
fn bind_unix(path: &Path, mode: Option<SocketMode>) -> io::Result<UnixListener> {
    let is_socket = std::fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
    if is_socket && UnixStream::connect(path).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused) {
        std::fs::remove_file(path)?;
    }
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.bind(&SockAddr::unix(path)?)?;
    // Before listening, or a client could get in under the umask's wider mode.
    set_mode(path, mode)?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

/// Leaves a socket that has the mode alone, since systemd's belongs to root.
pub fn set_mode(path: &Path, mode: Option<SocketMode>) -> io::Result<()> {
    match mode.map(SocketMode::bits) {
        Some(bits) if std::fs::metadata(path)?.permissions().mode() & 0o777 != bits => {
            std::fs::set_permissions(path, std::fs::Permissions::from_mode(bits))
        }
        _ => Ok(()),
    }
}

fn explain(error: &io::Error, address: SocketAddr) -> anyhow::Error {
    let port = address.port();
    let remedy = match error.kind() {
        ErrorKind::PermissionDenied => "ports below 1024 need CAP_NET_BIND_SERVICE: use the systemd unit, run \
             `setcap cap_net_bind_service=+ep` on the binary, or choose a higher port"
            .to_owned(),
        ErrorKind::AddrInUse if port == 53 => {
            "`ss -lntup 'sport = :53'` shows who has it; stop that program (for systemd-resolved, set \
             DNSStubListener=no) or listen on another address"
                .to_owned()
        }
        ErrorKind::AddrInUse => {
            format!("`ss -lntup 'sport = :{port}'` shows who has it; stop that program or choose another port")
        }
        _ => "choose an address that this host has, or 0.0.0.0 for all of them".to_owned(),
    };
    anyhow!("cannot listen on {address}: {error}; {remedy}")
}

//! Moves DNS messages in batches. On loopback the sender's core also pays for delivery.

use std::io::{ErrorKind, IoSliceMut, Read, Write};
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::os::fd::AsRawFd;

use nix::errno::Errno;
use nix::sys::socket::{MsgFlags, MultiHeaders, getsockopt, recvmmsg, setsockopt, sockopt};

use crate::support::ports::loopback;

/// The most datagrams in one system call, either way.
pub const BATCH: usize = 64;
const LARGEST_DATAGRAM: usize = 1280;
const TCP_CONNECTIONS: usize = 4;

pub trait Transport {
    /// `packets` holds at most [`BATCH`] queries, back to back.
    fn send(&mut self, packets: &[u8]);
    /// Hands over replies that have arrived. It never blocks, so no server pays for waking the client.
    fn receive(&mut self, each: impl FnMut(&[u8]));
}

pub struct Udp {
    socket: UdpSocket,
    headers: MultiHeaders<()>,
    buffers: Box<[[u8; LARGEST_DATAGRAM]; BATCH]>,
}

impl Udp {
    pub fn connect(server: SocketAddr, query_length: usize) -> Self {
        let socket = UdpSocket::bind(loopback(0)).unwrap();
        socket.connect(server).unwrap();
        setsockopt(&socket, sockopt::RcvBuf, &(4 << 20)).unwrap();
        // The kernel cuts one send into datagrams of this length.
        setsockopt(&socket, sockopt::UdpGsoSegment, &(query_length as i32)).unwrap();
        let buffers = Box::new([[0; LARGEST_DATAGRAM]; BATCH]);
        Self { socket, headers: MultiHeaders::preallocate(BATCH, None), buffers }
    }

    /// How many datagrams a socket can hold on this machine, with room for the kernel's overhead.
    pub fn capacity(&self) -> usize {
        getsockopt(&self.socket, sockopt::RcvBuf).unwrap() / 2048
    }
}

impl Transport for Udp {
    fn send(&mut self, packets: &[u8]) {
        self.socket.send(packets).expect("the server has gone");
    }

    fn receive(&mut self, mut each: impl FnMut(&[u8])) {
        let mut slices = self.buffers.each_mut().map(|buffer| [IoSliceMut::new(buffer)]);
        match recvmmsg(self.socket.as_raw_fd(), &mut self.headers, &mut slices, MsgFlags::MSG_DONTWAIT, None) {
            Ok(messages) => messages.for_each(|message| message.iovs().for_each(&mut each)),
            Err(Errno::EAGAIN) => {}
            Err(error) => panic!("the server has gone: {error}"),
        }
    }
}

/// A few connections that take batches in turn.
pub struct Tcp {
    connections: Vec<Connection>,
    next: usize,
    query_length: usize,
    frames: Vec<u8>,
}

struct Connection {
    stream: TcpStream,
    input: Vec<u8>,
    filled: usize,
}

impl Tcp {
    pub fn connect(server: SocketAddr, query_length: usize) -> Self {
        let connect = |_| {
            let stream = TcpStream::connect(server).unwrap();
            stream.set_nodelay(true).unwrap();
            stream.set_nonblocking(true).unwrap();
            Connection { stream, input: vec![0; 128 << 10], filled: 0 }
        };
        Self { connections: (0..TCP_CONNECTIONS).map(connect).collect(), next: 0, query_length, frames: Vec::new() }
    }
}

impl Transport for Tcp {
    fn send(&mut self, packets: &[u8]) {
        self.frames.clear();
        for packet in packets.chunks(self.query_length) {
            self.frames.extend((packet.len() as u16).to_be_bytes());
            self.frames.extend(packet);
        }
        // The window is far smaller than a socket's buffer, so there is always room.
        self.connections[self.next].stream.write_all(&self.frames).unwrap();
        self.next = (self.next + 1) % TCP_CONNECTIONS;
    }

    fn receive(&mut self, mut each: impl FnMut(&[u8])) {
        for Connection { stream, input, filled } in &mut self.connections {
            match stream.read(&mut input[*filled..]) {
                Ok(count @ 1..) => *filled += count,
                Err(error) if error.kind() == ErrorKind::WouldBlock => continue,
                other => panic!("the server closed a connection: {other:?}"),
            }
            let mut unread = &input[..*filled];
            while let Some((length, rest)) = unread.split_first_chunk()
                && let Some((reply, rest)) = rest.split_at_checked(u16::from_be_bytes(*length).into())
            {
                each(reply);
                unread = rest;
            }
            let left = unread.len();
            input.copy_within(*filled - left..*filled, 0);
            *filled = left;
        }
    }
}

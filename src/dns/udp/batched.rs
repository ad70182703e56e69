//! The Linux loop: one `recvmmsg` and, as a rule, one `sendmmsg` for up to 64 queries.

use std::io::{self, IoSlice, IoSliceMut};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;

use nix::errno::Errno;
use nix::libc::{in_addr, in_pktinfo, in6_addr, in6_pktinfo};
use nix::sys::socket::{
    ControlMessage, ControlMessageOwned, MsgFlags, MultiHeaders, RecvMsg, SockaddrIn, SockaddrIn6, SockaddrLike,
    recvmmsg, sendmmsg, sendmsg, setsockopt, sockopt,
};
use smallvec::SmallVec;

use super::{MAX_QUERY, UdpListener};
use crate::dns::client::{Client, Transport};
use crate::dns::worker::{Handled, Worker};

const BATCH: usize = 64;

/// What differs between IPv4 and IPv6 sockets.
trait Family: SockaddrLike + Copy + Send + 'static {
    /// Names the address that a packet was sent to, or is to be sent from.
    type Source: Copy + Send + 'static;

    fn ip(&self) -> IpAddr;
    fn ask_for_source(socket: &UdpSocket) -> nix::Result<()>;
    fn control_space() -> Vec<u8>;
    fn source(message: ControlMessageOwned) -> Option<Self::Source>;
    fn source_ip(source: &Self::Source) -> IpAddr;
    fn control(source: &Self::Source) -> ControlMessage<'_>;
}

/// Where a packet came from, and on a wildcard socket, which of our addresses it asked.
#[derive(Clone, Copy)]
struct ReturnPath<F: Family> {
    peer: F,
    source: Option<F::Source>,
}

pub(super) fn run(listener: &UdpListener, worker: Worker) -> io::Result<()> {
    match listener.socket.local_addr()? {
        SocketAddr::V4(local) => serve::<SockaddrIn>(listener, worker, (*local.ip()).into()),
        SocketAddr::V6(local) => serve::<SockaddrIn6>(listener, worker, (*local.ip()).into()),
    }
}

fn serve<F: Family>(listener: &UdpListener, mut worker: Worker, bound: IpAddr) -> io::Result<()> {
    let socket = &*listener.socket;
    let is_wildcard = bound.is_unspecified();
    if is_wildcard {
        F::ask_for_source(socket)?;
    }
    let headers = || MultiHeaders::<F>::preallocate(BATCH, is_wildcard.then(F::control_space));
    let (mut incoming, mut outgoing) = (headers(), headers());
    let mut packets = [[0; MAX_QUERY]; BATCH];
    let mut replies: Vec<Vec<u8>> = (0..BATCH).map(|_| Vec::with_capacity(MAX_QUERY)).collect();
    let mut received: Vec<(usize, Option<ReturnPath<F>>)> = Vec::with_capacity(BATCH);
    let mut paths: Vec<ReturnPath<F>> = Vec::with_capacity(BATCH);

    while !listener.stop.is_cancelled() {
        received.clear();
        {
            let mut slices = packets.each_mut().map(|packet| [IoSliceMut::new(packet)]);
            match recvmmsg(socket.as_raw_fd(), &mut incoming, &mut slices, MsgFlags::MSG_WAITFORONE, None) {
                Ok(messages) => {
                    received.extend(messages.map(|message| (message.bytes, ReturnPath::of(&message, is_wildcard))))
                }
                Err(error @ (Errno::EBADF | Errno::ENOTSOCK)) => return Err(error.into()),
                // The timeout, a signal, or a passing shortage.
                Err(_) => continue,
            }
        }
        if is_wildcard && received.iter().any(|(_, path)| path.is_none()) {
            // A packet without control data has shrunk its header's room for any, for good.
            incoming = headers();
        }

        paths.clear();
        let mut batch = worker.batch();
        for (packet, &(length, path)) in packets.iter().zip(&received) {
            let Some(path) = path else { continue };
            let local = path.source.as_ref().map_or(bound, F::source_ip);
            let client = Client { ip: path.peer.ip(), local, transport: Transport::Udp, face: listener.face };
            match batch.handle(&packet[..length.min(MAX_QUERY)], &client, &mut replies[paths.len()]) {
                Handled::Replied => paths.push(path),
                Handled::Waiting(waiting) => {
                    listener.reply_later(waiting, move |socket, reply| path.send(socket, reply))
                }
                Handled::Ignored => {}
            }
        }
        send_all(socket, &mut outgoing, &paths, &replies);
    }
    Ok(())
}

fn send_all<F: Family>(
    socket: &UdpSocket,
    headers: &mut MultiHeaders<F>,
    paths: &[ReturnPath<F>],
    replies: &[Vec<u8>],
) {
    let slices: SmallVec<[_; BATCH]> = replies.iter().take(paths.len()).map(|reply| [IoSlice::new(reply)]).collect();
    let peers: SmallVec<[_; BATCH]> = paths.iter().map(|path| Some(path.peer)).collect();
    let mut sent = 0;
    while let Some(first) = paths.get(sent) {
        // One call takes one source address for all its packets.
        let source = |path: &ReturnPath<F>| path.source.as_ref().map(F::source_ip);
        let end = sent + paths[sent..].iter().take_while(|path| source(path) == source(first)).count();
        let control = first.source.as_ref().map(F::control);
        let (slices, peers) = (&slices[sent..end], &peers[sent..end]);
        let result = sendmmsg(socket.as_raw_fd(), headers, slices, peers, control.as_slice(), MsgFlags::MSG_DONTWAIT);
        // An error is about the first packet alone, such as one from port 0.
        sent += result.map_or(1, |results| results.count().max(1));
    }
}

impl<F: Family> ReturnPath<F> {
    fn of(message: &RecvMsg<'_, '_, F>, is_wildcard: bool) -> Option<Self> {
        let source = if is_wildcard { Some(message.cmsgs().ok()?.find_map(F::source)?) } else { None };
        Some(Self { peer: message.address?, source })
    }

    fn send(self, socket: &UdpSocket, reply: &[u8]) {
        let control = self.source.as_ref().map(F::control);
        sendmsg(
            socket.as_raw_fd(),
            &[IoSlice::new(reply)],
            control.as_slice(),
            MsgFlags::MSG_DONTWAIT,
            Some(&self.peer),
        )
        .ok();
    }
}

impl Family for SockaddrIn {
    type Source = in_pktinfo;

    fn ip(&self) -> IpAddr {
        self.ip().into()
    }

    fn ask_for_source(socket: &UdpSocket) -> nix::Result<()> {
        setsockopt(socket, sockopt::Ipv4PacketInfo, &true)
    }

    fn control_space() -> Vec<u8> {
        nix::cmsg_space!(in_pktinfo)
    }

    fn source(message: ControlMessageOwned) -> Option<in_pktinfo> {
        let ControlMessageOwned::Ipv4PacketInfo(info) = message else { return None };
        // A packet that was queued before we asked for this has only its destination filled in.
        let ours = if info.ipi_spec_dst.s_addr == 0 { info.ipi_addr } else { info.ipi_spec_dst };
        Some(in_pktinfo { ipi_ifindex: 0, ipi_spec_dst: ours, ipi_addr: in_addr { s_addr: 0 } })
    }

    fn source_ip(source: &in_pktinfo) -> IpAddr {
        Ipv4Addr::from(source.ipi_spec_dst.s_addr.to_ne_bytes()).into()
    }

    fn control(source: &in_pktinfo) -> ControlMessage<'_> {
        ControlMessage::Ipv4PacketInfo(source)
    }
}

impl Family for SockaddrIn6 {
    type Source = in6_pktinfo;

    fn ip(&self) -> IpAddr {
        self.ip().to_canonical()
    }

    fn ask_for_source(socket: &UdpSocket) -> nix::Result<()> {
        setsockopt(socket, sockopt::Ipv6RecvPacketInfo, &true)
    }

    fn control_space() -> Vec<u8> {
        nix::cmsg_space!(in6_pktinfo)
    }

    fn source(message: ControlMessageOwned) -> Option<in6_pktinfo> {
        let ControlMessageOwned::Ipv6PacketInfo(info) = message else { return None };
        let ours = Ipv6Addr::from(info.ipi6_addr.s6_addr);
        let ipi6_ifindex = if ours.is_unicast_link_local() { info.ipi6_ifindex } else { 0 };
        Some(in6_pktinfo { ipi6_addr: in6_addr { s6_addr: ours.octets() }, ipi6_ifindex })
    }

    fn source_ip(source: &in6_pktinfo) -> IpAddr {
        Ipv6Addr::from(source.ipi6_addr.s6_addr).to_canonical()
    }

    fn control(source: &in6_pktinfo) -> ControlMessage<'_> {
        ControlMessage::Ipv6PacketInfo(source)
    }
}

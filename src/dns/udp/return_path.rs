//! A reply must come from the address that was asked. On a wildcard socket, Linux names that address
//! in control data.

use std::io::IoSlice;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};
use std::os::fd::AsRawFd;

use nix::libc::{in_addr, in_pktinfo, in6_addr, in6_pktinfo};
use nix::sys::socket::{
    ControlMessage, ControlMessageOwned, MsgFlags, RecvMsg, SockaddrIn, SockaddrIn6, SockaddrLike, sendmsg, setsockopt,
    sockopt,
};

use crate::dns::client::{Client, Face, Transport};

/// What differs between IPv4 and IPv6 sockets.
pub(super) trait Family: SockaddrLike + Copy + Send + 'static {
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
pub(super) struct ReturnPath<F: Family> {
    pub peer: F,
    pub source: Option<F::Source>,
}

impl<F: Family> ReturnPath<F> {
    pub fn of(message: &RecvMsg<'_, '_, F>, is_wildcard: bool) -> Option<Self> {
        let source = if is_wildcard { Some(message.cmsgs().ok()?.find_map(F::source)?) } else { None };
        Some(Self { peer: message.address?, source })
    }

    #[inline]
    pub fn client(&self, bound: IpAddr, face: Face) -> Client {
        let local = self.source.as_ref().map_or(bound, F::source_ip);
        Client { ip: self.peer.ip(), local, transport: Transport::Udp, face }
    }

    pub fn send(self, socket: &UdpSocket, reply: &[u8]) -> nix::Result<usize> {
        let control = self.source.as_ref().map(F::control);
        sendmsg(
            socket.as_raw_fd(),
            &[IoSlice::new(reply)],
            control.as_slice(),
            MsgFlags::MSG_DONTWAIT,
            Some(&self.peer),
        )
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

//! The ceiling for any server: `recvmmsg`, one bit set, `sendmmsg`. It is this program, started again.

use std::io::{IoSlice, IoSliceMut};
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;
use std::process::Command;

use nix::sys::socket::{MsgFlags, MultiHeaders, SockaddrIn, recvmmsg, sendmmsg};

use super::{Place, Server, count_addresses};
use crate::machine::Core;

const BATCH: usize = 64;

pub fn start() -> Server {
    let place = Place::new();
    let address = place.dns;
    let mut command = Command::new(std::env::current_exe().unwrap());
    let mut echo = place.spawn(Core::Server, command.args(["--echo", &address.to_string()]));
    echo.process.wait_until("the echo", |_| count_addresses(address, "echo.consul").is_some());
    echo
}

pub fn serve(address: SocketAddr) -> ! {
    let socket = UdpSocket::bind(address).unwrap();
    let [mut incoming, mut outgoing] = [(); 2].map(|()| MultiHeaders::<SockaddrIn>::preallocate(BATCH, None));
    let mut packets = [[0; 512]; BATCH];
    let (mut lengths, mut peers) = ([0; BATCH], Vec::with_capacity(BATCH));
    loop {
        peers.clear();
        let mut slices = packets.each_mut().map(|packet| [IoSliceMut::new(packet)]);
        let messages = recvmmsg(socket.as_raw_fd(), &mut incoming, &mut slices, MsgFlags::MSG_WAITFORONE, None);
        for (message, length) in messages.into_iter().flatten().zip(&mut lengths) {
            *length = message.bytes;
            peers.push(message.address);
        }
        packets[..peers.len()].iter_mut().for_each(|packet| packet[2] |= 0x80);
        let replies: [_; BATCH] = std::array::from_fn(|index| [IoSlice::new(&packets[index][..lengths[index]])]);
        sendmmsg(socket.as_raw_fd(), &mut outgoing, &replies, &peers, [], MsgFlags::empty()).ok();
    }
}

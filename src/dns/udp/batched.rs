//! The Linux loop: one `recvmmsg` and, as a rule, one `sendmmsg` for up to 64 queries.

use std::io::{self, IoSlice, IoSliceMut};
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;

use nix::errno::Errno;
use nix::sys::socket::{MsgFlags, MultiHeaders, SockaddrIn, SockaddrIn6, recvmmsg, recvmsg, sendmmsg};
use smallvec::SmallVec;

use super::listener::{MAX_QUERY, UdpListener, recover_from};
use super::portable::{self, Datagram};
use super::return_path::{Family, ReturnPath};
use crate::dns::worker::{Handled, Worker};

const BATCH: usize = 64;

enum Ended {
    Stopped,
    /// The kernel or a sandbox, such as gVisor, lacks this call.
    Unsupported(&'static str, Errno),
}

pub(super) fn run(listener: &UdpListener, worker: Worker) -> io::Result<()> {
    match listener.socket.local_addr()? {
        SocketAddr::V4(local) => serve::<SockaddrIn>(listener, worker, (*local.ip()).into()),
        SocketAddr::V6(local) => serve::<SockaddrIn6>(listener, worker, (*local.ip()).into()),
    }
}

fn serve<F: Family>(listener: &UdpListener, mut worker: Worker, bound: IpAddr) -> io::Result<()> {
    if bound.is_unspecified() {
        F::ask_for_source(&listener.socket)?;
    }
    match serve_batches::<F>(listener, &mut worker, bound)? {
        Ended::Stopped => Ok(()),
        Ended::Unsupported(call, error) => {
            tracing::warn!(%error, "{call} does not work here, so a UDP thread now handles one packet at a time");
            serve_singly::<F>(listener, worker, bound)
        }
    }
}

fn serve_singly<F: Family>(listener: &UdpListener, worker: Worker, bound: IpAddr) -> io::Result<()> {
    let mut control = F::control_space();
    portable::serve(listener, worker, |packet| {
        let mut slices = [IoSliceMut::new(packet)];
        let message = recvmsg::<F>(listener.socket.as_raw_fd(), &mut slices, Some(&mut control), MsgFlags::empty())?;
        Ok(ReturnPath::of(&message, bound.is_unspecified()).map(|path| Datagram {
            length: message.bytes,
            client: path.client(bound, listener.face),
            send: move |socket: &UdpSocket, reply: &[u8]| _ = path.send(socket, reply),
        }))
    })
}

fn serve_batches<F: Family>(listener: &UdpListener, worker: &mut Worker, bound: IpAddr) -> io::Result<Ended> {
    let socket = &*listener.socket;
    let is_wildcard = bound.is_unspecified();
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
                Err(error @ (Errno::EINVAL | Errno::ENOSYS | Errno::EOPNOTSUPP | Errno::EPERM)) => {
                    return Ok(Ended::Unsupported("recvmmsg", error));
                }
                Err(error) => {
                    recover_from(error.into())?;
                    continue;
                }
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
            let client = path.client(bound, listener.face);
            match batch.handle(&packet[..length.min(MAX_QUERY)], &client, &mut replies[paths.len()]) {
                Handled::Replied => paths.push(path),
                Handled::Waiting(waiting) => {
                    listener.reply_later(waiting, move |socket, reply| _ = path.send(socket, reply))
                }
                Handled::Ignored => {}
            }
        }
        if let Err(error) = send_all(socket, &mut outgoing, &paths, &replies) {
            return Ok(Ended::Unsupported("sendmmsg", error));
        }
    }
    Ok(Ended::Stopped)
}

/// Fails if `sendmmsg` turns out not to work here. The replies are sent even then.
fn send_all<F: Family>(
    socket: &UdpSocket,
    headers: &mut MultiHeaders<F>,
    paths: &[ReturnPath<F>],
    replies: &[Vec<u8>],
) -> nix::Result<()> {
    let slices: SmallVec<[_; BATCH]> = replies.iter().take(paths.len()).map(|reply| [IoSlice::new(reply)]).collect();
    let peers: SmallVec<[_; BATCH]> = paths.iter().map(|path| Some(path.peer)).collect();
    let mut sent = 0;
    while let Some(first) = paths.get(sent) {
        // One call takes one source address for all its packets.
        let source = |path: &ReturnPath<F>| path.source.as_ref().map(F::source_ip);
        let end = sent + paths[sent..].iter().take_while(|path| source(path) == source(first)).count();
        let control = first.source.as_ref().map(F::control);
        let (slices, peers) = (&slices[sent..end], &peers[sent..end]);
        match sendmmsg(socket.as_raw_fd(), headers, slices, peers, control.as_slice(), MsgFlags::MSG_DONTWAIT) {
            Ok(results) => sent += results.count().max(1),
            // A packet from port 0 gives EINVAL too. The call is at fault only if the packet can be sent without it.
            Err(error @ (Errno::EINVAL | Errno::ENOSYS)) if first.send(socket, &replies[sent]).is_ok() => {
                for (path, reply) in paths.iter().zip(replies).skip(sent + 1) {
                    path.send(socket, reply).ok();
                }
                return Err(error);
            }
            // Any other error is about the first packet alone.
            Err(_) => sent += 1,
        }
    }
    Ok(())
}

//! One system call for each packet, where there is no `recvmmsg`.

use std::io;
use std::net::UdpSocket;

use super::listener::{MAX_QUERY, UdpListener, recover_from};
use crate::dns::client::Client;
use crate::dns::worker::{Handled, Worker};

/// A packet that has been read, and the way to reply to it.
pub(super) struct Datagram<S> {
    pub length: usize,
    pub client: Client,
    pub send: S,
}

/// On a wildcard address the kernel picks the reply's source, so hosts with several addresses should list each.
#[cfg(any(test, not(target_os = "linux")))]
pub(super) fn run(listener: &UdpListener, worker: Worker) -> io::Result<()> {
    let local = listener.socket.local_addr()?.ip();
    serve(listener, worker, |packet| {
        let (length, peer) = listener.socket.recv_from(packet)?;
        let transport = crate::dns::client::Transport::Udp;
        let client = Client { ip: peer.ip(), local, transport, face: listener.face };
        let send = move |socket: &UdpSocket, reply: &[u8]| drop(socket.send_to(reply, peer));
        Ok(Some(Datagram { length, client, send }))
    })
}

/// `receive` gives `None` for a packet that cannot be replied to.
pub(super) fn serve<S: FnOnce(&UdpSocket, &[u8]) + Send + 'static>(
    listener: &UdpListener,
    mut worker: Worker,
    mut receive: impl FnMut(&mut [u8]) -> io::Result<Option<Datagram<S>>>,
) -> io::Result<()> {
    let (mut packet, mut reply) = ([0; MAX_QUERY], Vec::new());
    while !listener.stop.is_cancelled() {
        let received = receive(&mut packet).or_else(|error| recover_from(error).map(|()| None))?;
        let Some(Datagram { length, client, send }) = received else { continue };
        match worker.batch().handle(&packet[..length.min(MAX_QUERY)], &client, &mut reply) {
            Handled::Replied => send(&listener.socket, &reply),
            Handled::Waiting(waiting) => listener.reply_later(waiting, send),
            Handled::Ignored => {}
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::net::UdpSocket;

    use hickory_proto::op::Message;
    use hickory_proto::rr::RecordType;
    use tokio_util::sync::CancellationToken;

    use crate::dns::Face;
    use crate::dns::fixture::{Fixture, question};
    use crate::lookup::fixture::at;

    #[tokio::test]
    async fn it_answers_like_the_batched_loop() {
        let fixture = Fixture::serving([at("web", "10.0.0.1", 80)]).await;
        let [socket, client] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
        client.connect(socket.local_addr().unwrap()).unwrap();
        client.set_read_timeout(Some(std::time::Duration::from_secs(30))).unwrap();
        let stop = CancellationToken::new();
        super::super::start_with(&fixture.server, socket, Face::Internal, stop.clone(), super::run).unwrap();

        client.send(&question("web.service.consul", RecordType::A, None)).unwrap();
        let mut reply = [0; 512];
        let length = client.recv(&mut reply).unwrap();
        stop.cancel();
        assert_eq!(Message::from_vec(&reply[..length]).unwrap().answers[0].data.to_string(), "10.0.0.1");
    }
}

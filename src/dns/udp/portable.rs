//! One system call for each packet, where there is no `recvmmsg`. On a wildcard address the
//! kernel picks the reply's source, so hosts with several addresses should list each.

use std::io;

use super::{MAX_QUERY, UdpListener};
use crate::dns::client::{Client, Transport};
use crate::dns::worker::{Handled, Worker};

pub(super) fn run(listener: &UdpListener, mut worker: Worker) -> io::Result<()> {
    let local = listener.socket.local_addr()?.ip();
    let (mut packet, mut reply) = ([0; MAX_QUERY], Vec::new());
    while !listener.stop.is_cancelled() {
        let Ok((length, peer)) = listener.socket.recv_from(&mut packet) else { continue };
        let client = Client { ip: peer.ip(), local, transport: Transport::Udp, face: listener.face };
        match worker.batch().handle(&packet[..length], &client, &mut reply) {
            Handled::Replied => drop(listener.socket.send_to(&reply, peer)),
            Handled::Waiting(waiting) => {
                listener.reply_later(waiting, move |socket, reply| drop(socket.send_to(reply, peer)))
            }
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

//! Forwarded names over TLS and HTTPS are answered as over TCP.

use std::io::{Read, Write};
use std::thread;

use super::upstream::{ODD_DATA, V4};
use super::*;
use crate::support::dns::{read_frame, write_frame};

struct Encrypted {
    keyway: Keyway,
    upstream: Upstream,
    ca: Ca,
}

impl Encrypted {
    fn start() -> Self {
        let (ca, upstream) = (Ca::generate(), Upstream::start());
        let settings = format!(
            "forward.timeout = '60s'\n[dns.tls]\nlisten = ['127.0.0.1:0']\nhttps_listen = ['127.0.0.1:0']\n\
             cert_file = {:?}\nkey_file = {:?}",
            ca.server.cert, ca.server.key
        );
        Self { keyway: forwarding_to(&upstream).settings(settings).start(), upstream, ca }
    }

    fn query(&self, name: &str, kind: RecordType) -> Vec<u8> {
        self.keyway.dns().edns(1232).query(name, kind).to_vec().unwrap()
    }

    fn tls(&self) -> impl Read + Write {
        let session = rustls::ClientConnection::new(self.ca.client_config(), "localhost".try_into().unwrap()).unwrap();
        rustls::StreamOwned::new(session, Dns::new(self.keyway.addr("dot")).connect().unwrap())
    }

    fn https(&self) -> Http {
        Http::with(&format!("https://{}", self.keyway.addr("doh")), |client| self.ca.trusted_by(client))
    }
}

fn post(http: &Http, query: Vec<u8>) -> Vec<u8> {
    let message = "application/dns-message";
    let request = http.request(reqwest::Method::POST, "/dns-query").body(query);
    request.header("content-type", message).header("accept", message).send().unwrap().bytes().unwrap().to_vec()
}

#[test]
fn a_slow_forward_holds_up_no_local_name_on_its_connection() {
    let server = Encrypted::start();
    let mut tls = server.tls();
    for name in ["slow-tls.example", LOCAL] {
        write_frame(&mut tls, &server.query(name, A)).unwrap();
    }
    assert_eq!(Reply::parse(read_frame(&mut tls).unwrap()).addresses(), ["10.0.0.1"]);

    let (https, slow) = (server.https(), server.query("slow-https.example", A));
    thread::scope(|scope| {
        let slow = scope.spawn(|| post(&https, slow));
        server.upstream.wait_for_questions(2);
        assert_eq!(Reply::parse(post(&https, server.query(LOCAL, A))).addresses(), ["10.0.0.1"]);
        server.upstream.release();
        assert_eq!(Reply::parse(slow.join().unwrap()).addresses(), [V4]);
    });
    assert_eq!(Reply::parse(read_frame(&mut tls).unwrap()).addresses(), [V4]);
}

#[test]
fn a_record_that_hickory_cannot_decode_is_passed_on() {
    let server = Encrypted::start();
    let query = server.query("www.example", RecordType::HTTPS);
    let over_tcp = server.keyway.dns().tcp().raw(&query).unwrap();
    assert!(hickory_proto::op::Message::from_vec(&over_tcp).is_err());
    let mut tls = server.tls();
    write_frame(&mut tls, &query).unwrap();
    for reply in [read_frame(&mut tls).unwrap(), post(&server.https(), query)] {
        // The header has the code and the counts. The TTL may have aged.
        assert_eq!(reply[..12], over_tcp[..12]);
        assert!(reply.windows(ODD_DATA.len()).any(|data| data == ODD_DATA));
    }
}

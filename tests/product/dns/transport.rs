//! UDP, TCP, TLS and HTTPS, and who may use them.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::{WEB, catalog, webs};
use crate::support::dns::{read_frame, write_frame};
use crate::support::*;

fn with(settings: &str) -> Keyway {
    Keyway::builder().catalog(catalog(webs(1))).settings(settings).start()
}

fn query(keyway: &Keyway, kind: RecordType) -> Vec<u8> {
    keyway.dns().query(WEB, kind).to_vec().unwrap()
}

#[test]
fn ipv6_serves_udp_and_tcp() {
    let keyway = Keyway::builder().catalog(catalog(webs(1))).dns("[::1]:0").start();
    assert_eq!([keyway.dns().addresses(WEB), keyway.dns().tcp().addresses(WEB)], [["10.0.0.1"]; 2]);
}

#[test]
fn a_wildcard_listener_replies_from_the_address_that_was_asked() {
    for wildcard in ["0.0.0.0:0", "[::]:0"] {
        let builder = Keyway::builder().catalog(catalog(webs(1))).settings("dns.allow = ['127.0.0.0/8']");
        let keyway = builder.dns(wildcard).start();
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.set_read_timeout(Some(wait::DEADLINE)).unwrap();
        // Sent together, so that one batch holds queries to several addresses.
        let asked = (0..60).map(|n| SocketAddr::from(([127, 0, 0, 2 + n % 3], keyway.addr("dns").port())));
        let packet = keyway.dns().query("ns.consul", A).to_vec().unwrap();
        for address in asked {
            socket.send_to(&packet, address).unwrap();
        }
        for _ in 0..60 {
            let mut bytes = [0; 512];
            let (length, from) = socket.recv_from(&mut bytes).unwrap();
            assert_ne!(from.ip().to_string(), "127.0.0.1");
            assert_eq!(Reply::parse(bytes[..length].to_vec()).addresses(), [from.ip().to_string()]);
        }
    }
}

#[test]
fn tcp_takes_pipelined_queries_in_any_pieces_and_a_half_close() {
    let keyway = with("");
    let mut frames = Vec::new();
    (0..500).for_each(|_| write_frame(&mut frames, &query(&keyway, A)).unwrap());
    let mut stream = keyway.dns().connect().unwrap();
    stream.set_nodelay(true).unwrap();
    frames.chunks(7).for_each(|piece| stream.write_all(piece).unwrap());
    stream.shutdown(std::net::Shutdown::Write).unwrap();
    for _ in 0..500 {
        assert_eq!(Reply::parse(read_frame(&mut stream).unwrap()).addresses(), ["10.0.0.1"]);
    }
    assert_eq!(stream.read(&mut [0]).unwrap(), 0);
}

#[test]
fn idle_connections_never_lock_a_new_client_out() {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard).unwrap();
    for settings in ["", "dns.max_connections = 100"] {
        let keyway = with(settings);
        let mut idle: Vec<TcpStream> = (0..1500).map(|_| keyway.dns().connect().unwrap()).collect();
        assert_eq!(keyway.dns().tcp().addresses(WEB), ["10.0.0.1"]);
        let is_first_served =
            write_frame(&mut idle[0], &query(&keyway, A)).and_then(|()| read_frame(&mut idle[0])).is_ok();
        assert_eq!(is_first_served, settings.is_empty());
    }
}

#[test]
fn a_client_that_never_finishes_a_query_is_dropped() {
    let keyway = with("dns.idle_timeout = '200ms'");
    let mut stream = keyway.dns().connect().unwrap();
    stream.write_all(&[0xff, 0xff]).unwrap();
    eventually("the connection is closed", || stream.write_all(&[0]).is_err());
}

#[test]
fn only_allowed_clients_are_served() {
    let keyway = with("dns = { allow = ['127.0.0.2'], max_connections = 1 }");
    let mut allowed = keyway.dns().source("127.0.0.2").connect().unwrap();
    assert_eq!(keyway.dns().source("127.0.0.2").addresses(WEB), ["10.0.0.1"]);
    for dns in [keyway.dns().edns(1232), keyway.dns().edns(1232).tcp()] {
        let reply = dns.ask(WEB, A);
        assert_eq!((reply.code(), reply.extended_error(), reply.answers.len()), (Refused, Some(18), 0));
    }
    write_frame(&mut allowed, &query(&keyway, A)).unwrap();
    assert_eq!(Reply::parse(read_frame(&mut allowed).expect("no eviction by others")).addresses(), ["10.0.0.1"]);
}

#[test]
fn the_rate_limit_sends_real_clients_to_tcp() {
    let keyway = with("dns.rate_limit = 2");
    let quick = keyway.dns().timeout(Duration::from_millis(20));
    eventually("an empty reply with TC", || {
        (0..8).filter_map(|_| quick.try_ask(WEB, A).ok()).any(|reply| reply.truncated() && reply.answers.is_empty())
    });
    assert!((0..20).all(|_| keyway.dns().tcp().addresses(WEB) == ["10.0.0.1"]));
}

#[test]
fn tls_and_https_give_the_same_answers_under_the_same_allow_list() {
    let ca = Ca::generate();
    let settings = |allow: &str| {
        format!(
            "dns.allow = ['{allow}']\n[dns.tls]\nlisten = ['127.0.0.1:0']\nhttps_listen = ['127.0.0.1:0']\n\
             cert_file = {:?}\nkey_file = {:?}",
            ca.server.cert, ca.server.key
        )
    };
    let keyway = Keyway::builder().catalog(catalog(webs(3000))).settings(settings("127.0.0.1")).start();
    let over_tls = |kind| {
        let session = rustls::ClientConnection::new(ca.client_config(), "localhost".try_into().unwrap()).unwrap();
        let mut stream = rustls::StreamOwned::new(session, Dns::new(keyway.addr("dot")).connect().unwrap());
        write_frame(&mut stream, &query(&keyway, kind)).unwrap();
        Reply::parse(read_frame(&mut stream).unwrap())
    };
    let over_https = |kind| {
        let http = Http::with(&format!("https://{}", keyway.addr("doh")), |client| ca.trusted_by(client));
        let request = http.request(reqwest::Method::POST, "/dns-query").body(query(&keyway, kind));
        let message = "application/dns-message";
        let response = request.header("content-type", message).header("accept", message).send().unwrap();
        Reply::parse(response.bytes().unwrap().to_vec())
    };
    for reply in [over_tls(A), over_tls(SRV), over_https(A), over_https(SRV)] {
        assert!(reply.answers.len() > 500 && !reply.truncated(), "{} answers", reply.answers.len());
    }

    keyway.write_settings(settings("127.0.0.2"));
    keyway.signal(Signal::SIGHUP);
    keyway.wait_for_log("reloaded");
    assert_eq!([over_tls(A).code(), over_https(A).code()], [Refused; 2]);
}

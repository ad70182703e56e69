//! Bounds that fit the limit on open files.

use std::net::{TcpListener, TcpStream, UdpSocket};

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::support::*;

#[test]
fn with_1024_descriptors_no_crowd_of_clients_harms_answers_sources_or_checks() {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard).unwrap();
    let (target, silent) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let catalog = |address: &str, interval: &str| {
        let check = json!({"tcp": target.local_addr().unwrap(), "interval": interval});
        json!({"services": [{"name": "web", "address": address, "check": check}]})
    };
    let keyway = Keyway::builder()
        .open_files(1024)
        .catalog(catalog("10.0.0.1", "1s"))
        .settings(format!("[forward]\ntimeout = '60s'\nupstreams = ['{}']", silent.local_addr().unwrap()))
        .start();
    keyway.wait_for_log("http.max_connections is lowered from 16384 to");
    assert!(keyway.problems().contains(&"limit http.max_connections".into()));

    let (dns, flood) = (keyway.dns(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let crowd = |listener| Vec::from_iter((0..1100).map(|_| TcpStream::connect(keyway.addr(listener)).unwrap()));
    let _idle = [crowd("http"), crowd("dns")];
    for number in 0..1100 {
        flood.send_to(&dns.query(&format!("n{number}.example"), A).to_vec().unwrap(), dns.server).unwrap();
        assert_eq!(keyway.addresses("web.service.consul"), ["10.0.0.1"]);
    }

    // This needs the file read, and a check that has never run.
    keyway.write_catalog(catalog("10.0.0.2", "2s"));
    eventually_eq("the changed service", || dns.tcp().addresses("web.service.consul"), ["10.0.0.2"]);
    assert_eq!(keyway.get("/readyz").status, 200);
    let log = keyway.log();
    assert!(!log.contains("Too many open files"), "{log}");
}

//! A service that cannot be read, behind a proxy that fails its path as Nomad itself cannot be made to.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use super::agent::{Nomad, URL, job, listen};
use super::wait_for_ports;
use crate::support::ports::loopback;
use crate::support::*;

const BAD: &str = "bad.service.consul";
const GOOD: &str = "good.service.consul";

pub fn an_unreadable_service_is_set_aside(nomad: &Nomad) {
    let is_failing = Arc::new(AtomicBool::new(false));
    let url = proxy(Arc::clone(&is_failing));
    let start = || Keyway::builder().args(["--nomad", &url]).start();
    let _listeners = [2011, 2012].map(listen);
    nomad.run(&job("bad", "bad", 2011));
    let keyway = start();
    wait_for_ports(keyway.dns(), BAD, &[2011]);
    let ask = |name| {
        let reply = keyway.dns().edns(1232).ask(name, SRV);
        (reply.ports(), reply.extended_error())
    };

    is_failing.store(true, Ordering::Relaxed);
    nomad.run(&job("good", "good", 2012));
    eventually_eq("the other service", || ask(GOOD), (vec![2012], None));
    assert_eq!(ask(BAD), (vec![2011], Some(3)));
    assert!(keyway.get("/status").body.contains("service bad"));
    let fresh = start();
    assert_eq!((fresh.ask(GOOD, SRV).ports(), fresh.ask(BAD, SRV).code()), (vec![2012], ServFail));
    assert!(fresh.ask("absent.service.consul", A).is_nxdomain());

    is_failing.store(false, Ordering::Relaxed);
    eventually_eq("the recovery", || ask(BAD), (vec![2011], None));
    wait_for_ports(fresh.dns(), BAD, &[2011]);
    assert!(!keyway.get("/status").body.contains("service bad"));
}

fn proxy(is_failing: Arc<AtomicBool>) -> String {
    let listener = TcpListener::bind(loopback(0)).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let is_failing = is_failing.load(Ordering::Relaxed);
            thread::spawn(move || serve(&client, is_failing));
        }
    });
    url
}

/// Answers one request.
fn serve(mut client: &TcpStream, is_failing: bool) -> io::Result<()> {
    let head: Vec<String> =
        BufReader::new(client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let Some(target) = head.first().and_then(|line| line.split(' ').nth(1)) else { return Ok(()) };
    if is_failing && target.starts_with("/v1/service/bad") {
        return write!(client, "HTTP/1.0 500 Internal Server Error\r\n\r\nbroken");
    }
    let mut nomad = TcpStream::connect(URL.trim_start_matches("http://"))?;
    write!(nomad, "GET {target} HTTP/1.0\r\n\r\n")?;
    io::copy(&mut nomad, &mut client).map(drop)
}

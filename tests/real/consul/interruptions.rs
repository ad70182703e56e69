//! Watches that stall, are refused or are cut off, by a newer Consul or by a proxy. None of it is a
//! fault, and every change still arrives.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::thread::sleep;
use std::time::Duration;

use super::proxy::{Proxy, Relayed};
use super::tap::Tap;
use super::*;

fn changes_arrive(consul: &Consul, keyway: &Keyway) {
    consul.seed([web(1), web(2)]);
    wait_for_ports(keyway, "web.service", &[8001, 8002]);
    consul.set_status(&web(1), "critical");
    wait_for_ports(keyway, "web.service", &[8002]);
    consul.set_status(&web(1), "passing");
    wait_for_ports(keyway, "web.service", &[8001, 8002]);
    consul.set_node_check("node-10-0-0-1", "serf", "critical");
    wait_for_ports(keyway, "web.service", &[8002]);
    consul.set_node_check("node-10-0-0-1", "serf", "passing");
    consul.deregister(&web(2));
    wait_for_ports(keyway, "web.service", &[8001]);
}

#[track_caller]
fn assert_no_fault(keyway: &Keyway) {
    let metrics = keyway.get("/metrics").body;
    let errors = metrics.lines().find(|line| line.starts_with("keyway_source_errors")).unwrap();
    assert!(errors.ends_with(" 0"), "{errors}\n{}", keyway.log());
}

#[test]
fn a_stream_that_has_stalled_hides_no_change() {
    let consul = Consul::start();
    consul.seed([web(1), web(2)]);
    let proxy = Proxy::start(&consul, |call| {
        if call.wait().is_none() || !call.path.starts_with("/v1/health/service/") {
            return call.forward();
        }
        let index = call.get("index").unwrap().to_owned();
        let mut view = call.clone().with("index", "0").forward()?.header("x-consul-query-backend", "streaming");
        if index != "1" {
            // The watches on services outlast the test, so no read that follows one can find the changes.
            sleep(Duration::from_mins(2));
            view = view.header("x-consul-index", index);
        }
        Some(view.header("x-consul-knownleader", false))
    });
    let keyway = following(&proxy.url()).start();
    changes_arrive(&consul, &keyway);
    assert!(proxy.count(&["/health/service/web", "index="]) > 0);
    assert_eq!(proxy.syncs(), 1);
    assert_no_fault(&keyway);
}

#[test]
fn a_stalled_stream_hides_no_failure_in_another_datacenter() {
    let (dc1, dc2) = Consul::federation("");
    dc2.seed([web(1), web(2)]);
    let proxy = Proxy::start(&dc1, |call| {
        let Some(wait) = call.wait().filter(|_| call.path.starts_with("/v1/health/service/")) else {
            return call.forward();
        };
        let view = call.clone().with("index", "0").forward()?;
        sleep(if call.get("index") == Some("1") { Duration::ZERO } else { wait });
        Some(view.header("x-consul-index", call.get("index")?).header("x-consul-query-backend", "streaming"))
    });
    let keyway = following(&proxy.url()).start();
    wait_for_ports(&keyway, "web.service.dc2", &[8001, 8002]);
    eventually("a watch", || proxy.count(&["/service/web?dc=dc2", "index="]) > 0);
    dc2.set_status(&web(1), "critical");
    wait_for_ports(&keyway, "web.service.dc2", &[8002]);
}

#[test]
fn refused_watches_give_way_to_bulk_reads_until_they_work_again() {
    let (dc1, dc2) = Consul::federation("");
    dc1.seed(fleet(20));
    dc2.register(&web(9));
    for status in [429, 500, 503] {
        let refusal = Arc::new(AtomicU16::new(status));
        let current = Arc::clone(&refusal);
        let proxy = Proxy::start(&dc1, move |call| match current.load(Ordering::Relaxed) {
            status @ 1.. if call.wait().is_some() && call.path.starts_with("/v1/health/service/") => {
                Some(Relayed::new(status, "rpc error: unknown service subscribe.StateChangeSubscription"))
            }
            _ => call.forward(),
        });
        let keyway = following(&proxy.url()).start();
        wait_for_ports(&keyway, "web.service.dc2", &[8009]);
        let remote = Steady::start(keyway.dns().edns(4096), "web.service.dc2.consul", SRV);
        keyway.wait_for_log("refuses watches");
        changes_arrive(&dc1, &keyway);
        assert!(remote.replies().iter().all(|reply| reply.ports() == [8009] && reply.extended_error().is_none()));
        let watches = || proxy.count(&["/health/service/svc-", "index="]);
        let refused = watches();
        assert!(refused <= 40, "{refused} watches were tried");
        assert_no_fault(&keyway);

        if status == 429 {
            refusal.store(0, Ordering::Relaxed);
            eventually("the watches to return", || watches() >= refused + 20);
        }
        assert_eq!(proxy.syncs(), 1);
    }
}

#[test]
fn lists_that_cannot_be_watched_are_polled() {
    let consul = Consul::start();
    let proxy =
        Proxy::start(&consul, |call| if call.wait().is_some() { Some(Relayed::new(429, "")) } else { call.forward() });
    let keyway = following(&proxy.url()).start();
    changes_arrive(&consul, &keyway);
    assert_eq!(proxy.syncs(), 1);
    assert_no_fault(&keyway);
}

#[test]
fn waits_adapt_to_a_server_that_ends_idle_requests() {
    const LIMIT: Duration = Duration::from_secs(2);
    let consul = Consul::start();
    let proxy = Proxy::start(&consul, |call| {
        if call.wait().is_none_or(|wait| wait < LIMIT) {
            return call.forward();
        }
        let index: u64 = call.get("index")?.parse().unwrap();
        call.with("wait", "2s").forward().filter(|reply| reply.index() > index)
    });
    let keyway = following(&proxy.url()).start();
    consul.api.put("/v1/kv/colour", &json!("red")).ok();
    let index = keyway.get("/v1/kv/colour").header("X-Consul-Index").unwrap().to_owned();
    assert_eq!(keyway.get(&format!("/v1/kv/colour?index={index}&wait=3s")).status, 200);
    keyway.wait_for_log("watches now wait for 1.");
    changes_arrive(&consul, &keyway);
    assert_eq!(proxy.syncs(), 1);
    assert_no_fault(&keyway);
}

#[test]
fn the_settings_bound_the_watches_and_their_wait() {
    let consul = Consul::start();
    consul.seed(fleet(5));
    let proxy = Proxy::start(&consul, |call| call.forward());
    let keyway = following_with(&proxy.url(), "max_watches = 4\nmax_wait = '1500ms'").start();
    changes_arrive(&consul, &keyway);
    assert_eq!(proxy.count(&["/health/service/svc-", "index="]), 0, "they are not in use");
    // A request may arrive between two counts. One with another wait would keep the sums apart for good.
    eventually("only waits that the setting allows", || {
        proxy.count(&["wait=1500ms"]) + proxy.count(&["/service/consul?", "wait="]) == proxy.count(&["wait="])
    });
    assert!(following_with(&proxy.url(), "max_wait = '11m'").run("check").failure().contains("max_wait"));
}

/// nginx with TLS and HTTP/2 in front of Consul, and its address.
fn nginx(consul: &Consul, ca: &Ca, directives: &str) -> (Process, std::net::SocketAddr, tempfile::TempDir) {
    let (folder, address) = (tempfile::tempdir().unwrap(), free_addr());
    let temporary =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};")).concat();
    let (cert, key, upstream) = (&ca.server.cert, &ca.server.key, consul.url());
    let settings = format!(
        "daemon off; master_process off; user root; pid nginx.pid; events {{ worker_connections 900; }}
         http {{ access_log off; {temporary}
           server {{ listen {address} ssl http2; ssl_certificate {cert:?}; ssl_certificate_key {key:?};
             {directives} location / {{ proxy_pass {upstream}; }} }} }}"
    );
    std::fs::write(folder.path().join("nginx.conf"), settings).unwrap();
    let mut nginx =
        Process::spawn(program("nginx").args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder.path()));
    nginx.wait_until("nginx to listen", |_| std::net::TcpStream::connect(address).is_ok());
    (nginx, address, folder)
}

#[test]
fn streams_adapt_to_the_limit_of_nginx() {
    let (consul, ca) = (Consul::builder().hcl("limits{http_max_conns_per_client=1000}").start(), Ca::generate());
    consul.seed(fleet(300));
    let (_nginx, address, _folder) = nginx(&consul, &ca, "");
    let tap = Tap::new(address);
    let keyway = following_with(&format!("https://{}", tap.address), &client_tls(&ca)).start();
    // nginx allows 128 streams on each.
    eventually_eq("the connections", || tap.peak_connections(), 3);
    consul.seed(fleet(300).map(|instance| instance.field("Port", 9001)));
    (0..300).for_each(|number| wait_for_ports(&keyway, &format!("svc-{number:04}.service"), &[9001]));
    changes_arrive(&consul, &keyway);
    assert_no_fault(&keyway);
}

#[test]
fn nothing_is_lost_when_nginx_retires_its_connections() {
    let (consul, ca) = (Consul::start(), Ca::generate());
    consul.seed(fleet(40));
    let (_nginx, address, _folder) = nginx(&consul, &ca, "keepalive_requests 30;");
    let keyway = following_with(&format!("https://{address}"), &client_tls(&ca)).start();
    consul.seed(fleet(40).map(|instance| instance.field("Port", 9001)));
    (0..40).for_each(|number| wait_for_ports(&keyway, &format!("svc-{number:04}.service"), &[9001]));
    changes_arrive(&consul, &keyway);
    assert_no_fault(&keyway);
}

#[test]
fn waits_adapt_to_the_timeout_of_nginx() {
    let (consul, ca) = (Consul::start(), Ca::generate());
    let (_nginx, address, _folder) = nginx(&consul, &ca, "proxy_read_timeout 6s;");
    let keyway = following_with(&format!("https://{address}"), &client_tls(&ca)).start();
    keyway.wait_for_log("watches now wait for 4.");
    changes_arrive(&consul, &keyway);
    assert_no_fault(&keyway);
}

//! Start-up, SIGHUP and SIGTERM.

use std::net::{TcpListener, UdpSocket};

use crate::dns::{WEB, catalog, instance, webs};
use crate::support::*;

fn reload(keyway: &Keyway, settings: &str, expected: &str) {
    let before = keyway.log().matches(expected).count();
    keyway.write_settings(settings);
    keyway.signal(Signal::SIGHUP);
    eventually(expected, || keyway.log().matches(expected).count() > before);
}

#[test]
fn start_up_says_what_to_try_and_sigterm_exits_cleanly() {
    let mut keyway = Keyway::builder().arg("--demo").start();
    let text = keyway.startup_text();
    assert!(text.contains("source   demo"), "{text}");
    assert!(
        text.contains(&format!("dig @127.0.0.1 -p {} web.service.consul SRV\n", keyway.addr("dns").port())),
        "{text}"
    );
    assert!(text.contains(&format!("curl {}/_consul/service/web\n", keyway.url())), "{text}");
    assert!(keyway.stop().success());
}

#[test]
fn before_the_first_sync_nothing_looks_empty() {
    let keyway = Keyway::builder().args(["--consul", &format!("http://{}", free_addr())]).start_unready();
    for name in [WEB, "web.service.dc1.consul", "n1.node.consul", "q.query.consul", "dc1.consul"] {
        let reply = keyway.dns().edns(1232).ask(name, A);
        assert_eq!((reply.code(), reply.extended_error()), (ServFail, Some(14)), "{name}");
    }
    assert_eq!(
        ["/_consul/service/web", "/ui/services", "/readyz", "/healthz"].map(|path| keyway.get(path).status),
        [503, 503, 503, 200]
    );
}

#[test]
fn a_port_in_use_names_the_cause_and_the_remedy() {
    let (tcp, udp) = (free_addr(), free_addr());
    let _holders = (TcpListener::bind(tcp).unwrap(), UdpSocket::bind(udp).unwrap());
    let other = Keyway::builder().arg("--demo").start();
    for taken in [tcp, udp, other.addr("dns")] {
        let error = Keyway::builder().arg("--demo").dns(taken).run("serve").failure();
        assert!(error.contains(&format!("cannot listen on {taken}")) && error.contains("ss -lntup"), "{error}");
    }
}

#[test]
fn a_reload_applies_settings_without_dropping_a_query() {
    let keyway = Keyway::builder().catalog(catalog(webs(2))).settings("").start();
    let steady = [keyway.dns(), keyway.dns().tcp()].map(|dns| Steady::start(dns, WEB, A));
    for ttl in 1..=5 {
        reload(&keyway, &format!("defaults.ttl = '{ttl}s'\nalt_domains = ['d{ttl}']\nnode = 'n{ttl}'"), "reloaded");
        assert_eq!(keyway.ask(&format!("web.service.d{ttl}"), A).answers[0].ttl, ttl);
    }
    for bad in ["", "defaults.tll = '9s'", "defaults.ttl = '9s'\nhttp.token_file = 'missing'"] {
        reload(&keyway, bad, "the old settings stay");
        assert_eq!(keyway.ask("web.service.d5", A).answers[0].ttl, 5);
    }
    assert!(steady.into_iter().flat_map(Steady::replies).all(|reply| reply.addresses().len() == 2));
}

#[test]
fn a_reload_adds_and_removes_listeners_and_sources() {
    let (kept, added) = (free_addr(), free_addr());
    let settings = |listen: &str, files: &[&str]| {
        let sources =
            files.iter().map(|name| format!("[[source]]\ntype = 'file'\nname = '{name}'\npaths = ['{name}.json']\n"));
        format!("dns.listen = [{listen}]\nhttp.listen = ['127.0.0.1:0']\n{}", String::from_iter(sources))
    };
    let keyway = Keyway::builder()
        .no_listen_flags()
        .file("web.json", catalog(webs(1)).to_string())
        .file("db.json", catalog([instance("db", "10.0.0.9", 5432, json!({}))]).to_string())
        .settings(settings(&format!("'{kept}'"), &["web"]))
        .start();

    reload(&keyway, &settings(&format!("'{kept}', '{added}'"), &["web", "db"]), "reloaded");
    eventually_eq("the new source", || Dns::new(added).addresses("db.service.consul"), ["10.0.0.9"]);

    reload(&keyway, &settings(&format!("'{kept}'"), &["db"]), "reloaded");
    assert!(keyway.ask(WEB, A).is_nxdomain());
    eventually("the port is free", || UdpSocket::bind(added).is_ok() && TcpListener::bind(added).is_ok());
}

#[test]
fn a_log_that_nobody_reads_never_stops_answers() {
    let address = free_addr();
    let builder = Keyway::builder().arg("--demo").settings("log.queries = true").dns(address);
    let (_unread, stderr) = std::io::pipe().unwrap();
    let mut command = builder.command("serve");
    let mut child = command.stdout(std::process::Stdio::null()).stderr(stderr).spawn().unwrap();
    let dns = Dns::new(address);
    let is_up = wait::within(wait::DEADLINE, || dns.try_ask(WEB, A).ok()).is_some();
    // Several times what a pipe holds.
    let answered = (0..3000).take_while(|_| is_up && dns.try_ask(WEB, A).is_ok()).count();
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(answered, 3000);
}

//! `tcp` and `http` checks, against listeners on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use super::*;

/// Answers each check when and how the test says.
struct Backend(TcpListener);

struct Call {
    head: String,
    stream: TcpStream,
}

impl Backend {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    fn check(&self) -> Value {
        json!({"http": format!("http://{}/health", self.0.local_addr().unwrap()), "interval": "100ms", "timeout": "1m"})
    }

    fn next(&self) -> Call {
        let (stream, _) = eventually_some("a check", || self.0.accept().ok());
        stream.set_nonblocking(false).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(45))).unwrap();
        let lines = BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        Call { head: lines.collect::<Vec<_>>().join("\n"), stream }
    }
}

impl Call {
    fn answer(mut self, code: u16) {
        write!(self.stream, "HTTP/1.1 {code} X\r\ncontent-length: 0\r\n\r\n").unwrap();
    }
}

fn checked(address: &str, check: Value) -> Value {
    let mut service = web(address);
    service["check"] = check;
    service
}

fn first_instance(keyway: &Keyway) -> Value {
    keyway.get("/_consul/service/web/0?health=any").json()
}

#[track_caller]
fn wait_for_status(keyway: &Keyway, status: &str) {
    eventually_eq("the instance's status", || first_instance(keyway)["Status"].take(), status);
}

#[test]
fn a_tcp_check_follows_its_port() {
    let port = free_port();
    let check = json!({"service_id": "10.0.0.1", "tcp": format!("localhost:{port}"), "interval": "100ms"});
    let keyway = Keyway::serving(json!({"services": [web("10.0.0.1"), web("10.0.0.2")], "check": check}));
    assert_eq!(keyway.addresses(WEB), ["10.0.0.2"]);
    let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
    eventually_eq("the port to open", || keyway.addresses(WEB), ["10.0.0.1", "10.0.0.2"]);
    drop(listener);
    eventually_eq("the port to close", || keyway.addresses(WEB), ["10.0.0.2"]);
}

#[test]
fn an_http_check_follows_consuls_rules_and_uses_no_proxy() {
    let backend = Backend::new();
    let mut check = backend.check();
    (check["method"], check["header"]) = (json!("head"), json!({"X-Probe": ["yes"]}));
    let builder = Keyway::builder().env("http_proxy", format!("http://{}", free_addr())).env("no_proxy", "");
    let keyway = builder.catalog(json!({"service": checked("10.0.0.1", check)})).start_unready();
    for (code, status) in [(204, "passing"), (429, "warning"), (404, "critical"), (200, "passing"), (500, "critical")] {
        let call = backend.next();
        assert!(call.head.starts_with("HEAD /health ") && call.head.contains("x-probe: yes"), "{}", call.head);
        call.answer(code);
        wait_for_status(&keyway, status);
    }
    assert_eq!(first_instance(&keyway)["Checks"][0]["Output"], "HTTP 500 Internal Server Error");
}

#[test]
fn a_silent_backend_fails_at_the_timeout() {
    let backend = Backend::new();
    let mut check = backend.check();
    check["timeout"] = json!("50ms");
    let keyway = Keyway::serving(json!({"service": checked("10.0.0.1", check)}));
    assert_eq!(first_instance(&keyway)["Checks"][0]["Output"], "no answer within 50ms");
}

#[test]
fn an_https_check_verifies_unless_told_not_to() {
    let ca = Ca::generate();
    let tls = format!("http.tls = {{ cert_file = {:?}, key_file = {:?} }}", ca.server.cert, ca.server.key);
    let backend = Keyway::builder().settings(tls).arg("--demo").start();
    let check = |skip| json!({"http": format!("{}/healthz", backend.url()), "tls_skip_verify": skip});
    let keyway = checking(json!([checked("10.0.0.1", check(false)), checked("10.0.0.2", check(true))]));
    assert_eq!(keyway.addresses(WEB), ["10.0.0.2"]);
}

#[test]
fn a_change_takes_as_many_results_in_a_row_as_asked() {
    let backend = Backend::new();
    let mut check = backend.check();
    for (key, count) in [("failures_before_warning", 2), ("failures_before_critical", 3), ("success_before_passing", 2)]
    {
        check[key] = json!(count);
    }
    let keyway = Keyway::builder().catalog(json!({"service": checked("10.0.0.1", check)})).start_unready();
    let mut call = backend.next();
    for (code, status) in
        [(200, "passing"), (500, "passing"), (500, "warning"), (500, "critical"), (200, "critical"), (200, "passing")]
    {
        call.answer(code);
        // The next call comes an interval later, when a wrong change would have shown.
        call = backend.next();
        wait_for_status(&keyway, status);
    }
}

#[test]
fn nothing_looks_empty_while_checks_await_their_first_result() {
    let (old, new) = (Backend::new(), Backend::new());
    let keyway = Keyway::builder().catalog(json!([checked("10.0.0.1", old.check())])).start_unready();
    let call = old.next();
    assert_eq!(keyway.ask(WEB, A).code(), ServFail);
    call.answer(200);
    keyway.wait_ready();

    // The old check hangs from here on, so only a result that was kept lets its service change.
    let steady = Steady::start(keyway.dns(), WEB, A);
    let _hanging = old.next();
    keyway.write_catalog(json!([checked("10.0.0.1", old.check()), web("10.0.0.2")]));
    eventually_eq("the added instance", || keyway.addresses(WEB), ["10.0.0.1", "10.0.0.2"]);

    keyway.write_catalog(json!([checked("10.0.0.3", new.check()), {"name": "unrelated"}]));
    let call = new.next();
    eventually("the unrelated service", || keyway.http().is_ok("/_consul/service/unrelated"));
    assert_eq!(keyway.addresses(WEB), ["10.0.0.1", "10.0.0.2"]);
    call.answer(200);
    eventually_eq("the replacement", || keyway.addresses(WEB), ["10.0.0.3"]);
    assert!(steady.replies().iter().all(|reply| !reply.addresses().is_empty()));
}

#[test]
fn a_source_restarted_by_a_reload_serves_its_instances_meanwhile() {
    let backend = Backend::new();
    let mut check = backend.check();
    check["interval"] = json!("1h");
    let builder = Keyway::builder().settings("node = 'a'").catalog(json!([checked("10.0.0.1", check)]));
    let keyway = builder.start_unready();
    backend.next().answer(200);
    keyway.wait_ready();
    keyway.write_settings("node = 'b'");
    keyway.signal(Signal::SIGHUP);
    let call = backend.next();
    assert_eq!(keyway.addresses(WEB), ["10.0.0.1"]);
    call.answer(200);
    eventually_eq("the new node name", || first_instance(&keyway)["Node"]["Node"].take(), "b");
}

#[test]
fn a_checks_own_headers_never_follow_a_redirect_to_another_origin() {
    let (backend, elsewhere) = (Backend::new(), Backend::new());
    let mut check = backend.check();
    check["header"] = json!({"X-Api-Key": ["secret"]});
    let keyway = Keyway::builder().catalog(json!({"service": checked("10.0.0.1", check)})).start_unready();
    let location = elsewhere.0.local_addr().unwrap();
    write!(backend.next().stream, "HTTP/1.1 302 X\r\nlocation: http://{location}/\r\ncontent-length: 0\r\n\r\n")
        .unwrap();
    wait_for_status(&keyway, "critical");
    assert!(elsewhere.0.accept().is_err());
}

#[test]
fn redirects_are_followed_up_to_a_limit() {
    let (backend, elsewhere) = (Backend::new(), Backend::new());
    let mut check = backend.check();
    (check["method"], check["interval"]) = (json!("POST"), json!("500ms"));
    let keyway = Keyway::builder().catalog(json!({"service": checked("10.0.0.1", check)})).start_unready();
    let redirect = |mut call: Call, code: u16, location: &str| {
        write!(call.stream, "HTTP/1.1 {code} X\r\nlocation: {location}\r\ncontent-length: 0\r\n\r\n").unwrap();
    };
    redirect(backend.next(), 307, "moved");
    let call = backend.next();
    assert!(call.head.starts_with("POST /moved "), "{}", call.head);
    redirect(call, 302, &format!("http://{}/there", elsewhere.0.local_addr().unwrap()));
    let call = elsewhere.next();
    assert!(call.head.starts_with("GET /there "), "{}", call.head);
    call.answer(200);
    wait_for_status(&keyway, "passing");

    (0..11).for_each(|_| redirect(backend.next(), 302, "/health"));
    wait_for_status(&keyway, "critical");
}

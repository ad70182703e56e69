//! Checks against etcd, which serves gRPC's health protocol, and nginx, which speaks HTTP/2.

use std::fs;

use tempfile::TempDir;

use super::*;

/// Ports 2379 and, with TLS, 2389.
fn etcd(folder: &Path, ca: &Ca) -> Process {
    let clients = "http://127.0.0.1:2379,https://127.0.0.1:2389";
    let mut command = program("etcd");
    command.current_dir(folder).args(["--listen-client-urls", clients, "--advertise-client-urls", clients]);
    let mut etcd =
        Process::spawn(command.arg("--cert-file").arg(&ca.server.cert).arg("--key-file").arg(&ca.server.key));
    etcd.wait_until("etcd", |_| Http::new("http://127.0.0.1:2379").is_ok("/health"));
    etcd
}

/// HTTP/2 on 8002 and, with TLS, on 8443. HTTP/1 on 8001. Port 8444 wants `web.test` in the
/// handshake and any other name in `Host`, and 8445 takes only clients with a certificate.
fn nginx(folder: &Path, ca: &Ca) -> Process {
    let temporary =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};"));
    let (named, usual) = (ca.issue("web", &["web.test"]), &ca.server);
    let settings = format!(
        "daemon off; master_process off; user root; pid nginx.pid; events {{}}
         http {{ access_log off; {} ssl_certificate {:?}; ssl_certificate_key {:?};
           server {{ listen 8001; listen 8002 http2; listen 8443 ssl http2; return 200; }}
           server {{ listen 8444 ssl http2 default_server; ssl_reject_handshake on;
             location = /moved {{ return 302 /; }} location / {{ return 200; }} }}
           server {{ listen 8444 ssl; server_name web.test; ssl_certificate {:?}; ssl_certificate_key {:?}; return 404; }}
           server {{ listen 8445 ssl; ssl_verify_client on; ssl_client_certificate {:?}; return 200; }} }}",
        temporary.concat(),
        usual.cert,
        usual.key,
        named.cert,
        named.key,
        ca.cert
    );
    fs::write(folder.join("nginx.conf"), settings).unwrap();
    let mut nginx = Process::spawn(program("nginx").args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder));
    nginx.wait_until("nginx", |_| Http::new("http://127.0.0.1:8001").is_ok("/"));
    nginx
}

/// The check at each position belongs to the service `s<position>`.
fn catalog(cases: &[(Value, &str)]) -> Value {
    let service = |(position, (check, _)): (usize, &(Value, &str))| {
        let mut check = check.clone();
        (check["interval"], check["timeout"]) = (json!("200ms"), json!("5s"));
        json!({"name": format!("s{position}"), "check": check})
    };
    json!({"services": cases.iter().enumerate().map(service).collect::<Value>()})
}

/// Consul calls a check critical before it has run, but gives it no output.
fn consuls_verdict(consul: &Agent, service: &str) -> Value {
    let mut check = consul.api.json("/v1/agent/checks")[format!("service:{service}")].take();
    if check["Output"] == "" { Value::Null } else { check["Status"].take() }
}

fn keyways_verdict(keyway: &Keyway, service: &str) -> Value {
    // The reply is a 503 until the check has a first result.
    keyway.get(&format!("/_consul/service/{service}/0?health=any")).json()["Status"].take()
}

#[track_caller]
fn expect_verdicts(cases: &[(Value, &str)], verdict: impl Fn(&str) -> Value) {
    let wrong = || {
        let verdicts = cases.iter().enumerate().map(|(position, case)| (case, verdict(&format!("s{position}"))));
        let wrong = verdicts.filter(|((_, expected), found)| found != expected);
        wrong.map(|((check, _), found)| format!("{check} is {found}")).collect::<Vec<_>>()
    };
    eventually_eq("the verdicts", wrong, [""; 0]);
}

#[test]
fn grpc_and_tls_checks_get_consuls_verdicts() {
    in_namespace(|| {
        let (folder, ca) = (TempDir::new().unwrap(), Ca::generate());
        let (mut etcd, _nginx) = (etcd(folder.path(), &ca), nginx(folder.path(), &ca));
        let mut cases = [
            (json!({"grpc": "127.0.0.1:2379"}), "passing"),
            (json!({"grpc": "localhost:2389", "grpc_use_tls": true}), "passing"),
            (json!({"grpc": "127.0.0.1:2379/unknown.Service"}), "critical"),
            (json!({"grpc": "127.0.0.1:2379", "grpc_use_tls": true}), "critical"),
            (json!({"grpc": "127.0.0.1:2389"}), "critical"),
            (json!({"grpc": "127.0.0.1:1"}), "critical"),
            (json!({"grpc": "127.0.0.1:8002"}), "critical"),
            (json!({"grpc": "127.0.0.1:8001"}), "critical"),
            (json!({"http": "https://localhost:8445/"}), "passing"),
            (json!({"http": "https://127.0.0.1:8444/"}), "critical"),
            (json!({"http": "https://127.0.0.2:8443/", "tls_skip_verify": true}), "passing"),
        ];
        let (cert_file, key_file) = (&ca.client.cert, &ca.client.key);
        // Consul 1.7.3 verifies `server_name`, where later versions and keyway verify the target's own name.
        let tls = json!({
            "enable_agent_tls_for_checks": true, "server_name": "localhost",
            "ca_file": ca.cert, "cert_file": cert_file, "key_file": key_file,
        });
        let builder =
            Keyway::builder().file("d/tls.json", tls.to_string()).file("d/all.json", catalog(&cases).to_string());
        let consul = Agent::start(&builder.path("d"));
        let keyway = builder.args(["--file", "d"]).start();
        expect_verdicts(&cases, |service| consuls_verdict(&consul, service));
        expect_verdicts(&cases, |service| keyways_verdict(&keyway, service));
        assert!(keyway.get("/explain/s2.service.consul").body.contains("does not know that service"));

        etcd.kill();
        (cases[0].1, cases[1].1) = ("critical", "critical");
        expect_verdicts(&cases, |service| keyways_verdict(&keyway, service));
    });
}

/// Consul 1.7.3 has none of these keys, so the verdicts are those that later versions document.
#[test]
fn h2ping_and_tls_server_name_work_against_nginx() {
    in_namespace(|| {
        let (folder, ca) = (TempDir::new().unwrap(), Ca::generate());
        let _nginx = nginx(folder.path(), &ca);
        let cases = [
            (json!({"h2ping": "localhost:8443"}), "passing"),
            (json!({"h2ping": "127.0.0.1:8002", "h2ping_use_tls": false}), "passing"),
            (json!({"h2ping": "127.0.0.1:8002"}), "critical"),
            (json!({"h2ping": "127.0.0.1:8001", "h2ping_use_tls": false}), "critical"),
            (json!({"h2ping": "127.0.0.1:8444", "tls_server_name": "web.test"}), "passing"),
            (json!({"http": "https://127.0.0.1:8444/", "tls_server_name": "web.test"}), "passing"),
            (json!({"http": "https://127.0.0.1:8444/moved", "tls_server_name": "web.test"}), "passing"),
            (
                json!({"http": "https://127.0.0.1:8444/moved", "tls_server_name": "web.test", "disable_redirects": true}),
                "critical",
            ),
            (json!({"http": "https://127.0.0.1:8444/", "tls_skip_verify": true}), "critical"),
            (json!({"http": "https://127.0.0.1:8443/", "tls_server_name": "wrong.test"}), "critical"),
            (json!({"http": "https://127.0.0.2:8443/", "tls_server_name": "127.0.0.1"}), "passing"),
            (json!({"tcp": "127.0.0.1:8443", "tcp_use_tls": true}), "passing"),
            (json!({"tcp": "127.0.0.2:8443", "tcp_use_tls": true}), "critical"),
            (json!({"tcp": "127.0.0.1:8001", "tcp_use_tls": true}), "critical"),
        ];
        let keyway = Keyway::builder().env("SSL_CERT_FILE", &ca.cert).catalog(catalog(&cases)).start();
        expect_verdicts(&cases, |service| keyways_verdict(&keyway, service));
    });
}

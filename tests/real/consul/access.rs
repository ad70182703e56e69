//! Tokens, certificates, sockets and variables, and where a token must never go.

use std::fs::read;

use super::fake::{Answer, Fake};
use super::tap::Tap;
use super::*;

#[test]
fn a_token_file_is_read_again_and_no_token_is_ever_shown() {
    let consul = Consul::builder().acls().start();
    consul.seed([web(1), Instance::new("db", "10.0.1.1", 5432)]);
    let rejected = "7e1f0c52-0000-4000-8000-000000000000".to_owned();
    let narrow = consul.token(r#"service "web" {policy="read"} node_prefix "" {policy="read"}"#);
    let wide = consul.token(READ_ALL);
    let url = format!("http://me:hunter2@{}", consul.http_addr());
    let builder = following(&url).file("token", &rejected).env("CONSUL_HTTP_TOKEN_FILE", "token");
    let builder = builder.env("CONSUL_HTTP_TOKEN", &wide).env("KEYWAY_LOG", "trace").env("RUST_LOG", "trace");
    let mut shown = builder.run("check").success();
    let keyway = builder.start_unready();
    wait_for_fault(&keyway, "failed", "the token was rejected");
    shown += &keyway.get("/status").body;

    keyway.write("token", format!("\u{feff}{narrow}\r\n"));
    wait_for_ports(&keyway, "web.service", &[8001]);
    assert!(ask(&keyway, "db.service").is_nxdomain());
    keyway.write("token", &wide);
    wait_for_ports(&keyway, "db.service", &[5432]);

    shown.extend([keyway.log(), keyway.startup_text(), keyway.get("/status").body, keyway.get("/metrics").body]);
    for secret in [&rejected, &narrow, &wide, "hunter2"] {
        assert!(!shown.contains(secret), "{secret} is shown");
    }
}

#[test]
fn the_usual_variables_set_up_mutual_tls() {
    let ca = Ca::generate();
    let (consul, https) = with_mutual_tls(&ca);
    consul.register(&web(1));
    let client = || {
        Keyway::builder()
            .env("CONSUL_HTTP_ADDR", https.to_string())
            .env("CONSUL_HTTP_SSL", "true")
            .env("CONSUL_CLIENT_CERT", &ca.client.cert)
            .env("CONSUL_CLIENT_KEY", &ca.client.key)
    };
    let trusting = || client().env("CONSUL_CACERT", &ca.cert);
    let stranger = Ca::generate();
    for builder in [
        trusting(),
        trusting().env("CONSUL_TLS_SERVER_NAME", "server.dc1.consul"),
        trusting().env("CONSUL_HTTP_ADDR", format!("localhost:{}", https.port())),
        client().env("CONSUL_CAPATH", ca.cert.parent().unwrap()),
        client().env("CONSUL_CACERT", &stranger.cert).env("CONSUL_HTTP_SSL_VERIFY", "false"),
    ] {
        assert_eq!(ask(&builder.start(), "web.service").ports(), [8001]);
    }
    for builder in
        [trusting().env("CONSUL_TLS_SERVER_NAME", "other.example"), client().env("CONSUL_CACERT", &stranger.cert)]
    {
        wait_for_fault(&builder.start_unready(), "failed", "tls.ca_file");
    }
    let error = trusting().env("CONSUL_CLIENT_KEY", &stranger.client.key).run("serve").failure();
    assert!(error.contains("must be the key of"), "{error}");
}

#[test]
fn renewed_certificates_are_used_without_a_restart() {
    let (ca, old) = (Ca::generate(), Ca::generate());
    let (consul, https) = with_mutual_tls(&ca);
    consul.register(&web(1));
    let files = |ca: &Ca| {
        [("ca", &ca.cert), ("cert", &ca.client.cert), ("key", &ca.client.key)]
            .map(|(name, path)| (name, read(path).unwrap()))
    };
    let builder =
        following_with(&format!("https://{https}"), "tls = { ca_file = 'ca', cert_file = 'cert', key_file = 'key' }");
    let keyway = files(&old).into_iter().fold(builder, |builder, (name, pem)| builder.file(name, pem)).start_unready();
    wait_for_fault(&keyway, "failed", "certificate");
    files(&ca).into_iter().for_each(|(name, pem)| keyway.write(name, pem));
    wait_for_ports(&keyway, "web.service", &[8001]);
}

#[test]
fn a_unix_socket_serves_as_the_address() {
    let folder = tempfile::tempdir().unwrap();
    let socket = format!("unix://{}/consul.sock", folder.path().display());
    let consul = Consul::builder().hcl(format!(r#"addresses{{http="127.0.0.1 {socket}"}}"#)).start();
    let keyway = Keyway::builder().env("CONSUL_HTTP_ADDR", &socket).start();
    consul.register(&web(1));
    wait_for_ports(&keyway, "web.service", &[8001]);
}

#[test]
fn credentials_go_to_consul_and_not_to_a_proxy_from_the_environment() {
    let consul = Consul::start();
    let (tap, proxy) = (Tap::new(consul.http_addr()), Tap::new(consul.http_addr()));
    let builder = following(&tap.url()).env("CONSUL_HTTP_TOKEN", "s3cret").env("CONSUL_HTTP_AUTH", "me:pw");
    let variables = ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];
    variables.iter().fold(builder, |builder, name| builder.env(name, proxy.url())).start();
    let request = &tap.requests("/v1/catalog/services")[0];
    assert!(request.contains("x-consul-token: s3cret") && request.contains("Basic bWU6cHc="), "{request}");
    assert_eq!(proxy.peak_connections(), 0);
}

#[test]
fn a_redirect_is_reported_and_not_followed() {
    let (fake, target) = (Fake::start(), Fake::start());
    let redirect = Answer::new(json!("moved, s3cret")).status(307).header("Location", &target.url());
    fake.set("/v1/catalog/services", redirect);
    let keyway = following(&fake.url()).env("CONSUL_HTTP_TOKEN", "s3cret").start_unready();
    wait_for_fault(&keyway, "failed", "redirects are not followed");
    assert!(target.times("/").is_empty());
    assert!(!keyway.log().contains("s3cret"));
}

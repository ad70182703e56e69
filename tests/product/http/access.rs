//! The allow-list, the token, TLS and unix sockets.

use std::fs;
use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

const WEB: &str = "/_consul/service/web";

#[test]
fn only_allowed_clients_are_served() {
    let keyway = demo_with("[http]\nallow = ['127.0.0.1']");
    let stranger = Http::with(&keyway.url(), |client| client.local_address(IpAddr::from([127, 0, 0, 2])));
    let refusal = stranger.get(WEB);
    assert_eq!(refusal.status, 403);
    assert!(refusal.json()["Error"].as_str().unwrap().contains("127.0.0.2 may not use this server"));

    keyway.write_settings("[http]\nallow = ['127.0.0.0/8']");
    keyway.signal(Signal::SIGHUP);
    eventually("the wider list", || stranger.is_ok(WEB));
}

#[test]
fn the_token_guards_all_but_the_probes_and_is_reread() {
    let builder = Keyway::builder().arg("--demo").file("token", "\u{feff}first-secret\r\n");
    let keyway = builder.settings("[http]\ntoken_file = 'token'").start();
    let sending = |name: &str, value: &str| keyway.http().header(name, value);
    let basic = |pair: &str| sending("Authorization", &format!("Basic {}", BASE64_STANDARD.encode(pair)));

    keyway.get("/healthz").ok();
    for path in [WEB, "/status", "/metrics", "/misses", "/openapi.json", "/v1/kv/?recurse", "/feed", "/ui"] {
        assert_eq!(keyway.get(path).status, 401, "{path}");
    }
    for wrong in [sending("Authorization", "Bearer first"), sending("Authorization", "Bearer"), basic("first-secret:")]
    {
        assert_eq!(wrong.get(WEB).status, 401);
    }
    let bearer = sending("Authorization", "bearer first-secret");
    for right in [&bearer, &basic("confd:first-secret"), &sending("X-Consul-Token", "first-secret")] {
        right.get(WEB).ok();
    }

    keyway.write("token", "second-secret");
    eventually("the new token", || sending("Authorization", "Bearer second-secret").is_ok(WEB));
    assert_eq!(bearer.get(WEB).status, 401);
    assert!(!(keyway.log() + &keyway.startup_text()).contains("-secret"));
}

#[test]
fn a_certificate_is_reread_and_a_broken_one_is_not_used() {
    const SETTINGS: &str = "[http.tls]\ncert_file = 'cert.pem'\nkey_file = 'key.pem'";
    let (old, new) = (Ca::generate(), Ca::generate());
    let read = |path| fs::read(path).unwrap();
    let builder = || Keyway::builder().arg("--demo").settings(SETTINGS).file("cert.pem", read(&old.server.cert));
    let mismatch = builder().file("key.pem", read(&new.server.key)).run("serve").failure();
    assert!(mismatch.contains("the certificate's own key"), "{mismatch}");

    let keyway = builder().file("key.pem", read(&old.server.key)).start();
    let trusting = |ca: &Ca| Http::with(&keyway.url(), |client| ca.trusted_by(client));
    assert!(keyway.url().starts_with("https://"));

    keyway.write("cert.pem", read(&new.server.cert));
    eventually("the mismatch to be noticed", || {
        trusting(&old).get(WEB).ok();
        keyway.log().contains("keeping the last good certificate")
    });
    keyway.write("key.pem", read(&new.server.key));
    eventually("the new certificate", || trusting(&new).is_ok(WEB));
}

#[test]
fn a_unix_socket_serves_whatever_the_allow_list_says() {
    let builder = Keyway::builder().arg("--demo").settings("[http]\nallow = ['192.0.2.0/24']");
    let socket = format!("unix://{}", builder.path("http.sock").display());
    assert_eq!(addresses(&builder.http(socket).start().json(WEB)).len(), 3);
}

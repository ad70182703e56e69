//! Sockets, certificates, tokens, and servers that are not keyway.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use super::*;

#[test]
fn a_unix_socket_is_reached() {
    let builder = Keyway::builder().arg("--demo");
    let socket = format!("unix://{}", builder.path("http.sock").display());
    let _keyway = builder.args(["--http", &socket]).start();
    assert!(run(&mut command(&socket, "get db")).success().contains("10.0.0.21"));
}

#[test]
fn https_needs_the_ca_and_the_token() {
    let ca = Ca::generate();
    let tls = format!("tls = {{ cert_file = {:?}, key_file = {:?} }}", ca.server.cert, ca.server.key);
    let builder = Keyway::builder().settings(format!("[http]\ntoken_file = 'token'\n{tls}"));
    let keyway = builder.file("token", "hunter2\n").arg("--demo").start();
    let get = || command(&keyway.url(), "get db");
    assert_eq!(run(&mut get()).code, Some(6));
    let refused = run(get().arg("--ca-file").arg(&ca.cert));
    assert!(refused.code == Some(1) && refused.stderr.contains("--token-file"), "{refused:?}");
    let served = run(get().env("KEYWAY_CA_FILE", &ca.cert).arg("--token-file").arg(keyway.path("token")));
    assert!(served.success().contains("10.0.0.21"));
}

#[test]
fn proxy_variables_are_ignored() {
    let (keyway, proxy) = (demo(), format!("http://{}", free_addr()));
    run(command(&keyway.url(), "status").env("http_proxy", &proxy).env("ALL_PROXY", &proxy).env("no_proxy", ""))
        .success();
}

#[test]
fn another_programs_404_and_a_frozen_server_count_as_unreachable() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let client = Process::spawn(&mut command(&address, "get web"));
    let (mut stream, _) = listener.accept().unwrap();
    BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
    stream.write_all(b"HTTP/1.1 404 Not Found\r\ncontent-length: 4\r\n\r\nnope").unwrap();
    let output = client.finish();
    assert!(output.code == Some(6) && output.stderr.contains("not keyway"), "{output:?}");

    let output = run(&mut command(&address, "get web --timeout 100ms"));
    assert!(output.code == Some(6) && output.stderr.contains("no answer within 100ms"), "{output:?}");
}

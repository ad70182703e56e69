//! A resolv.conf that is written late, and changes.

use std::fs;
use std::os::unix::fs::symlink;

use super::upstream::{Mode, V4};
use super::*;

fn listing(upstream: &Upstream) -> String {
    format!("nameserver {}\n", upstream.address)
}

#[track_caller]
fn wait_until_asked(keyway: &Keyway, upstream: &Upstream) {
    // Always the same name: what the last server said must not stand in the way.
    eventually("the new upstream to be asked", || {
        keyway.addresses("www.example") == [V4] && !upstream.questions().is_empty()
    });
}

#[test]
fn it_starts_without_a_server_and_follows_the_file() {
    let [rewritten, replaced, relinked] = [(); 3].map(|()| Upstream::start());
    let own = free_addr();
    let builder = with_service()
        .no_listen_flags()
        .settings(format!("dns.listen = ['{own}']\nhttp.listen = ['127.0.0.1:0']"))
        .file("resolv.conf", format!("nameserver {own}\n"))
        .args(["--forward", "./resolv.conf"]);
    assert!(builder.run("check").stderr.contains("lists no nameserver other"));
    let keyway = builder.start();
    keyway.wait_for_log("./resolv.conf lists no nameserver other");
    assert_eq!(keyway.problems(), ["upstream ./resolv.conf"]);
    assert_eq!(keyway.ask("www.example", A).code(), ServFail);
    assert_eq!(keyway.addresses(LOCAL), ["10.0.0.1"]);

    fs::write(keyway.path("resolv.conf"), listing(&rewritten)).unwrap();
    wait_until_asked(&keyway, &rewritten);
    assert!(keyway.problems().is_empty());

    keyway.write("resolv.conf", listing(&replaced));
    wait_until_asked(&keyway, &replaced);

    keyway.write("vpn.conf", listing(&relinked));
    symlink("vpn.conf", keyway.path("link")).unwrap();
    fs::rename(keyway.path("link"), keyway.path("resolv.conf")).unwrap();
    wait_until_asked(&keyway, &relinked);

    keyway.write("vpn.conf", "");
    keyway.wait_for_log("keeping the last good list of upstreams");
    assert_eq!(keyway.addresses("new.example"), [V4]);
}

#[test]
fn a_link_to_a_file_that_comes_later_is_waited_for_and_old_answers_outlast_a_change() {
    let (first, broken) = (Upstream::start(), Upstream::start());
    broken.set(Mode::Fail(ServFail));
    let builder = with_service().args(["--forward", "./resolv.conf"]);
    symlink("later.conf", builder.path("resolv.conf")).unwrap();
    let keyway = builder.start();
    keyway.write("later.conf", listing(&first));
    wait_until_asked(&keyway, &first);

    keyway.write("later.conf", listing(&broken));
    wait_until_asked(&keyway, &broken);
}

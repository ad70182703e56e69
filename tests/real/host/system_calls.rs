//! System calls that fail, by way of a library that is preloaded into keyway.

use std::time::Duration;

use nix::errno::Errno;

use crate::support::keyway::Builder;
use crate::support::process::{program, run};
use crate::support::*;

const WEB: &str = "web.service.consul";

/// `call` fails on those threads as soon as the file `fault` is written.
fn with_fault(call: &str, errno: Errno, thread: &str) -> Builder {
    let builder = Keyway::builder().arg("--demo").file("faults.c", include_str!("faults.c"));
    let library = builder.path("faults.so");
    run(program("cc").args(["-shared", "-fPIC", "-o"]).arg(&library).arg(builder.path("faults.c"))).success();
    let errno = (errno as i32).to_string();
    builder.env("LD_PRELOAD", library).env("FAULT_CALL", call).env("FAULT_ERRNO", errno).env("FAULT_THREAD", thread)
}

#[test]
fn the_process_exits_when_a_part_of_it_dies() {
    for (call, errno, thread, cause) in [
        ("clock_gettime", Errno::EINVAL, "udp", "an internal error"),
        ("clock_gettime", Errno::EINVAL, "tokio", "an internal error"),
        ("recvmmsg", Errno::EBADF, "udp", "a UDP listener has stopped"),
    ] {
        let mut keyway = with_fault(call, errno, thread).start();
        keyway.write("fault", "");
        let dns = keyway.dns().timeout(Duration::from_millis(100));
        eventually("keyway to exit", || {
            let _ = (dns.try_ask(WEB, A), dns.tcp().try_ask(WEB, A));
            !keyway.is_running()
        });
        assert_eq!(keyway.wait().code(), Some(1));
        assert!(keyway.log().contains(cause), "{}", keyway.log());
    }
}

#[test]
fn without_the_batched_calls_every_query_is_answered_from_the_address_asked() {
    for call in ["recvmmsg", "sendmmsg"] {
        for errno in [Errno::EINVAL, Errno::ENOSYS] {
            let keyway = with_fault(call, errno, "udp").file("fault", "").dns("0.0.0.0:0").start();
            // The client's socket is connected, so it takes no reply from another address.
            let dns = Dns::new(([127, 0, 0, 2], keyway.addr("dns").port()).into());
            assert!((0..20).all(|_| !dns.addresses(WEB).is_empty()));
            keyway.wait_for_log(&format!("{call} does not work here"));
        }
    }
}

#[test]
fn a_lasting_shortage_puts_the_thread_to_sleep_between_tries() {
    let keyway = with_fault("recvmmsg", Errno::ENOMEM, "udp").file("fault", "").start();
    // A thread that spins is only ever switched out against its will.
    let sleeps = |thread: std::fs::DirEntry| {
        let status = std::fs::read_to_string(thread.path().join("status")).ok()?;
        let count = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"))?;
        count.trim().parse::<u32>().ok().filter(|_| status.starts_with("Name:\tudp"))
    };
    let threads = || std::fs::read_dir(format!("/proc/{}/task", keyway.pid())).unwrap().flatten();
    eventually("each UDP thread to sleep", || threads().filter_map(sleeps).min() > Some(20));
    std::fs::remove_file(keyway.path("fault")).unwrap();
    assert!(!keyway.addresses(WEB).is_empty());
}

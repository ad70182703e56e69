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

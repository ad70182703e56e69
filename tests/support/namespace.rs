//! Runs one test in a private network and mount namespace, where it can take port 53 and replace
//! /etc/resolv.conf, and where no packet can leave loopback.

use std::path::Path;
use std::{env, fs, thread};

use nix::unistd::geteuid;
use tempfile::NamedTempFile;

use super::process::{program, run};

/// Set for the inner process: the file in which it records that the test ran to its end.
const RECEIPT: &str = "TEST_NAMESPACE_RECEIPT";

/// Starts the test binary again under `unshare`, for the calling test alone, and runs `body` there.
/// Call it from the test's own thread, as the test's only statement.
pub fn in_namespace(body: impl FnOnce()) {
    let test = thread::current().name().expect("the test's own thread").to_owned();
    if let Some(receipt) = env::var_os(RECEIPT) {
        run(program("ip").args(["link", "set", "lo", "up"])).success();
        body();
        return fs::write(receipt, test).unwrap();
    }
    let receipt = NamedTempFile::new().unwrap();
    let mut command = program("unshare");
    if !geteuid().is_root() {
        command.arg("--map-root-user");
    }
    let output = command
        .args(["--net", "--mount", "--"])
        .arg(env::current_exe().unwrap())
        .args(["--exact", &test, "--include-ignored", "--nocapture"])
        .env(RECEIPT, receipt.path())
        .output()
        .unwrap();
    print!("{}", String::from_utf8_lossy(&output.stdout));
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{test} failed in its namespace, or none could be made");
    assert_eq!(fs::read_to_string(receipt.path()).unwrap(), test, "the inner test did not run");
}

/// Covers an existing file with other content, for this namespace only.
pub fn cover_file(path: impl AsRef<Path>, content: &str) {
    assert!(env::var_os(RECEIPT).is_some(), "only for use inside in_namespace");
    let cover = NamedTempFile::new().unwrap();
    fs::write(cover.path(), content).unwrap();
    run(program("mount").arg("--bind").arg(cover.path()).arg(path.as_ref())).success();
}

/// Covers an existing folder with an empty one, for this namespace only.
pub fn cover_folder(path: impl AsRef<Path>) {
    assert!(env::var_os(RECEIPT).is_some(), "only for use inside in_namespace");
    run(program("mount").args(["-t", "tmpfs", "tmpfs"]).arg(path.as_ref())).success();
}

//! `cargo install` from nothing, beside the first release.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use tempfile::TempDir;

use crate::lab::Lab;
use crate::machine::on_every_core;
use crate::report::{Finding, Target};
use crate::rounds::compare;

const RELEASED: &str = "7e2a8e5";

pub fn from_nothing(_: &Lab) -> Vec<Finding> {
    let [ours, theirs] = ["HEAD", RELEASED].map(|revision| [on_every_core(|| seconds_to_install(revision))]);
    vec![compare("`cargo install` from nothing", "s", &ours, (RELEASED, &theirs), Target::AtMost(1.0))]
}

/// The crates are downloaded first, so that only the build is timed. The program stays under
/// `target/tmp`, for `--keyway` or `--baseline`.
fn seconds_to_install(revision: &str) -> f64 {
    let (folder, root) = (TempDir::new().unwrap(), Path::new(env!("CARGO_TARGET_TMPDIR")).join(revision));
    let (source, project) = (folder.path(), Path::new(env!("CARGO_MANIFEST_DIR")));
    run(project, Command::new("git").args(["archive", revision, "--output"]).arg(source.join("source.tar")));
    run(source, Command::new("tar").args(["-xf", "source.tar"]));
    run(source, Command::new("cargo").args(["fetch", "--locked", "--quiet"]));
    let started = Instant::now();
    run(
        source,
        Command::new("cargo").args(["install", "--locked", "--quiet", "--path", ".", "--force", "--root"]).arg(root),
    );
    eprintln!("  {revision:<16} {:>8.0?}", started.elapsed());
    started.elapsed().as_secs_f64()
}

fn run(folder: &Path, command: &mut Command) {
    let status = command.current_dir(folder).env_remove("CARGO_TARGET_DIR").stdin(Stdio::null()).status().unwrap();
    assert!(status.success(), "{command:?} failed");
}

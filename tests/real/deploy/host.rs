//! A host with a real systemd, which exists only in namespaces. It shares the test's network, so it
//! is for use inside `in_namespace`. It needs root, to have a cgroup and several users.

use std::fs;
use std::path::{Path, PathBuf};

use nix::sys::signal::kill;
use nix::unistd::Pid;
use tempfile::TempDir;

use super::shipped;
use crate::support::process::isolated;
use crate::support::wait::{DEADLINE, within};
use crate::support::*;

const USERS: [(&str, u32); 3] = [("root", 0), ("messagebus", 100), ("systemd-resolve", 101)];
const TARGET: &str = "[Unit]\nDefaultDependencies=no\n";

pub struct Host {
    /// systemd's process ID, as the test sees it.
    init: i32,
    cgroup: PathBuf,
    _launcher: Process,
    _folder: TempDir,
}

impl Host {
    /// keyway's binary is installed, and nothing runs but the journal and the bus.
    pub fn boot() -> Self {
        let (folder, systemd) = (TempDir::new().unwrap(), systemd_tree());
        let [root, files] = ["root", "files"].map(|name| folder.path().join(name));
        fs::create_dir(&root).unwrap();
        install(&files, &systemd);

        let cgroup = own_cgroup().join(format!("keyway-test-{}", fastrand::u64(..)));
        fs::create_dir(&cgroup).expect("this test needs root, to make a cgroup");
        let mut launcher =
            Process::spawn(isolated(shipped("tests/real/deploy/boot")).args([&root, &cgroup, &files, &systemd]));
        let children = format!("/proc/{0}/task/{0}/children", launcher.pid());
        let child = || fs::read_to_string(&children).ok()?.trim().parse::<i32>().ok();
        let is_booted = |pid| fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name == "systemd\n");
        launcher.wait_until("systemd", |_| child().is_some_and(is_booted));

        let host = Self { init: child().unwrap(), cgroup, _launcher: launcher, _folder: folder };
        eventually("the bus", || host.run("systemctl is-active dbus").code == Some(0));
        host
    }

    /// `line` is split at its spaces.
    pub fn run(&self, line: &str) -> Output {
        let mut command = program("nsenter");
        command.args(["--all", "--target", &self.init.to_string(), "--"]).args(line.split(' '));
        run(command.env("PATH", "/usr/bin:/usr/sbin"))
    }

    /// Where the test finds one of the host's files.
    pub fn path(&self, path: &str) -> PathBuf {
        format!("/proc/{}/root{path}", self.init).into()
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        write_atomically(&self.path(path), content);
    }

    /// Copies a file from deploy/ into one of the host's folders.
    pub fn install(&self, file: &str, folder: &str) {
        let name = file.rsplit('/').next().unwrap();
        self.write(&format!("{folder}/{name}"), fs::read(shipped("deploy").join(file)).unwrap());
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the host's journal ---\n{}", self.run("journalctl --no-pager --lines 60").stdout);
        }
        // The end of a namespace's first process ends all the others.
        kill(Pid::from_raw(self.init), Signal::SIGKILL).ok();
        within(DEADLINE, || remove_cgroup(&self.cgroup).ok());
    }
}

fn install(files: &Path, systemd: &Path) {
    let write = |path: &str, content: &str| write_atomically(&files.join(path), content);
    write("etc/passwd", &USERS.map(|(name, id)| format!("{name}:x:{id}:{id}::/:/bin/sh\n")).concat());
    write("etc/group", &USERS.map(|(name, id)| format!("{name}:x:{id}:\n")).concat());
    // Without an ID this would be a first boot, which enables every unit.
    write("etc/machine-id", &format!("{:032x}\n", fastrand::u128(1..)));
    write("etc/systemd/journald.conf", "[Journal]\nReadKMsg=no\nAudit=\n");
    write("etc/systemd/system/sysinit.target", TARGET);
    write("etc/systemd/system/multi-user.target", &format!("{TARGET}Wants=systemd-journald.service dbus.service\n"));
    let of_systemd = ["systemd-journald.service", "systemd-journald.socket", "systemd-resolved.service"];
    let units = of_systemd.map(|unit| (systemd, unit)).into_iter();
    for (tree, unit) in units.chain(["dbus.service", "dbus.socket"].map(|unit| (Path::new("/"), unit))) {
        let content = fs::read_to_string(tree.join("usr/lib/systemd/system").join(unit)).unwrap();
        write(&format!("etc/systemd/system/{unit}"), &content);
    }
    fs::create_dir_all(files.join("usr/bin")).unwrap();
    fs::copy(env!("CARGO_BIN_EXE_keyway"), files.join("usr/bin/keyway")).unwrap();
}

/// Where .ci/install has unpacked systemd with its resolver.
fn systemd_tree() -> PathBuf {
    let resolved = fs::canonicalize(program("systemd-resolved").get_program()).unwrap();
    resolved.ancestors().nth("usr/lib/systemd/systemd-resolved".split('/').count()).unwrap().into()
}

fn own_cgroup() -> PathBuf {
    let mount = run(program("findmnt").args(["--first-only", "--noheadings", "-o", "TARGET", "-t", "cgroup2"]));
    let cgroups = fs::read_to_string("/proc/self/cgroup").unwrap();
    Path::new(mount.success().trim()).join(cgroups.lines().find_map(|line| line.strip_prefix("0::/")).unwrap())
}

fn remove_cgroup(cgroup: &Path) -> std::io::Result<()> {
    for child in fs::read_dir(cgroup)?.flatten().filter(|child| child.path().is_dir()) {
        remove_cgroup(&child.path())?;
    }
    fs::remove_dir(cgroup)
}

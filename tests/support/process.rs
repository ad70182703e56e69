//! Child processes that end with the test, and whose output is shown when it fails.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::{env, fs};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

use super::wait::eventually_some;

/// How much of a process's output a failing test prints.
const SHOWN_LINES: usize = 60;

/// A command for an installed program. A missing one fails the test.
#[track_caller]
pub fn program(name: &str) -> Command {
    let path = env::var_os("PATH").unwrap_or_default();
    // Debian puts servers in folders that are only on root's PATH.
    let mut folders = env::split_paths(&path).chain(["/usr/sbin", "/sbin"].map(PathBuf::from));
    match folders.find(|folder| folder.join(name).is_file()) {
        Some(folder) => isolated(folder.join(name)),
        None => panic!("`{name}` is not on PATH: run .ci/install and extend PATH as it says"),
    }
}

/// A command without the variables that could point it at the developer's own cluster or proxy.
pub fn isolated(executable: impl AsRef<OsStr>) -> Command {
    const PREFIXES: [&str; 4] = ["CONSUL_", "NOMAD_", "KEYWAY_", "KUBE"];
    const NAMES: [&str; 3] = ["RUST_LOG", "STATE_DIRECTORY", "NOTIFY_SOCKET"];
    let mut command = Command::new(executable);
    for (name, _) in env::vars_os() {
        let upper = name.to_string_lossy().to_uppercase();
        if PREFIXES.iter().any(|prefix| upper.starts_with(prefix))
            || NAMES.contains(&upper.as_str())
            || upper.ends_with("_PROXY")
        {
            command.env_remove(name);
        }
    }
    command
}

/// Runs a command to its end.
#[track_caller]
pub fn run(command: &mut Command) -> Output {
    Process::spawn(command).finish()
}

/// Replaces a file in one step, so that a reader never sees half of it.
pub fn write_atomically(path: &Path, content: impl AsRef<[u8]>) {
    let folder = path.parent().unwrap();
    fs::create_dir_all(folder).unwrap();
    let draft = folder.join(format!(".draft-{}", fastrand::u64(..)));
    fs::write(&draft, content).unwrap();
    fs::rename(draft, path).unwrap();
}

#[derive(Debug)]
pub struct Output {
    /// `None` if a signal ended the process.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// The standard error of a command that must have failed, though not by a panic or a signal.
    #[track_caller]
    pub fn failure(self) -> String {
        assert!(!matches!(self.code, None | Some(0 | 101)), "{self:?}");
        self.stderr
    }
}

/// A running program, killed when dropped.
pub struct Process {
    name: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let name = command.get_program().to_string_lossy().into_owned();
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let child = command
            .stdin(Stdio::null())
            .stdout(stdout.as_file().try_clone().unwrap())
            .stderr(stderr.as_file().try_clone().unwrap())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {name}: {error}; see .ci/install"));
        Self { name, child, stdout, stderr }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn stdout(&self) -> String {
        read_lossy(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        read_lossy(&self.stderr)
    }

    /// Waits for a condition, and fails at once if the process exits first.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut holds: impl FnMut(&Self) -> bool) {
        let reached =
            eventually_some(what, || if holds(self) { Some(true) } else { (!self.is_running()).then_some(false) });
        assert!(reached, "{} exited while waiting for: {what}", self.name);
    }

    /// Waits for the process to exit by itself.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        eventually_some(&format!("{} to exit", self.name), || self.child.try_wait().unwrap())
    }

    #[track_caller]
    pub fn finish(mut self) -> Output {
        let code = self.wait().code();
        Output { code, stdout: self.stdout(), stderr: self.stderr() }
    }

    /// Sends SIGTERM and waits.
    #[track_caller]
    pub fn stop(&mut self) -> ExitStatus {
        if self.is_running() {
            self.signal(Signal::SIGTERM);
        }
        self.wait()
    }

    /// Sends SIGKILL and waits.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let output = self.stdout() + &self.stderr();
            let lines: Vec<_> = output.lines().collect();
            let last = &lines[lines.len().saturating_sub(SHOWN_LINES)..];
            eprintln!("--- output of {} ---\n{}", self.name, last.join("\n"));
        }
    }
}

fn read_lossy(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file.path()).unwrap_or_default()).into_owned()
}

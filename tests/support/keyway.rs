//! The real keyway binary, run in a temporary folder that is also its working directory.

use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use hickory_proto::rr::RecordType;
use nix::sys::signal::Signal;
use serde_json::Value;
use tempfile::TempDir;

use super::dns::{Dns, Reply};
use super::http::{Http, Response};
use super::ports::free_addr;
use super::process::{self, Output, Process, write_atomically};
use super::wait::{eventually, eventually_some};

pub const SETTINGS_FILE: &str = "keyway.toml";
pub const CATALOG_FILE: &str = "catalog.json";
const SOURCE_FLAGS: [&str; 6] = ["consul", "nomad", "kubeconfig", "file", "feed", "demo"];

pub struct Builder {
    folder: TempDir,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    /// The values of `--dns` and `--http`; `None` leaves a flag out.
    dns: Option<String>,
    http: Option<String>,
    open_files: Option<u32>,
}

impl Builder {
    /// Writes [`SETTINGS_FILE`] and passes it as `--config`.
    pub fn settings(self, toml: impl AsRef<[u8]>) -> Self {
        self.file(SETTINGS_FILE, toml).args(["--config", SETTINGS_FILE])
    }

    /// Writes [`CATALOG_FILE`], from a `json!` value or text, and passes it as `--file`.
    pub fn catalog(self, json: impl Display) -> Self {
        self.file(CATALOG_FILE, json.to_string()).args(["--file", CATALOG_FILE])
    }

    /// Writes any other file. Flags and settings can name it by this relative path.
    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        write_atomically(&self.path(name), content);
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().to_owned()));
        self
    }

    /// Replaces `--dns 127.0.0.1:0`.
    pub fn dns(self, address: impl Display) -> Self {
        Self { dns: Some(address.to_string()), ..self }
    }

    /// Replaces `--http 127.0.0.1:0`.
    pub fn http(self, address: impl Display) -> Self {
        Self { http: Some(address.to_string()), ..self }
    }

    /// Sets its soft and hard limit on open files.
    pub fn open_files(self, limit: u32) -> Self {
        Self { open_files: Some(limit), ..self }
    }

    /// Passes neither `--dns` nor `--http`, so that the settings or the defaults decide.
    pub fn no_listen_flags(self) -> Self {
        Self { dns: None, http: None, ..self }
    }

    /// Runs `keyway serve` and waits for `/readyz`.
    #[track_caller]
    pub fn start(self) -> Keyway {
        let keyway = self.start_unready();
        keyway.wait_ready();
        keyway
    }

    /// Runs `keyway serve` and waits only until it listens.
    #[track_caller]
    pub fn start_unready(self) -> Keyway {
        Keyway { process: self.listen(), builder: self }
    }

    /// Runs a subcommand with these arguments to its end, such as `check` or a `serve` that must fail.
    #[track_caller]
    pub fn run(&self, subcommand: &str) -> Output {
        process::run(&mut self.command(subcommand))
    }

    /// The command line, for a test that starts the process in its own way.
    pub fn command(&self, subcommand: &str) -> Command {
        let mut command = process::isolated(env!("CARGO_BIN_EXE_keyway"));
        if let Some(limit) = self.open_files {
            command = process::isolated("/bin/sh");
            command.args(["-c", &format!(r#"ulimit -n {limit} && exec "$0" "$@""#), env!("CARGO_BIN_EXE_keyway")]);
        }
        command.current_dir(self.folder.path()).arg(subcommand);
        if subcommand == "serve" {
            command.args(self.dns.iter().flat_map(|address| ["--dns", address]));
            command.args(self.http.iter().flat_map(|address| ["--http", address]));
            if !self.names_a_source() {
                // The default, 127.0.0.1:8500, could be the developer's own Consul.
                command.env("CONSUL_HTTP_ADDR", free_addr().to_string());
            }
        }
        command.args(&self.args).envs(self.env.iter().cloned());
        command
    }

    fn names_a_source(&self) -> bool {
        let by_flag = SOURCE_FLAGS.iter().any(|flag| {
            let (option, variable) = (format!("--{flag}"), format!("KEYWAY_{}", flag.to_uppercase()));
            self.args.iter().any(|arg| arg.to_string_lossy().split('=').next() == Some(&option))
                || self.env.iter().any(|(name, _)| *name == *variable)
        });
        let values = self.env.iter().map(|(_, value)| value);
        let by_settings = self.args.iter().chain(values).any(|path| {
            let path = self.folder.path().join(path);
            path.is_file() && fs::read_to_string(path).is_ok_and(|text| text.contains("[[source]]"))
        });
        by_flag || by_settings
    }

    #[track_caller]
    fn listen(&self) -> Process {
        let has_started = |process: &Process| {
            let text = process.stdout();
            text.ends_with('\n') && second_words(&text, "try").len() >= 2
        };
        // Between a kill and a restart, another test may be given the same port for a while.
        let lacks_port = |process: &Process| process.stderr().contains("shows who has it");
        eventually_some("keyway's ports to be free", || {
            let mut process = Process::spawn(&mut self.command("serve"));
            process.wait_until("keyway's start-up text", |process| has_started(process) || lacks_port(process));
            has_started(&process).then_some(process)
        })
    }
}

/// A running `keyway serve`, killed when dropped. A failing test prints its log.
pub struct Keyway {
    process: Process,
    builder: Builder,
}

impl Keyway {
    pub fn builder() -> Builder {
        let any_port = Some("127.0.0.1:0".to_owned());
        Builder {
            folder: TempDir::new().unwrap(),
            args: Vec::new(),
            env: Vec::new(),
            dns: any_port.clone(),
            http: any_port,
            open_files: None,
        }
    }

    /// Serves a catalog with the default settings.
    #[track_caller]
    pub fn serving(catalog: impl Display) -> Self {
        Self::builder().catalog(catalog).start()
    }

    /// Runs any command line to its end, such as `["get", "web", "--json"]`.
    #[track_caller]
    pub fn run<S: AsRef<str>>(args: impl IntoIterator<Item = S>) -> Output {
        let args: Vec<_> = args.into_iter().map(|arg| arg.as_ref().to_owned()).collect();
        Self::builder().args(&args[1..]).run(&args[0])
    }

    /// What it printed on standard output at start-up.
    pub fn startup_text(&self) -> String {
        self.process.stdout()
    }

    /// The addresses of one kind of listener: `dns`, `http`, `dot`, `doh` or `external`.
    pub fn listeners(&self, kind: &str) -> Vec<String> {
        second_words(&self.startup_text(), kind)
    }

    /// The socket address of the first listener of a kind.
    #[track_caller]
    pub fn addr(&self, kind: &str) -> SocketAddr {
        let listener = self.listener(kind);
        listener.rsplit("://").next().unwrap().parse().unwrap()
    }

    /// The first HTTP listener, with its scheme.
    #[track_caller]
    pub fn url(&self) -> String {
        self.listener("http")
    }

    #[track_caller]
    fn listener(&self, kind: &str) -> String {
        match self.listeners(kind).into_iter().next() {
            Some(address) => address,
            None => panic!("keyway has no {kind} listener"),
        }
    }

    pub fn dns(&self) -> Dns {
        Dns::new(self.addr("dns"))
    }

    pub fn http(&self) -> Http {
        Http::new(&self.url())
    }

    /// Asks over UDP without EDNS.
    #[track_caller]
    pub fn ask(&self, name: &str, kind: RecordType) -> Reply {
        self.dns().ask(name, kind)
    }

    /// The sorted answers to an A query.
    #[track_caller]
    pub fn addresses(&self, name: &str) -> Vec<String> {
        self.dns().addresses(name)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Response {
        self.http().get(path)
    }

    /// The body of a GET that must give 200.
    #[track_caller]
    pub fn json(&self, path: &str) -> Value {
        self.http().json(path)
    }

    #[track_caller]
    /// Gives the source's error, if it has one.
    pub fn wait_for_state(&self, state: &str) -> String {
        let source = || Some(self.json("/status")["Sources"][0].take()).filter(|source| source["State"] == state);
        super::eventually_some(&format!("the first source to be {state}"), source)["Error"]
            .as_str()
            .unwrap_or_default()
            .to_owned()
    }

    #[track_caller]
    pub fn wait_ready(&self) {
        let http = Http::with(&self.url(), |client| client.tls_danger_accept_invalid_certs(true));
        eventually("keyway to be ready", || http.is_ok("/readyz"));
    }

    /// The problems that the metrics show, each as its topic and subject: `reload settings`.
    #[track_caller]
    pub fn problems(&self) -> Vec<String> {
        let problem = |line: &str| {
            let labels = line.strip_prefix("keyway_problem{topic=\"")?.split_once("\"} 1")?.0;
            Some(labels.replace("\",subject=\"", " "))
        };
        self.get("/metrics").ok().body.lines().filter_map(problem).collect()
    }

    /// What it has logged since it was last started.
    pub fn log(&self) -> String {
        self.process.stderr()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        eventually(&format!("{text:?} in keyway's log"), || self.log().contains(text));
    }

    pub fn folder(&self) -> &Path {
        self.builder.folder.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.builder.path(name)
    }

    /// Replaces a file in its folder atomically.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        write_atomically(&self.path(name), content);
    }

    pub fn write_catalog(&self, json: impl Display) {
        self.write(CATALOG_FILE, json.to_string());
    }

    pub fn write_settings(&self, toml: impl AsRef<[u8]>) {
        self.write(SETTINGS_FILE, toml);
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }

    pub fn is_running(&mut self) -> bool {
        self.process.is_running()
    }

    /// Waits for it to exit by itself.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        self.process.wait()
    }

    /// Sends SIGTERM and waits.
    #[track_caller]
    pub fn stop(&mut self) -> ExitStatus {
        self.process.stop()
    }

    /// Sends SIGKILL and waits.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Kills it if it still runs, and starts it on the same ports. Does not wait for readiness.
    #[track_caller]
    pub fn restart(&mut self) {
        self.kill();
        if self.builder.dns.is_some() {
            self.builder.dns = Some(self.addr("dns").to_string());
        }
        if self.builder.http.as_ref().is_some_and(|flag| flag.ends_with(":0")) {
            self.builder.http = Some(self.addr("http").to_string());
        }
        self.process = self.builder.listen();
    }
}

/// The second word of each line whose first word is `kind`.
fn second_words(text: &str, kind: &str) -> Vec<String> {
    let second = |line: &str| {
        let mut words = line.split_whitespace();
        (words.next()? == kind).then(|| words.next().map(str::to_owned))?
    };
    text.lines().filter_map(second).collect()
}

/// Runs a command against this keyway. `line` is split at spaces.
pub fn command(keyway: &Keyway, line: &str) -> Output {
    let mut command = process::isolated(env!("CARGO_BIN_EXE_keyway"));
    process::run(command.current_dir(keyway.folder()).args(line.split(' ')).args(["--http", &keyway.url()]))
}

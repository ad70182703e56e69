//! A real Nomad agent, and jobs whose checks the test controls. For use inside `in_namespace` only:
//! the ports are fixed, and nothing that an agent probes may be reachable.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use tempfile::TempDir;

use crate::support::ports::loopback;
use crate::support::wait::{DEADLINE, within};
use crate::support::*;

pub const URL: &str = "http://127.0.0.1:23646";
/// Of the agent that [`Nomad::add_client`] starts.
pub const SECOND_URL: &str = "http://127.0.0.1:23656";
pub const ACLS: &str = "acl { enabled = true }";

/// Turns off the update check and the probes of cloud metadata, Consul and Vault.
const QUIET: &str = r#"
bind_addr = "127.0.0.1"
disable_update_check = true
advertise { http = "127.0.0.1", rpc = "127.0.0.1", serf = "127.0.0.1" }
consul    { auto_advertise = false, server_auto_join = false, client_auto_join = false }
client {
  network_interface = "lo", cpu_total_compute = 2000, min_dynamic_port = 23100, max_dynamic_port = 23199
  options = {
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
    "driver.allowlist"     = "raw_exec"
  }
}
"#;
const PORTS: &str = "ports { http = 23646, rpc = 23647, serf = 23648 }";

pub struct Nomad {
    /// Carries the management token if there are ACLs.
    pub api: Http,
    token: String,
    process: Process,
    _folder: TempDir,
}

impl Nomad {
    /// A server and client in one, named `first`, in the datacenter `east`.
    pub fn start(hcl: &str) -> Self {
        let mut nomad = Self::launch(&["-dev", "-node", "first", "-dc", "east"], &[PORTS, hcl]);
        if hcl.contains(ACLS) {
            let bootstrap =
                || Some(nomad.api.post("/v1/acl/bootstrap", &json!({}))).filter(|reply| reply.status == 200);
            nomad.token = eventually_some("Nomad's first token", bootstrap).json()["SecretID"].as_str().unwrap().into();
            nomad.api = nomad.api.header("X-Nomad-Token", &nomad.token);
        }
        nomad.wait_for_client("first");
        nomad
    }

    /// One of three servers, of which the others never come.
    pub fn without_quorum() -> Self {
        Self::launch(&["-server", "-bootstrap-expect", "3"], &[PORTS])
    }

    /// A client of its own process, named `second`, in the datacenter `west`.
    pub fn add_client(&self) -> Self {
        let ports = "ports { http = 23656, rpc = 23657, serf = 23658 }";
        let driver = r#"plugin "raw_exec" { config { enabled = true } }"#;
        let flags = ["-client", "-node", "second", "-dc", "west", "-servers", "127.0.0.1:23647"];
        let client = Self::launch(&flags, &[ports, driver]);
        self.wait_for_client("second");
        client
    }

    fn launch(flags: &[&str], hcl: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let settings = folder.path().join("agent.hcl");
        fs::write(&settings, format!("{QUIET}\n{}\n", hcl.join("\n"))).unwrap();
        let mut command = program("nomad");
        command.arg("agent").args(flags).args(["-log-level", "warn", "-config"]).arg(settings);
        let mut process = Process::spawn(command.arg("-data-dir").arg(folder.path().join("d")));
        let api = Http::new(URL);
        process.wait_until("Nomad to listen", |_| api.try_get("/v1/status/leader?stale").is_ok());
        Self { api, token: String::new(), process, _folder: folder }
    }

    fn wait_for_client(&self, name: &str) {
        eventually("Nomad's client to be ready", || {
            let reply = self.api.get("/v1/nodes");
            let is_ready = |node: &Value| node["Name"] == name && node["Status"] == "ready";
            reply.status == 200 && reply.json().as_array().unwrap().iter().any(is_ready)
        });
    }

    /// The `nomad` command, aimed at this agent.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = program("nomad");
        command.args(args).env("NOMAD_ADDR", URL).env("NOMAD_TOKEN", &self.token);
        command
    }

    pub fn run(&self, job: &Value) {
        self.api.post("/v1/jobs", &json!({"Job": job})).ok();
    }

    pub fn stop(&self, job: &str) {
        self.api.delete(&format!("/v1/job/{job}")).ok();
    }

    /// Creates or replaces a policy.
    pub fn policy(&self, name: &str, rules: &str) {
        self.api.post(&format!("/v1/acl/policy/{name}"), &json!({"Name": name, "Rules": rules})).ok();
    }

    pub fn token(&self, policy: &str) -> String {
        let token = self.api.post("/v1/acl/token", &json!({"Type": "client", "Policies": [policy]}));
        token.ok().json()["SecretID"].as_str().unwrap().to_owned()
    }

    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }

    /// Its tasks would be left running.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Stops every job, since tasks would outlive their agent.
    pub fn stop_all(&self) {
        let list = |path: &str| {
            self.api.try_get(path).ok().and_then(|reply| serde_json::from_str::<Vec<Value>>(&reply.body).ok())
        };
        for job in list("/v1/jobs?namespace=*&stale").unwrap_or_default() {
            let [id, namespace] = ["ID", "Namespace"].map(|field| job[field].as_str().unwrap().to_owned());
            self.api.delete(&format!("/v1/job/{id}?namespace={namespace}"));
        }
        let is_active = |one: &Value| one["ClientStatus"] == "running" || one["ClientStatus"] == "pending";
        let any_active = || list("/v1/allocations?namespace=*&stale").unwrap_or_default().iter().any(is_active);
        within(DEADLINE, || (!any_active()).then_some(()));
    }
}

impl Drop for Nomad {
    fn drop(&mut self) {
        if self.process.is_running() {
            self.signal(Signal::SIGCONT);
            self.stop_all();
            self.signal(Signal::SIGINT);
            within(DEADLINE, || (!self.process.is_running()).then_some(()));
        }
    }
}

/// A job in `east` with one instance of `service`, whose check passes while [`listen`] holds `port`.
pub fn job(id: &str, service: &str, port: u16) -> Value {
    let check = json!({"Name": "port", "Type": "tcp", "Interval": 1_000_000_000, "Timeout": 1_000_000_000});
    json!({"ID": id, "Datacenters": ["east"], "TaskGroups": [{
        "Name": "g",
        "Networks": [{"ReservedPorts": [{"Label": "http", "Value": port}]}],
        "Services": [{"Provider": "nomad", "Name": service, "PortLabel": "http", "Tags": [id], "Checks": [check]}],
        "Tasks": [{
            "Name": "t", "Driver": "raw_exec", "Resources": {"CPU": 20, "MemoryMB": 32},
            "Config": {"command": "sleep", "args": ["300"]},
        }],
    }]})
}

/// Nothing accepts, but the backlog has room for more checks than a test lasts.
pub fn listen(port: u16) -> TcpListener {
    TcpListener::bind(loopback(port)).unwrap()
}

//! A real Consul: one development server on loopback, and ways to fill its catalog.

use std::net::SocketAddr;

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::dns::Dns;
use super::http::Http;
use super::ports::{free_port, loopback};
use super::process::{Process, program};
use super::wait::eventually;

/// The management token of an agent with ACLs.
pub const ROOT_TOKEN: &str = "root";
/// The most operations that Consul takes in one transaction.
const TXN_SIZE: usize = 64;

pub struct Builder {
    datacenter: String,
    hcl: Vec<String>,
    acls: bool,
    /// A client agent needs a data folder even in development mode.
    client_folder: Option<TempDir>,
    ports: Ports,
}

struct Ports {
    http: u16,
    dns: u16,
    server: u16,
    lan: u16,
    wan: u16,
}

impl Builder {
    pub fn datacenter(self, name: &str) -> Self {
        Self { datacenter: name.to_owned(), ..self }
    }

    pub fn http_port(self, http: u16) -> Self {
        Self { ports: Ports { http, ..self.ports }, ..self }
    }

    /// More agent settings. They are merged with the earlier ones, and win.
    pub fn hcl(mut self, hcl: impl Into<String>) -> Self {
        self.hcl.push(hcl.into());
        self
    }

    /// Joins another datacenter over the WAN. See [`Consul::wait_for_datacenter`].
    pub fn federated_with(self, primary: &Consul) -> Self {
        let Builder { datacenter, ports, .. } = &primary.settings;
        self.hcl(format!(
            r#"primary_datacenter="{datacenter}" retry_join_wan=["127.0.0.1:{}"] retry_interval_wan="1s""#,
            ports.wan
        ))
    }

    /// Makes this a client agent, on the node `client`, instead of a server.
    pub fn client_of(self, server: &Consul) -> Self {
        let Builder { datacenter, ports, .. } = &server.settings;
        let folder = TempDir::new().unwrap();
        let hcl = format!(r#"server=false data_dir={:?} retry_join=["127.0.0.1:{}"]"#, folder.path(), ports.lan);
        Self { client_folder: Some(folder), ..self }.datacenter(datacenter).hcl(hcl)
    }

    /// Turns on ACLs that deny by default. The handle's own requests use [`ROOT_TOKEN`].
    pub fn acls(self) -> Self {
        Self { acls: true, ..self }
    }

    /// Returns once the server leads and has registered itself.
    #[track_caller]
    pub fn start(self) -> Consul {
        let mut api = Http::new(&format!("http://{}", loopback(self.ports.http)));
        if self.acls {
            api = api.header("X-Consul-Token", ROOT_TOKEN);
        }
        Consul { process: self.launch(&api), api, settings: self }
    }

    #[track_caller]
    fn launch(&self, api: &Http) -> Process {
        let datacenter = &self.datacenter;
        let Ports { http, dns, server, lan, wan } = self.ports;
        let node = if self.client_folder.is_some() { "client".to_owned() } else { format!("server-{datacenter}") };
        let mut command = program("consul");
        command
            .args(["agent", "-dev", "-bind", "127.0.0.1", "-client", "127.0.0.1"])
            .args(["-log-level", "warn", "-datacenter", datacenter])
            .args(["-node", &node])
            // With `-dev` alone, half a second's stall on a busy machine passes for a dead node.
            .args(["-hcl", r#"gossip_lan{probe_interval="5s" probe_timeout="3s" suspicion_mult=6}"#])
            .args(["-hcl", "disable_update_check=true", "-hcl"])
            .arg(format!("ports{{http={http} dns={dns} server={server} serf_lan={lan} serf_wan={wan} grpc=-1}}"));
        if self.acls {
            let tokens = format!(r#"tokens{{master="{ROOT_TOKEN}" agent="{ROOT_TOKEN}"}}"#);
            command.arg("-hcl").arg(format!(
                r#"primary_datacenter="{datacenter}" acl{{enabled=true default_policy="deny" {tokens}}}"#
            ));
        }
        command.args(self.hcl.iter().flat_map(|hcl| ["-hcl", hcl]));
        let mut process = Process::spawn(&mut command);
        process.wait_until("Consul to register itself", |_| has_server(api, datacenter));
        // The agent fills in its node a moment later, which would wake a test's watch. ACLs can put that off for long.
        if !self.acls {
            process.wait_until("the agent's first sync", |_| {
                api.try_get(&format!("/v1/catalog/node/{node}")).is_ok_and(|reply| reply.body.contains("lan_ipv4"))
            });
        }
        process
    }
}

fn has_server(api: &Http, datacenter: &str) -> bool {
    api.try_get(&format!("/v1/health/service/consul?dc={datacenter}"))
        .is_ok_and(|response| response.status == 200 && response.body.contains("serfHealth"))
}

/// A running agent, killed when dropped. Its node is `server-<datacenter>`.
pub struct Consul {
    /// A client for anything that has no method here.
    pub api: Http,
    process: Process,
    settings: Builder,
}

impl Consul {
    pub fn builder() -> Builder {
        let [http, dns, server, lan, wan] = [(); 5].map(|()| free_port());
        let ports = Ports { http, dns, server, lan, wan };
        Builder { datacenter: "dc1".to_owned(), hcl: Vec::new(), acls: false, client_folder: None, ports }
    }

    #[track_caller]
    pub fn start() -> Self {
        Self::builder().start()
    }

    /// `dc1` and `dc2`, each able to reach the other, both with these further settings.
    #[track_caller]
    pub fn federation(hcl: &str) -> (Self, Self) {
        let dc1 = Self::builder().hcl(hcl).start();
        let dc2 = Self::builder().datacenter("dc2").hcl(hcl).federated_with(&dc1).start();
        dc1.wait_for_datacenter("dc2");
        dc2.wait_for_datacenter("dc1");
        (dc1, dc2)
    }

    #[track_caller]
    pub fn wait_for_datacenter(&self, name: &str) {
        eventually(&format!("a path to {name}"), || has_server(&self.api, name));
    }

    pub fn http_addr(&self) -> SocketAddr {
        loopback(self.settings.ports.http)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.http_addr())
    }

    pub fn dns(&self) -> Dns {
        Dns::new(loopback(self.settings.ports.dns))
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }

    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Starts again on the same ports, with an empty catalog: a development agent saves nothing.
    #[track_caller]
    pub fn restart(&mut self) {
        self.kill();
        self.process = self.settings.launch(&self.api);
    }

    /// Adds or replaces an instance, with its node and its check.
    #[track_caller]
    pub fn register(&self, instance: &Instance) {
        let mut body = instance.node.clone();
        body["Service"] = instance.service.clone();
        body["Check"] = instance.check();
        self.api.put("/v1/catalog/register", &body).ok();
    }

    /// Like [`Self::register`] for many instances, in transactions.
    #[track_caller]
    pub fn seed(&self, instances: impl IntoIterator<Item = Instance>) {
        let mut operations = Vec::new();
        let mut nodes = std::collections::HashSet::new();
        for instance in instances {
            let name = &instance.node["Node"];
            if nodes.insert(name.to_string()) {
                // A transaction has its own name for this field.
                let mut node = instance.node.clone();
                node["Meta"] = node.as_object_mut().unwrap().remove("NodeMeta").into();
                operations.push(json!({"Node": {"Verb": "set", "Node": node}}));
            }
            let service = json!({"Verb": "set", "Node": name, "Service": instance.service});
            operations.push(json!({"Service": service}));
            operations.push(json!({"Check": {"Verb": "set", "Check": instance.check()}}));
        }
        for batch in operations.chunks(TXN_SIZE) {
            self.api.put("/v1/txn", &json!(batch)).ok();
        }
    }

    #[track_caller]
    pub fn deregister(&self, instance: &Instance) {
        let body = json!({"Node": instance.node["Node"], "ServiceID": instance.service["ID"]});
        self.api.put("/v1/catalog/deregister", &body).ok();
    }

    /// Sets the instance's own check to `passing`, `warning` or `critical`.
    #[track_caller]
    pub fn set_status(&self, instance: &Instance, status: &str) {
        self.set_check(instance.clone().status(status).check());
    }

    /// Sets a check on a whole node, such as `serfHealth` or `_node_maintenance`.
    #[track_caller]
    pub fn set_node_check(&self, node: &str, id: &str, status: &str) {
        self.set_check(json!({"Node": node, "CheckID": id, "Name": id, "Status": status}));
    }

    #[track_caller]
    fn set_check(&self, check: Value) {
        let body = json!({"Node": check["Node"], "SkipNodeUpdate": true, "Check": check});
        self.api.put("/v1/catalog/register", &body).ok();
    }

    /// Creates a token with these ACL rules, and gives its secret.
    #[track_caller]
    pub fn token(&self, rules: &str) -> String {
        let name = format!("policy-{}", fastrand::u32(..));
        let policy = json!({"Name": name, "Rules": rules});
        // A new server starts in the legacy ACL mode, which has no policies.
        eventually("a new ACL policy", || self.api.put("/v1/acl/policy", &policy).status == 200);
        let token = self.api.put("/v1/acl/token", &json!({"Policies": [{"Name": name}]}));
        token.ok().json()["SecretID"].as_str().unwrap().to_owned()
    }
}

/// A catalog entry with one check, which only holds a status: nothing ever probes the address.
#[derive(Clone, Debug)]
pub struct Instance {
    /// `Node`, `Address` and the other node fields of `/v1/catalog/register`.
    pub node: Value,
    pub service: Value,
    pub status: String,
}

impl Instance {
    /// A passing instance with the ID `<service>-<port>`, on a node with this address that is
    /// named after it: `node-10-0-0-1`.
    pub fn new(service: &str, address: &str, port: u16) -> Self {
        let node = format!("node-{}", address.replace(['.', ':'], "-"));
        Self {
            node: json!({"Node": node, "Address": address}),
            service: json!({"ID": format!("{service}-{port}"), "Service": service, "Port": port}),
            status: "passing".to_owned(),
        }
    }

    pub fn node(self, name: &str) -> Self {
        self.node_field("Node", name)
    }

    pub fn tags(self, tags: &[&str]) -> Self {
        self.field("Tags", tags)
    }

    pub fn status(self, status: &str) -> Self {
        Self { status: status.to_owned(), ..self }
    }

    /// Sets a field of the service, such as `ID`, `Address`, `Meta` or `Weights`.
    pub fn field(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.service[name] = value.into();
        self
    }

    /// Sets a field of the node, such as `NodeMeta` or `TaggedAddresses`.
    pub fn node_field(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.node[name] = value.into();
        self
    }

    fn check(&self) -> Value {
        let id = self.service["ID"].as_str().unwrap();
        json!({
            "Node": self.node["Node"],
            "CheckID": format!("service:{id}"),
            "Name": "health",
            "ServiceID": id,
            "Status": self.status,
        })
    }
}

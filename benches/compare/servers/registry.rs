//! The Consul server that holds a fleet, with plain HTTP and TLS side by side.

use crate::fleet::{self, Fleet};
use crate::machine::{Core, settle};
use crate::support::{Ca, Consul, Http, Value, free_port, json};

pub struct Registry {
    pub consul: Consul,
    pub fleet: Fleet,
    pub tls_url: String,
    pub ca: Ca,
}

#[derive(Clone, Copy)]
pub enum Health<'a> {
    Passing,
    /// With this output.
    Warning(&'a str),
    Critical,
}

impl Registry {
    pub fn start(fleet: Fleet) -> Self {
        let (ca, tls_port) = (Ca::generate(), free_port());
        let builder = Consul::builder()
            .hcl(format!("ports{{https={tls_port}}} cert_file={:?} key_file={:?}", ca.server.cert, ca.server.key))
            // A blocking query keeps its slot after its client has gone, and rows start keyway many times.
            .hcl("limits{http_max_conns_per_client=2000}");
        let mut consul = Core::Registry.launch(|| builder.start());
        consul.api = Http::with(&consul.url(), |client| client.pool_max_idle_per_host(2));
        consul.seed(fleet.instances());
        settle(&[consul.pid()]);
        Self { consul, fleet, tls_url: format!("https://127.0.0.1:{tls_port}"), ca }
    }

    pub fn pid(&self) -> u32 {
        self.consul.pid()
    }

    /// Sets the check of each service's first instance, in one transaction.
    pub fn set_health<'a>(&self, changes: impl IntoIterator<Item = (u32, Health<'a>)>) {
        let operation = |(service, health)| {
            let (status, output) = match health {
                Health::Passing => ("passing", ""),
                Health::Warning(output) => ("warning", output),
                Health::Critical => ("critical", ""),
            };
            let (node, id) = (fleet::node_name(self.fleet.first_node(service)), fleet::instance_id(service, 0));
            json!({"Check": {"Verb": "set", "Check": {
                "Node": node, "CheckID": format!("service:{id}"), "Name": "health", "ServiceID": id,
                "Status": status, "Output": output,
            }}})
        };
        self.consul.api.put("/v1/txn", &changes.into_iter().map(operation).collect::<Value>()).ok();
    }
}

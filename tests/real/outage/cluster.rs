//! Three real Consul servers that keep their data on disk.

use std::net::SocketAddr;

use tempfile::TempDir;

use crate::support::ports::loopback;
use crate::support::*;

pub struct Cluster {
    pub servers: Vec<Server>,
}

pub struct Server {
    pub api: Http,
    pub http: SocketAddr,
    rpc: SocketAddr,
    arguments: Vec<String>,
    process: Option<Process>,
    _data: TempDir,
}

impl Cluster {
    pub fn start() -> Self {
        let gossip = [(); 3].map(|()| free_port());
        let join = gossip.map(|port| format!("\"127.0.0.1:{port}\"")).join(",");
        let server = |(number, lan)| {
            let (data, http, rpc) = (TempDir::new().unwrap(), free_port(), free_port());
            let hcl = format!(
                r#"server=true bootstrap_expect=3 node_name="server-{number}" data_dir={:?} log_level="warn"
                bind_addr="127.0.0.1" client_addr="127.0.0.1" disable_update_check=true disable_host_node_id=true
                retry_join=[{join}] retry_interval="1s" performance{{raft_multiplier=2 rpc_hold_timeout="1s"}}
                autopilot{{cleanup_dead_servers=false server_stabilization_time="1s"}}
                ports{{http={http} server={rpc} serf_lan={lan} serf_wan=-1 dns=-1 grpc=-1}}"#,
                data.path()
            );
            let (http, rpc) = (loopback(http), loopback(rpc));
            let arguments = vec!["agent".to_owned(), "-hcl".to_owned(), hcl];
            Server { api: Http::new(&format!("http://{http}")), http, rpc, arguments, process: None, _data: data }
        };
        let mut cluster = Self { servers: gossip.into_iter().enumerate().map(server).collect() };
        cluster.start_missing();
        cluster
    }

    /// Returns once all three run and vote.
    pub fn start_missing(&mut self) {
        for server in &mut self.servers {
            server.process.get_or_insert_with(|| Process::spawn(program("consul").args(&server.arguments)));
        }
        for server in &self.servers {
            eventually("three healthy voters", || {
                let health = server.api.try_get("/v1/operator/autopilot/health");
                health.is_ok_and(|health| health.status == 200 && health.json()["FailureTolerance"] == 1)
            });
        }
    }

    /// The position of the running server that calls itself the leader.
    pub fn leader(&self, except: Option<usize>) -> usize {
        eventually_some("a leader", || {
            let running =
                self.servers.iter().enumerate().filter(|(at, server)| server.process.is_some() && Some(*at) != except);
            running.into_iter().find_map(|(at, server)| {
                let leader = server.api.try_get("/v1/status/leader").ok()?;
                leader.body.contains(&server.rpc.to_string()).then_some(at)
            })
        })
    }

    /// Registers an instance without checks, through a server other than `except`.
    pub fn register(&self, service: &str, address: &str, except: Option<usize>) {
        let body = json!({"Node": format!("{service}-{address}"), "Address": address, "Service": {"Service": service, "Port": 80}});
        eventually("a write", || {
            self.servers[self.leader(except)].api.put("/v1/catalog/register", &body).status == 200
        });
    }
}

impl Server {
    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn signal(&self, signal: Signal) {
        self.process.as_ref().unwrap().signal(signal);
    }
}

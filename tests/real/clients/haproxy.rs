//! HAProxy's `server-template`, fed by Consul through keyway, with the files in deploy/haproxy.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::SocketAddr;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use super::backend::{Backend, tally};
use super::{frontend, shipped};
use crate::support::*;

type Weights = BTreeMap<SocketAddr, usize>;

pub struct Haproxy {
    pub frontend: Http,
    admin_socket: PathBuf,
    _process: Process,
}

impl Haproxy {
    /// With the shipped file as `adjust` leaves it.
    pub fn start(keyway: &Keyway, adjust: impl FnOnce(String) -> String) -> Self {
        let admin_socket = keyway.path("admin.sock");
        keyway.write("main.cfg", format!("global\n maxconn 100\n stats socket {}\n", admin_socket.display()));
        keyway.write("keyway.cfg", adjust(std::fs::read_to_string(shipped("haproxy/keyway.cfg")).unwrap()));
        let arguments = ["-db", "-dW", "-f", "main.cfg", "-f", "keyway.cfg"];
        let mut process = Process::spawn(program("haproxy").args(arguments).current_dir(keyway.folder()));
        let frontend = frontend(&mut process);
        process.wait_until("the admin socket", |_| UnixStream::connect(&admin_socket).is_ok());
        Self { frontend, admin_socket, _process: process }
    }

    /// The servers that HAProxy has in rotation.
    pub fn running_servers(&self) -> Weights {
        let mut socket = UnixStream::connect(&self.admin_socket).unwrap();
        socket.write_all(b"show servers state web\n").unwrap();
        let mut state = String::new();
        socket.read_to_string(&mut state).unwrap();

        // The first line is the format's version.
        let mut rows = state.lines().skip(1).filter(|line| !line.is_empty());
        let columns = rows.next().unwrap().trim_start_matches("# ").split(' ');
        rows.map(|row| columns.clone().zip(row.split(' ')).collect::<BTreeMap<_, _>>())
            .filter(|server| server["srv_op_state"] == "2" && server["srv_addr"] != "-")
            .map(|server| {
                let address = format!("{}:{}", server["srv_addr"], server["srv_port"]);
                (address.parse().unwrap(), server["srv_uweight"].parse().unwrap())
            })
            .collect()
    }
}

/// Round robin may be one request off for each backend, as a run starts in mid-round.
fn assert_traffic_follows(weights: &Weights, frontend: &Http) {
    const ROUNDS: usize = 5;
    let counts = tally(frontend, ROUNDS * weights.values().sum::<usize>());
    assert!(counts.keys().eq(weights.keys()), "{counts:?}");
    for (address, weight) in weights {
        assert!(counts[address].abs_diff(ROUNDS * weight) <= *weight, "{address} in {counts:?}");
    }
}

#[test]
fn balances_over_sixty_weighted_backends_and_drops_a_failing_one() {
    in_namespace(|| {
        // Three to an address, as on hosts that run several copies of a service.
        let backends: Vec<_> = (0..60).map(|n| Backend::start(&format!("127.0.1.{}", 1 + n / 3), 9000 + n)).collect();
        let weights: Weights =
            backends.iter().map(|backend| backend.address).zip([1, 1, 1, 4].into_iter().cycle()).collect();
        let (fragile, others) = backends.split_first().unwrap();

        let consul = Consul::start();
        let weighted = |one: &Backend| {
            one.instance("web").field("Weights", json!({"Passing": weights[&one.address], "Warning": 1}))
        };
        consul.seed(others.iter().map(weighted));
        let checked = json!({
            "Name": "web",
            "Address": fragile.address.ip(),
            "Port": fragile.address.port(),
            "Check": {"HTTP": format!("http://{}/health", fragile.address), "Interval": "1s"},
        });
        consul.api.put("/v1/agent/service/register", &checked).ok();

        let keyway = Keyway::builder()
            .no_listen_flags()
            .args(["--consul", &consul.url(), "--config"])
            .arg(shipped("haproxy/keyway.toml"))
            .start();
        let haproxy = Haproxy::start(&keyway, |shipped| shipped);
        let (servers, frontend) = (|| haproxy.running_servers(), &haproxy.frontend);

        eventually_eq("all 60 backends", servers, weights.clone());
        assert_traffic_follows(&weights, frontend);

        fragile.set_healthy(false);
        let mut remaining = weights.clone();
        remaining.remove(&fragile.address);
        eventually_eq("the failing backend to go", servers, remaining.clone());
        assert_traffic_follows(&remaining, frontend);

        fragile.set_healthy(true);
        eventually_eq("the backend to return", servers, weights);
    });
}

//! Envoy, over both kinds of stream, and gRPC send real requests where keyway tells them to.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tempfile::TempDir;

use super::backend::{Backend, tally};
use super::{FRONTEND_PORT, frontend, shipped};
use crate::support::*;

const SETTINGS: &str = "
    http.admin_token_file = 'admin'
    defaults = { prefer = 'zone', min_healthy = 2 }
";
const SPLIT: &str =
    "aliases.'web.service.consul' = { 'stable.web.service.consul' = 95, 'canary.web.service.consul' = 5 }";
const HOSTS: &str = "127.0.0.1 localhost replicas.example\n127.0.0.2 replicas.example\n127.0.2.1 far.example\n";
/// The bootstrap files put the client in zone `a`, with the first three. The last is the canary.
const BACKENDS: [&str; 5] = ["127.0.1.1:9001", "127.0.1.1:9002", "127.0.1.2:9003", "127.0.2.1:9004", "[::1]:9005"];

#[derive(Clone, Copy, PartialEq)]
enum Program {
    IncrementalEnvoy,
    Envoy,
    Grpc,
}

struct Client {
    frontend: Http,
    _running: (Process, Vec<Backend>, TempDir),
}

impl Client {
    /// With the shipped file, plus a second replica of keyway on 127.0.0.2.
    fn start(which: Program) -> Self {
        let folder = TempDir::new().unwrap();
        let (mut command, mut backends);
        if which == Program::Grpc {
            let file = std::fs::read_to_string(shipped("grpc/bootstrap.json")).unwrap();
            let path = folder.path().join("bootstrap.json");
            write_atomically(&path, file.replace("127.0.0.1:8682", "replicas.example:8682"));
            // Debian's own Python, since that is the one with its gRPC.
            (command, backends) = (process::isolated("/usr/bin/python3"), Vec::new());
            command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/real/clients/grpc_peer.py"));
            command.args(["xds:///web.service.consul", &FRONTEND_PORT.to_string()]).args(BACKENDS);
            command.env("GRPC_XDS_BOOTSTRAP", path);
        } else {
            let mut file = std::fs::read_to_string(shipped("envoy/envoy.yaml")).unwrap();
            file += &file.lines().last().unwrap().replace("127.0.0.1", "127.0.0.2");
            if which == Program::Envoy {
                file = file.replace("DELTA_GRPC", "GRPC");
            }
            let path = folder.path().join("envoy.yaml");
            write_atomically(&path, file);
            (command, backends) = (program("envoy"), Vec::new());
            command.args(["--concurrency", "1", "--disable-hot-restart", "-c"]).arg(path);
            backends.extend((0..BACKENDS.len()).map(address).map(|at| Backend::start(&at.ip().to_string(), at.port())));
        }
        let mut process = Process::spawn(&mut command);
        Self { frontend: frontend(&mut process), _running: (process, backends, folder) }
    }

    /// No request may fail meanwhile.
    #[track_caller]
    fn expect(&self, what: &str, backends: &[usize]) {
        let reached = || tally(&self.frontend, 40).into_keys().collect::<BTreeSet<_>>();
        eventually_eq(what, reached, BTreeSet::from_iter(backends.iter().copied().map(address)));
    }
}

fn address(backend: usize) -> SocketAddr {
    BACKENDS[backend].parse().unwrap()
}

fn instance(backend: usize) -> Instance {
    let (at, zone) = (address(backend), if backend < 3 { "a" } else { "b" });
    // One has a host name, which a client would reject.
    let host = if backend == 3 { "far.example".to_owned() } else { at.ip().to_string() };
    let instance = Instance::new("web", &host, at.port()).node(&format!("n{backend}"));
    let tag = if backend == 4 { "canary" } else { "stable" };
    instance.field("ID", format!("web{backend}")).field("Meta", json!({"zone": zone})).tags(&[tag])
}

fn replica(consul: &Consul, ip: &str) -> Keyway {
    let builder = Keyway::builder().args(["--consul", &consul.url(), "--xds", &format!("{ip}:8682")]);
    builder.settings(SETTINGS).file("admin", "s3cret").start()
}

fn wait_for_client(keyway: &Keyway) {
    eventually("the client's stream", || keyway.json("/status")["XdsClients"][0]["Names"].as_u64() > Some(0));
}

fn follows_every_change_and_outlasts_every_outage(which: Program) {
    namespace::cover_file("/etc/hosts", HOSTS);
    let mut consul = Consul::start();
    consul.seed((0..BACKENDS.len()).map(instance));
    // Each of these would make a client reject the update, if it were sent as it is.
    consul.register(&instance(0).node("twin").field("ID", "twin").field("Tags", json!([])));
    consul.register(&instance(3).node("portless").field("ID", "portless").field("Port", 0));
    let mut keyway = replica(&consul, "127.0.0.1");
    let client = Client::start(which);
    eventually("the first request", || client.frontend.is_ok("/"));
    client.expect("its own zone", &[0, 1, 2]);
    consul.deregister(&instance(0).node("twin").field("ID", "twin"));
    if which != Program::Grpc {
        assert_eq!(client.frontend.get("/canary").ok().body, BACKENDS[4]);
    }

    consul.set_status(&instance(1), "critical");
    client.expect("a failure", &[0, 2]);
    let (url, admin) = (keyway.url(), keyway.path("admin"));
    let drain = |verb| Keyway::run([verb, "web", "web2", "--http", &url, "--token-file", admin.to_str().unwrap()]);
    drain("drain").success();
    client.expect("a drain, and so a spill", &[0, 3, 4]);
    drain("undrain").success();
    client.expect("its own zone again", &[0, 2]);

    keyway.write_settings(format!("{SETTINGS}{SPLIT}"));
    keyway.signal(Signal::SIGHUP);
    eventually("the canary", || tally(&client.frontend, 40).contains_key(&address(4)));
    // gRPC draws by lot, and this is five standard deviations.
    let of_canary = tally(&client.frontend, 2000)[&address(4)];
    assert!((50..=150).contains(&of_canary), "{of_canary} of 2,000");
    keyway.write_settings(SETTINGS);
    keyway.signal(Signal::SIGHUP);
    eventually("the split's end", || tally(&client.frontend, 200).len() == 2);
    assert_eq!(keyway.json("/status")["XdsClients"][0]["LastRejection"], Value::Null);

    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let steady = scope.spawn(|| {
            let mut reached = BTreeSet::new();
            // The deadline bounds the load if the other thread fails.
            let deadline = std::time::Instant::now() + wait::DEADLINE * 2;
            while !is_done.load(Relaxed) && std::time::Instant::now() < deadline {
                reached.extend(tally(&client.frontend, 2).into_keys());
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
            reached
        });
        let second = replica(&consul, "127.0.0.2");
        keyway.kill();
        wait_for_client(&second);
        client.expect("the same from the other replica", &[0, 2]);
        consul.set_status(&instance(1), "passing");
        client.expect("a change from the other replica", &[0, 1, 2]);

        consul.kill();
        second.wait_for_state("stale");
        client.expect("the same without Consul", &[0, 1, 2]);
        drop(second);
        keyway.restart();
        wait_for_client(&keyway);
        keyway.wait_for_state("failed");
        client.expect("the same from a keyway without data", &[0, 1, 2]);
        is_done.store(true, Relaxed);
        assert_eq!(steady.join().unwrap(), BTreeSet::from([0, 1, 2].map(address)));
    });
    assert!(!keyway.log().contains("rejected"), "{}", keyway.log());
}

#[test]
fn envoy_on_an_incremental_stream() {
    in_namespace(|| follows_every_change_and_outlasts_every_outage(Program::IncrementalEnvoy));
}

#[test]
fn envoy_on_a_state_of_the_world_stream() {
    in_namespace(|| follows_every_change_and_outlasts_every_outage(Program::Envoy));
}

#[test]
fn grpc() {
    in_namespace(|| follows_every_change_and_outlasts_every_outage(Program::Grpc));
}

#[test]
fn prepared_queries_and_other_datacenters_are_resources_that_follow_changes() {
    let (local, remote) = Consul::federation("");
    let webs = [1, 2].map(|last| Instance::new("web", &format!("10.0.0.{last}"), 80));
    remote.seed(webs.clone());
    remote.api.post("/v1/query", &json!({"Name": "near", "Service": {"Service": "web"}})).ok();
    let keyway = Keyway::builder().args(["--consul", &local.url(), "--xds", "127.0.0.1:0"]).start();
    let names = ["web.service.dc2.consul", "near.query.dc2.consul"];
    let mut streams = names.map(|name| xds::Client::to(keyway.addr("xds")).following(name));
    for stream in &mut streams {
        stream.wait_for_endpoints(&["10.0.0.1:80", "10.0.0.2:80"]);
    }
    remote.set_status(&webs[0], "critical");
    streams.iter_mut().for_each(|stream| stream.wait_for_endpoints(&["10.0.0.2:80"]));
}

//! Real clients of Consul, pointed at keyway. Each follows a failure, an addition and a removal, and
//! then starts afresh, as does keyway, while Consul is dead.

use std::collections::BTreeSet;

use tempfile::TempDir;

use super::*;
use crate::clients::backend::{Backend, tally};

type Ports = BTreeSet<u16>;

/// A running client, and a way to ask which instances of `web` it uses. `None` while it cannot say.
type Reader = Box<dyn FnMut() -> Option<Ports>>;

#[derive(PartialEq)]
enum Shows {
    Healthy,
    /// Whatever their health.
    Registered,
}

fn follows(shows: Shows, start: impl Fn(&Keyway) -> Reader) {
    let ports = [(); 4].map(|()| Backend::start("127.0.0.1", 0).address.port());
    let [a, b, c, d] =
        ports.map(|port| Instance::new("web", "127.0.0.1", port).node(&format!("n{port}")).tags(&["live"]));
    let only = |positions: &[usize]| Some(positions.iter().map(|at| ports[*at]).collect::<Ports>());
    let with_failing =
        |positions: &[usize]| only(&[positions, if shows == Shows::Registered { &[0] } else { &[] }].concat());

    let mut consul = Consul::start();
    [&a, &b, &c].into_iter().for_each(|instance| consul.register(instance));
    let mut keyway = Keyway::builder().args(["--consul", &consul.url()]).settings("state_dir = 'state'").start();
    let mut reader = start(&keyway);
    eventually_eq("the first instances", &mut reader, only(&[0, 1, 2]));
    consul.set_status(&a, "critical");
    eventually_eq("a failure", &mut reader, with_failing(&[1, 2]));
    consul.register(&d);
    eventually_eq("an addition", &mut reader, with_failing(&[1, 2, 3]));
    consul.deregister(&b);
    eventually_eq("a removal", &mut reader, with_failing(&[2, 3]));

    drop(reader);
    consul.kill();
    keyway.wait_for_state("stale");
    eventually_eq("a start in the outage", start(&keyway), with_failing(&[2, 3]));
    keyway.stop();
    keyway.restart();
    eventually_eq("a start after keyway's own", start(&keyway), with_failing(&[2, 3]));
}

fn port_of(address: &Value) -> u16 {
    address.as_str().unwrap().rsplit(':').next().unwrap().parse().unwrap()
}

/// The numbers in the last whole line.
fn last_line(process: &Process) -> Option<Ports> {
    let output = process.stdout();
    let line = output.strip_suffix('\n')?.rsplit('\n').next()?;
    line.split_whitespace().map(|port| port.parse().ok()).collect()
}

/// It reports the backends that answer requests sent through it.
fn traefik(keyway: &Keyway, provider: &str) -> Reader {
    let (folder, listen) = (TempDir::new().unwrap(), free_addr());
    let settings = format!(
        "[global]\ncheckNewVersion = false\nsendAnonymousUsage = false\n\
         [entryPoints.web]\naddress = '{listen}'\n\
         [providers]\nprovidersThrottleDuration = '100ms'\n\
         [providers.consulCatalog]\ndefaultRule = 'PathPrefix(`/`)'\nconstraints = 'Tag(`live`)'\n{provider}\n\
         [providers.consulCatalog.endpoint]\naddress = '{}'",
        keyway.addr("http"),
    );
    write_atomically(&folder.path().join("traefik.toml"), settings);
    let mut process = Process::spawn(program("traefik").arg("--configFile=traefik.toml").current_dir(&folder));
    let frontend = Http::new(&format!("http://{listen}"));
    Box::new(move || {
        assert!(process.is_running() && folder.path().exists());
        frontend.is_ok("/").then(|| tally(&frontend, 12).into_keys().map(|backend| backend.port()).collect())
    })
}

const WATCHING: &str = "watch = true\nrefreshInterval = '1h'";

#[test]
fn traefik_watching() {
    follows(Shows::Healthy, |keyway| traefik(keyway, WATCHING));
}

#[test]
fn traefik_polling() {
    follows(Shows::Healthy, |keyway| traefik(keyway, "refreshInterval = '300ms'"));
}

/// Neither the list of services nor any real check changes here.
#[test]
fn traefik_watching_instances_that_have_no_checks() {
    let [a, b, c] = [(); 3].map(|()| Backend::start("127.0.0.1", 0).address.port());
    let catalog = |ports: [u16; 2]| {
        let instance =
            |id, port| json!({"name": "web", "id": id, "address": "127.0.0.1", "port": port, "tags": ["live"]});
        json!({"services": [instance("one", ports[0]), instance("two", ports[1])]})
    };
    let keyway = Keyway::serving(catalog([a, b]));
    let mut reader = traefik(&keyway, WATCHING);
    eventually_eq("the first instances", &mut reader, Some(Ports::from([a, b])));
    keyway.write_catalog(catalog([a, c]));
    eventually_eq("a new port", &mut reader, Some(Ports::from([a, c])));
}

#[test]
fn prometheus_with_consul_discovery() {
    follows(Shows::Healthy, |keyway| {
        let (folder, listen) = (TempDir::new().unwrap(), free_addr());
        let discovery = json!({"server": keyway.addr("http"), "tags": ["live"], "refresh_interval": "1s"});
        let healthy = json!({"source_labels": ["__meta_consul_health"], "regex": "passing", "action": "keep"});
        let job = json!({"job_name": "web", "consul_sd_configs": [discovery], "relabel_configs": [healthy]});
        write_atomically(&folder.path().join("prometheus.yml"), json!({"scrape_configs": [job]}).to_string());
        let mut command = program("prometheus-with-consul");
        let mut process = Process::spawn(command.arg(format!("--web.listen-address={listen}")).current_dir(&folder));
        let api = Http::new(&format!("http://{listen}"));
        Box::new(move || {
            assert!(process.is_running() && folder.path().exists());
            let targets = api.try_get("/api/v1/targets").ok().filter(|reply| reply.status == 200)?.json();
            Some(
                targets["data"]["activeTargets"]
                    .as_array()?
                    .iter()
                    .map(|target| port_of(&target["labels"]["instance"]))
                    .collect(),
            )
        })
    });
}

#[test]
fn py_consul() {
    follows(Shows::Healthy, |keyway| {
        let mut command = program("python-with-consul");
        command.args(["-c", include_str!("py_consul.py"), &keyway.addr("http").port().to_string()]);
        let mut process = Process::spawn(&mut command);
        Box::new(move || {
            assert!(process.is_running());
            last_line(&process)
        })
    });
}

#[test]
fn consul_catalog() {
    follows(Shows::Registered, |keyway| {
        let list = |arguments: &[&str]| run(&mut consul_cli(keyway, &[&["catalog"], arguments].concat())).success();
        assert_eq!(list(&["datacenters"]), "dc1\n");
        assert_eq!(list(&["services"]), "consul\nweb\n");
        assert_eq!(list(&["services", "-node=server-dc1"]), "consul\n");
        assert_eq!(list(&["nodes", "-near=_agent", "-filter=Node matches `^server`"]).lines().count(), 2);
        let mut nodes = consul_cli(keyway, &["catalog", "nodes", "-service=web"]);
        Box::new(move || {
            let table = run(&mut nodes).success();
            table.lines().skip(1).map(|row| row.split_whitespace().next()?.strip_prefix('n')?.parse().ok()).collect()
        })
    });
}

fn consul_watch(keyway: &Keyway, arguments: &[&str], ports: &str) -> Reader {
    let handler = format!("jq -r '[{ports}] | join(\" \")'");
    let process = Process::spawn(&mut consul_cli(keyway, &[&["watch"], arguments, &[&handler]].concat()));
    Box::new(move || last_line(&process))
}

#[test]
fn consul_watch_of_a_service() {
    let arguments = ["-type=service", "-service=web", "-passingonly=true"];
    follows(Shows::Healthy, |keyway| consul_watch(keyway, &arguments, ".[].Service.Port"));
}

#[test]
fn consul_watch_of_checks() {
    let ports = r#".[] | select(.ServiceName == "web") | .Node[1:]"#;
    follows(Shows::Healthy, |keyway| consul_watch(keyway, &["-type=checks", "-state=passing"], ports));
}

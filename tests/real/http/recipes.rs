//! The recipes of docs/http.md, run from the page's own text.

use super::*;

const PAGE: &str = include_str!("../../../docs/http.md");

/// The code blocks under a heading, pointed at this keyway.
fn recipes(heading: &str, keyway: &Keyway) -> Vec<String> {
    let section = PAGE.split_once(&format!("\n### {heading}\n")).unwrap().1.split("\n##").next().unwrap();
    let blocks = section.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap().1);
    blocks.map(|block| block.replace("127.0.0.1:8680", &keyway.addr("http").to_string())).collect()
}

fn shell(script: &str) -> Command {
    let mut command = program("bash");
    command.args(["-o", "pipefail", "-c", script]);
    command
}

#[test]
fn curl_and_jq() {
    let mut keyway = Keyway::builder().arg("--demo").start();
    let [healthy, left_out, watch] = &recipes("curl and jq", &keyway)[..] else { panic!("expected three recipes") };
    assert_eq!(run(&mut shell(healthy)).success(), "10.0.0.11\n10.0.0.12\nfd00::14\n");
    let reason = run(&mut shell(left_out)).success();
    assert!(reason.starts_with("web-3: ") && reason.contains("critical"), "{reason}");

    let mut watch = Process::spawn(&mut shell(watch));
    watch.wait_until("the first line", |watch| !watch.stdout().is_empty());
    keyway.stop();
    assert_eq!(watch.finish().success(), "3\n");
}

/// confd itself has no package. Its client library lists the recipe's keys here, and jq puts their
/// values into the template's own line.
#[test]
fn confds_recipe_gives_servers_that_haproxy_accepts() {
    let keyway = Keyway::builder().arg("--demo").start();
    let recipes = recipes("confd", &keyway);
    let resource: toml::Table = recipes[0].parse().unwrap();
    let prefix = resource["template"]["keys"][0].as_str().unwrap();
    let (head, range) = recipes[1].split_once("{{range").unwrap();
    let pattern = range.split('"').nth(1).unwrap().replace('*', "[^/]*");
    let line = range.split_once("json $value}}").unwrap().1.split_once("\n{{end}}").unwrap().0;
    let line = line.replace("{{$n}}", "\\(.key)").replace("{{$i", "\\(.value").replace("}}", ")");
    let servers = format!(
        r#"map(select("/" + .key | test("^" + $pattern + "$")) | .value | @base64d | fromjson) | to_entries[] | "{line}""#
    );
    let script = format!("consul kv export {prefix} | jq -r --arg pattern '{pattern}' '{servers}'");
    let servers = run(shell(&script).env("CONSUL_HTTP_ADDR", keyway.url())).success();
    assert_eq!(servers, "  server web0 10.0.0.11:8080\n  server web1 10.0.0.12:8080\n  server web2 fd00::14:8080\n");

    let frontend = format!("frontend main\n  bind {}\n  default_backend web\n", free_addr());
    keyway.write("haproxy.cfg", format!("{frontend}{head}{servers}"));
    run(program("haproxy").args(["-c", "-f", "haproxy.cfg"]).current_dir(keyway.folder())).success();
}

#[test]
fn prometheus_discovers_and_scrapes_targets() {
    // The demo's addresses are made up and must not be scraped, so `web` is keyway itself.
    let keyway = Keyway::serving(json!({"services": []}));
    let own = keyway.addr("http");
    let web = json!({"name": "web", "node": "n1", "address": own.ip(), "port": own.port(), "meta": {"a.b/c": "d"}});
    keyway.write_catalog(json!({"service": web}));
    eventually("web", || keyway.http().is_ok("/_consul/service/web"));
    keyway.write("prometheus.yml", format!("global:\n  scrape_interval: 1s\n{}", recipes("Prometheus", &keyway)[0]));

    let listen = free_addr();
    let mut command = program("prometheus");
    command.current_dir(keyway.folder()).args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
    let mut prometheus = Process::spawn(command.arg(format!("--web.listen-address={listen}")));
    let api = Http::new(&format!("http://{listen}"));
    let target = || {
        Some(
            api.try_get("/api/v1/targets").ok().filter(|reply| reply.status == 200)?.json()["data"]["activeTargets"]
                .get(0)?
                .clone(),
        )
    };
    prometheus.wait_until("a scraped target", |_| target().is_some_and(|target| target["health"] == "up"));
    assert_eq!(target().unwrap()["labels"], json!({"instance": own.to_string(), "job": "web", "node": "n1"}));
}

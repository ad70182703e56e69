//! Runs the manual. In a `console` block each `$` line is run against the demo and must print the
//! lines that follow it, in any order; `...` stands for anything. A `toml` block must be
//! valid, unless it is confd's. A guide's examples run in `guides.rs` instead.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::shipped;
use crate::support::process::isolated;
use crate::support::*;

const DEMO: &str = "cargo run -- serve --demo";

fn pages() -> Vec<PathBuf> {
    let folders =
        ["docs", "docs/sources", "docs/guides"].into_iter().flat_map(|folder| fs::read_dir(shipped(folder)).unwrap());
    let others = ["README.md", "CONTRIBUTING.md", "deploy/README.md", "benches/README.md"].map(shipped);
    folders
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension() == Some("md".as_ref()))
        .chain(others)
        .collect()
}

/// Each page's fenced blocks in one language.
pub fn blocks(language: &str) -> Vec<(PathBuf, String)> {
    let of_page = |page: PathBuf| {
        let text = fs::read_to_string(&page).unwrap();
        let fenced =
            text.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
        Vec::from_iter(fenced.map(|block| (page.clone(), block.to_owned())))
    };
    let blocks: Vec<_> = pages().into_iter().flat_map(of_page).collect();
    assert!(!blocks.is_empty(), "no {language} blocks");
    blocks
}

pub fn shell(line: &str, folder: &Path) -> Output {
    let binaries = Path::new(env!("CARGO_BIN_EXE_keyway")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    run(program("bash").args(["-o", "pipefail", "-c", line]).env("PATH", path).current_dir(folder))
}

fn matches(pattern: &str, line: &str) -> bool {
    match pattern.split_once("...") {
        None => pattern == line,
        Some((head, rest)) => line
            .strip_prefix(head)
            .is_some_and(|tail| (0..=tail.len()).any(|at| tail.get(at..).is_some_and(|tail| matches(rest, tail)))),
    }
}

pub fn is_guide(page: &Path) -> bool {
    page.parent().is_some_and(|folder| folder.ends_with("guides"))
}

/// Each command of a `console` block, with what it is shown to print.
pub fn examples(block: &str) -> impl Iterator<Item = (&str, &str)> {
    block.strip_prefix("$ ").unwrap().split("\n$ ").map(|example| example.split_once('\n').unwrap_or((example, "")))
}

/// What the command printed, if that is not what is shown.
pub fn mismatch(command: &str, shown: &str, folder: &Path) -> Option<String> {
    let output = shell(command, folder);
    let text = format!("{}{}", output.stdout, output.stderr);
    let squeezed = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let [printed, shown] =
        [&*text, shown].map(|text| Vec::from_iter(text.lines().map(squeezed).filter(|line| !line.is_empty())));
    let is_alike = shown.iter().all(|pattern| printed.iter().any(|line| matches(pattern, line)))
        && printed.iter().all(|line| shown.iter().any(|pattern| matches(pattern, line)));
    (!is_alike).then(|| format!("{command} printed\n{text}"))
}

#[test]
fn console_examples_print_what_the_manual_shows() {
    in_namespace(|| {
        assert!(fs::read_to_string(shipped("README.md")).unwrap().contains(DEMO));
        let folder = TempDir::new().unwrap();
        let arguments = DEMO.split(' ').skip_while(|word| *word != "--").skip(1);
        let mut demo = Process::spawn(isolated(env!("CARGO_BIN_EXE_keyway")).args(arguments).current_dir(&folder));
        demo.wait_until("the demo", |_| Http::new("http://127.0.0.1:8680").is_ok("/readyz"));

        for (page, block) in blocks("console").into_iter().filter(|(page, _)| !is_guide(page)) {
            for (command, shown) in examples(&block) {
                assert_eq!(mismatch(command, shown, folder.path()), None, "{}", page.display());
            }
        }
    });
}

#[test]
fn toml_examples_are_valid_settings_or_catalogs() {
    for (page, block) in blocks("toml").into_iter().filter(|(_, block)| !block.starts_with("[template]")) {
        let is_catalog = block.contains("[[services]]") || block.contains("[service]");
        let builder = Keyway::builder().no_listen_flags().file("example.toml", &block);
        let output = builder.args([if is_catalog { "--file" } else { "--config" }, "example.toml"]).run("check");
        // An example may name a file that only its reader has.
        assert!(
            output.code == Some(0) || output.stderr.contains("No such file"),
            "{}:\n{block}{}",
            page.display(),
            output.stderr
        );
    }
}

#[test]
fn links_lead_to_files_that_exist() {
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        for target in text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next()) {
            assert!(
                target.contains("://") || page.with_file_name(target).exists() || target.is_empty(),
                "{}: {target}",
                page.display()
            );
        }
    }
}

#[test]
fn an_agents_dns_moves_over_by_the_migration_page() {
    in_namespace(|| {
        let folder = TempDir::new().unwrap();
        let settings = r#"ports { http = 8500, dns = 8600 } alt_domain = "svc.example" node_name = "this-host"
            dns_config { only_passing = true, service_ttl { "*" = "5s", "web" = "9s" } }"#;
        write_atomically(&folder.path().join("consul.d/dns.hcl"), settings);
        let mut agent = program("consul");
        agent.args(
            "agent -dev -bind 127.0.0.1 -client 127.0.0.1 -hcl disable_update_check=true -config-dir consul.d"
                .split(' '),
        );
        let mut agent = Process::spawn(agent.current_dir(&folder));
        let api = Http::new("http://127.0.0.1:8500");
        agent.wait_until("Consul", |_| {
            api.try_get("/v1/health/service/consul").is_ok_and(|reply| reply.body.contains("serfHealth"))
        });
        for (last, status) in [(1, "passing"), (2, "passing"), (3, "warning")] {
            let check = json!({"Name": "c", "ServiceID": "web", "Status": status});
            let body = json!({"Node": format!("n{last}"), "Address": format!("10.0.0.{last}"), "Service": {"ID": "web", "Service": "web"}, "Check": check});
            api.put("/v1/catalog/register", &body).ok();
        }

        let steps = blocks("sh").into_iter().filter(|(page, _)| page.ends_with("migrating.md"));
        let steps =
            steps.map(|(_, step)| step.replace("/etc/consul.d", "consul.d").replace("/var/lib/keyway", "state"));
        let [check, serve, compare, _, keep] = &steps.collect::<Vec<_>>()[..] else {
            panic!("the page has lost a step")
        };
        assert!(shell(check, folder.path()).success().contains("health = \"passing\""));
        let arguments = serve.split_whitespace().skip(1);
        let mut keyway = Process::spawn(isolated(env!("CARGO_BIN_EXE_keyway")).args(arguments).current_dir(&folder));
        keyway.wait_until("readiness", |_| Http::new("http://127.0.0.1:8680").is_ok("/readyz"));
        assert!(shell(compare, folder.path()).success().ends_with("No difference but the documented ones.\n"));

        let reply = Dns::new("127.0.0.1:8653".parse().unwrap()).ask("web.service.svc.example", A);
        assert_eq!(reply.answer_lines(), [1, 2].map(|last| format!("web.service.svc.example. 9 IN A 10.0.0.{last}")));

        // The saved settings serve any host, and answer as the agent's own did.
        shell(keep, folder.path()).success();
        assert!(shell(check, folder.path()).success().contains("this-host"));
        assert!(!fs::read_to_string(folder.path().join("keyway.toml")).unwrap().contains("this-host"));
        keyway.stop();
        let mut serve = isolated(env!("CARGO_BIN_EXE_keyway"));
        let mut keyway = Process::spawn(serve.args(["serve", "-c", "keyway.toml"]).current_dir(&folder));
        keyway.wait_until("readiness", |_| Http::new("http://127.0.0.1:8680").is_ok("/readyz"));
        shell(compare, folder.path()).success();
    });
}

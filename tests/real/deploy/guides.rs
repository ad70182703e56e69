//! Runs each guide: keyway starts with its settings in front of a real Consul, and its commands must
//! come to print what it shows. docs/guides/README.md describes the catalog.

use std::fs;
use std::net::TcpListener;

use tempfile::TempDir;

use super::manual::{blocks, examples, is_guide, mismatch};
use super::shipped;
use crate::support::process::isolated;
use crate::support::*;

const GUIDES: usize = 8;

fn catalog() -> Vec<Instance> {
    let instance =
        |service, id: &str, address, port, tag| Instance::new(service, address, port).field("ID", id).tags(&[tag]);
    vec![
        instance("web", "web-1", "10.0.0.11", 8080, "v1"),
        instance("web", "web-2", "10.0.0.12", 8080, "v1"),
        instance("web", "web-3", "10.0.16.13", 8080, "v1"),
        instance("db", "db-1", "10.0.0.21", 5432, "primary"),
        instance("db", "db-2", "10.0.0.22", 5432, "replica"),
        instance("shop", "shop-1", "10.0.0.31", 8080, "stable"),
        instance("shop", "shop-2", "10.0.0.32", 8080, "stable"),
        instance("shop", "shop-3", "10.0.0.33", 8080, "canary"),
    ]
}

fn blocks_of(guide: &str, language: &str) -> Vec<String> {
    let own = blocks(language).into_iter().filter(|(page, _)| is_guide(page) && page.ends_with(guide));
    own.map(|(_, block)| block.replace("/etc/keyway/", "").replace("/var/lib/keyway", "state")).collect()
}

/// `between` is what the text says happens before each block of commands but the first.
fn follow(guide: &str, consul: &mut Consul, mut between: impl FnMut(&mut Consul)) {
    let folder = TempDir::new().unwrap();
    for (name, content) in [
        ("keyway.toml", blocks_of(guide, "toml").concat()),
        ("admin.token", "admin".into()),
        ("http.token", "old-token\n".into()),
    ] {
        write_atomically(&folder.path().join(name), content);
    }
    let mut keyway = Process::spawn(
        isolated(env!("CARGO_BIN_EXE_keyway")).args(["serve", "-c", "keyway.toml"]).current_dir(&folder),
    );
    keyway.wait_until("keyway", |_| Http::new("http://127.0.0.1:8680").is_ok("/readyz"));

    let blocks = blocks_of(guide, "console");
    assert!(!blocks.is_empty(), "{guide} has no commands");
    for (position, block) in blocks.iter().enumerate() {
        if position > 0 {
            between(consul);
        }
        for (command, shown) in examples(block) {
            eventually_eq(guide, || mismatch(command, shown, folder.path()), None::<String>);
        }
    }
}

#[test]
fn each_guide_does_what_it_says() {
    in_namespace(|| {
        assert_eq!(fs::read_dir(shipped("docs/guides")).unwrap().count(), GUIDES + 1, "a guide is not run");
        run(program("ip").args(["address", "add", "10.0.0.1/16", "dev", "lo"])).success();
        let _alive = ["10.0.0.11:8080", "10.0.16.13:8080"].map(|address| TcpListener::bind(address).unwrap());
        let mut consul = Consul::builder().http_port(8500).start();
        consul.seed(catalog());

        for guide in ["canary.md", "legacy-names.md", "draining.md", "tokens.md", "upgrading.md"] {
            follow(guide, &mut consul, |_| {});
        }
        follow("replicas.md", &mut consul, |consul| consul.set_status(&catalog()[4], "critical"));
        follow("zones.md", &mut consul, |consul| consul.set_status(&catalog()[0], "critical"));
        consul.seed(catalog());
        follow("outage.md", &mut consul, Consul::kill);
    });
}

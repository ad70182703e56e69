//! A folder that is edited at random gives what a fresh load of it gives.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::check::{Outcome, Results, Trial};
use super::faults::Faults;
use super::files::Files;
use super::plan::{Changes, Plan};
use super::published::Published;
use super::{Settings, Surroundings};
use crate::catalog::{Contents, Instance, PartName, ServiceId, Standing, Status};
use crate::lookup::{Catalog, fixture};
use crate::source::Host;

/// Belongs to no instance, but has all definitions planned as one group, with no index to trust.
const ALIAS_OF_ANY: &str = r#"{"check": {"service_id": "nobody", "alias_node": "nowhere"}}"#;

/// The source without its clock, and with results that the test makes up.
struct Source {
    files: Files,
    plan: Plan,
    faults: Faults,
    published: Published,
    trials: BTreeMap<String, Arc<Trial>>,
    results: Results,
    catalog: Catalog,
}

impl Source {
    fn open(paths: &[PathBuf]) -> Self {
        let files = Files::open(&Settings { paths: paths.to_vec(), ..Settings::default() }, &[]).unwrap();
        let (plan, faults, trials, results) = Default::default();
        let (published, catalog) = (Published::adopt(Vec::new()).0, Catalog::start(fixture::layout(&["file"], "")));
        let mut source = Self { files, plan, faults, published, trials, results, catalog };
        source.update();
        source
    }

    fn update(&mut self) -> Changes {
        let host = Host { node: "here".into(), ip: Ipv4Addr::new(10, 9, 9, 9).into() };
        let changes = self.plan.update(&self.files.folders(), &host, &Surroundings::default());
        self.published.note_plan(&changes);
        let faults = self.files.faults();
        self.published.note_faults(&self.plan, &self.faults, &faults);
        self.faults = faults;
        self.trials.extend(changes.trials.iter().map(|trial| (format!("{:?}", trial.target), Arc::clone(trial))));
        self.trials.retain(|_, trial| self.plan.needs(trial));
        self.results.retain(|trial, _| self.plan.needs(trial));
        changes
    }

    /// A change is read once two polls agree.
    fn poll(&mut self) -> Changes {
        self.files.poll();
        self.files.poll();
        self.update()
    }

    fn report(&mut self, target: &str, status: Status) {
        let trial = &self.trials[target];
        self.results.insert(Arc::clone(trial), Outcome { status, output: "".into() });
        self.published.note_result(&self.plan, trial);
    }

    async fn publish(&mut self) -> Vec<(PartName, Standing, Contents)> {
        self.catalog.sink("file").publish(self.published.advance(&self.plan, &self.faults, &self.results, None)).await;
        let snapshot = self.catalog.snapshot();
        snapshot.parts().map(|(_, part)| (part.name.clone(), part.standing, part.contents.clone())).collect()
    }

    /// Every instance, if each check had a result that tells which check it is.
    fn planned(&self) -> BTreeMap<ServiceId, Vec<Option<Arc<Instance>>>> {
        let outcome = |target: &str| Outcome { status: Status::Warning, output: target.into() };
        let results = self.trials.iter().map(|(target, trial)| (Arc::clone(trial), outcome(target))).collect();
        let services = self.plan.services.iter();
        services.map(|(id, all)| (id.clone(), all.iter().map(|one| one.with(&results)).collect())).collect()
    }
}

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

/// Gives `table` the key, one time in `odds`.
fn maybe(random: &mut Rng, odds: u8, table: &mut Value, key: &str, value: impl FnOnce(&mut Rng) -> Value) {
    if random.u8(..odds) == 0 {
        table[key] = value(random);
    }
}

const IDS: [&str; 6] = ["web", "db", "a", "web-2", "web-sidecar-proxy", "b"];
const NODES: [&str; 7] = ["n1", "N1", "n2", "n3", "n4", "here", "agent"];

fn check(random: &mut Rng, alias_odds: u8) -> Value {
    if random.u8(..alias_odds) > 0 {
        let tcp = json!({"tcp": format!("127.0.0.1:{}", random.u8(1..5))});
        return if random.u8(..5) == 0 { json!({"ttl": "5s"}) } else { tcp };
    }
    let mut alias = json!({"alias_service": pick(random, &IDS)});
    maybe(random, 3, &mut alias, "alias_node", |random| pick(random, &NODES).into());
    alias
}

fn service(random: &mut Rng) -> Value {
    let mut service = json!({"name": pick(random, &["web", "Web", "db", "cache", "web-sidecar-proxy"])});
    maybe(random, 2, &mut service, "id", |random| pick(random, &IDS).into());
    maybe(random, 2, &mut service, "address", |random| format!("10.0.0.{}", random.u8(1..9)).into());
    maybe(random, 2, &mut service, "port", |random| random.u16(20_999..21_002).into());
    maybe(random, 8, &mut service, "datacenter", |random| pick(random, &["dc1", "dc2"]).into());
    maybe(random, 8, &mut service, "status", |_| "critical".into());
    maybe(random, 3, &mut service, "check", |random| check(random, 4));
    maybe(random, 8, &mut service, "connect", |random| {
        let mut sidecar = json!({});
        maybe(random, 4, &mut sidecar, "check", |random| check(random, 2));
        json!({"sidecar_service": sidecar})
    });
    if random.u8(..4) > 0 {
        service["node"] = pick(random, &NODES).into();
    }
    service
}

fn document(random: &mut Rng) -> String {
    let mut document = json!({"services": Value::from_iter((0..random.u8(..4)).map(|_| service(random)))});
    maybe(random, 4, &mut document, "check", |random| {
        let mut check = check(random, 8);
        if random.u8(..6) > 0 {
            check["service_id"] = pick(random, &IDS).into();
        }
        check
    });
    maybe(random, 16, &mut document, "datacenter", |random| pick(random, &["dc1", "dc2"]).into());
    maybe(random, 16, &mut document, "node_name", |random| pick(random, &["agent", "n2"]).into());
    maybe(random, 16, &mut document, "ports", |_| json!({"sidecar_max_port": 21_000}));
    document.to_string()
}

fn write(path: &Path, text: &str) {
    let draft = path.with_extension("draft");
    std::fs::write(&draft, text).unwrap();
    std::fs::rename(draft, path).unwrap();
}

/// Two folders, each with a file that stays.
fn folders(root: &Path) -> Vec<PathBuf> {
    let folders = vec![root.join("one"), root.join("two")];
    for folder in &folders {
        std::fs::create_dir(folder).unwrap();
        write(&folder.join("stays.json"), r#"{"services": []}"#);
    }
    folders
}

#[tokio::test]
async fn edits_give_what_a_fresh_load_gives() {
    let (mut partial_updates, mut stale_steps, mut settled_steps) = (0, 0, 0);
    for seed in 0..12 {
        let (mut random, roots) = (Rng::with_seed(seed), [(); 2].map(|()| TempDir::new().unwrap()));
        // The second has the last good version of each file.
        let [edited, good] = roots.each_ref().map(|root| folders(root.path()));
        write(&good[1].join("z.json"), ALIAS_OF_ANY);
        // The twin looks at every service in every step.
        let [mut source, mut twin] = [(); 2].map(|()| Source::open(&edited));
        let mut broken = BTreeSet::new();

        for step in 0..50 {
            let (folder, name) = (random.usize(..2), format!("{}.json", random.u8(..4)));
            let paths = [edited[folder].join(&name), good[folder].join(&name)];
            broken.remove(&paths[0]);
            match random.u8(..10) {
                0 => {
                    write(&paths[0], "{");
                    broken.insert(paths[0].clone());
                }
                1..=3 => paths.iter().for_each(|path| drop(std::fs::remove_file(path))),
                _ => {
                    let text = document(&mut random);
                    paths.iter().for_each(|path| write(path, &text));
                }
            }
            let changes = source.poll();
            twin.poll();
            partial_updates += usize::from((1..source.plan.services.len()).contains(&changes.services.len()));

            let mut fresh = Source::open(&good);
            let place = format!("seed {seed}, step {step}");
            fresh.plan.warnings.retain(|warning| !warning.contains("nobody"));
            assert_eq!(source.planned(), fresh.planned(), "{place}");
            assert_eq!(source.plan.nodes, fresh.plan.nodes, "{place}");
            assert_eq!(source.plan.datacenter, fresh.plan.datacenter, "{place}");
            assert_eq!(source.plan.warnings, fresh.plan.warnings, "{place}");
            assert_eq!(source.trials, fresh.trials, "{place}");

            for target in Vec::from_iter(source.trials.keys().cloned()) {
                let status = if random.bool() { Status::Passing } else { Status::Critical };
                if random.bool() {
                    source.report(&target, status);
                    twin.report(&target, status);
                }
            }
            twin.published.note_everything(&twin.plan);
            let parts = source.publish().await;
            assert_eq!(parts, twin.publish().await, "{place}");
            stale_steps += usize::from(parts.iter().any(|(_, standing, _)| *standing == Standing::Stale));
            if broken.is_empty() && source.results.len() == source.trials.len() {
                fresh.results = source.results.clone();
                assert_eq!(parts, fresh.publish().await, "{place}");
                settled_steps += 1;
            }
        }
    }
    assert!(
        partial_updates.min(stale_steps).min(settled_steps) > 50,
        "{partial_updates} {stale_steps} {settled_steps}"
    );
}

#[tokio::test]
async fn a_small_file_leaves_the_other_services_alone_and_no_instance_is_held_twice() {
    let root = TempDir::new().unwrap();
    let folders = folders(root.path());
    let large = |last: &str| {
        let names = (0..50).map(|number| format!("s{number}")).chain([last.to_owned()]);
        Value::from_iter(names.map(|name| json!({"name": name}))).to_string()
    };
    write(&folders[0].join("large.json"), &large("old"));
    let mut source = Source::open(&folders);
    source.publish().await;

    let small = json!({"service": {"name": "new"}, "check": {"service_id": "new", "tcp": "127.0.0.1:1"}});
    let path = folders[0].join("a.json");
    let names = |changes: Changes| Vec::from_iter(changes.services.into_iter().map(|id| id.name));
    write(&path, &small.to_string());
    assert_eq!(names(source.poll()), ["new"]);
    std::fs::remove_file(&path).unwrap();
    assert_eq!(names(source.poll()), ["new"]);

    write(&folders[0].join("large.json"), &large("edited"));
    source.poll();
    let (parts, planned) = (source.publish().await, source.planned());
    assert_eq!(planned.len(), 51);
    for (id, instances) in planned {
        assert!(Arc::ptr_eq(instances[0].as_ref().unwrap(), &parts[0].2.services[&id].instances[0]), "{id:?}");
    }
}

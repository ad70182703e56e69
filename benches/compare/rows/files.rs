//! A folder of 100,000 instances: its memory, and the cost of one small file.

use std::fs;

use tempfile::TempDir;

use super::memory;
use crate::estate::{Estate, Style};
use crate::fleet::Fleet;
use crate::lab::Lab;
use crate::machine::{CpuMeter, settle};
use crate::report::{Finding, Target};
use crate::rounds::{compare, interleave, millis};
use crate::servers::{Server, keyway};
use crate::support::{eventually_eq, json, write_atomically};

const MOST_ROUNDS: u16 = 3;
/// The same for both sizes, since looking at a folder costs by its number of files.
const FILES: u32 = 100;
const LAYOUTS: [(&str, u32); 4] = [("json", 1), ("toml", 1), ("hcl", 1), ("json", 10_000)];

pub fn memory(lab: &Lab) -> Vec<Finding> {
    let estate = Estate::new(lab.large_fleet(), Style::Regular);
    let folders = LAYOUTS.map(|(extension, files)| {
        let name = format!("{files} {} file{}", extension.to_uppercase(), if files == 1 { "" } else { "s" });
        (name, folder(&estate, extension, files))
    });
    memory::measure(lab, &estate, &folders, |folder| serving(lab, &estate, folder))
}

/// Were the cost to follow the folder, the ratio would be 10.
pub fn small_file(lab: &Lab) -> Vec<Finding> {
    let large = lab.large_fleet();
    let sizes = [large, Fleet { services: large.services / 10, ..large }].map(|fleet| {
        let estate = Estate::new(fleet, Style::Regular);
        let folder = folder(&estate, "json", FILES);
        (serving(lab, &estate, &folder), folder, estate)
    });
    let [large, small] = interleave(lab.options.rounds.min(MOST_ROUNDS), &sizes, |(keyway, folder, estate)| {
        let path = folder.path().join("extra.json");
        settle(&[keyway.pid()]);
        [1, 2, 0].map(|instances| {
            let meter = CpuMeter::start(keyway.pid());
            let definition = |number| json!({"name": "extra", "address": format!("10.200.0.{number}"), "port": 80});
            match instances {
                0 => fs::remove_file(&path).unwrap(),
                _ => write_atomically(&path, json!(Vec::from_iter((1..=instances).map(definition))).to_string()),
            }
            eventually_eq("the small file", || keyway.count_addresses("extra.service.consul"), Some(instances));
            let used = millis(meter.used());
            eprintln!("  {} services: {used:.1} ms", estate.fleet.services);
            used
        })
    });
    sizes.iter().for_each(|(keyway, _, estate)| estate.check(keyway));
    let finding = |(step, verb): (usize, &str)| {
        let [large, small] = [&large, &small].map(|rounds| Vec::from_iter(rounds.iter().map(|steps| steps[step])));
        let work = format!("Processor time until a small file is {verb} a folder of 100,000 instances");
        compare(&work, "ms", &large, ("a tenth", &small), Target::AtMost(2.0))
    };
    ["added to", "changed in", "removed from"].into_iter().enumerate().map(finding).collect()
}

fn folder(estate: &Estate, extension: &str, files: u32) -> TempDir {
    let (folder, services) = (TempDir::new().unwrap(), estate.fleet.services);
    for file in 0..files.min(services) {
        let text = estate.file(extension, (file..services).step_by(files as usize));
        fs::write(folder.path().join(format!("part-{file:05}.{extension}")), text).unwrap();
    }
    folder
}

fn serving(lab: &Lab, estate: &Estate, folder: &TempDir) -> Server {
    keyway::with_source(lab, estate.fleet, "--file", folder.path())
}

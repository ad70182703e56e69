//! The files in config/, which between them use every type of source.
#![cfg(all(feature = "nomad", feature = "kubernetes"))]

use std::fs;
use std::path::Path;

use super::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const REFERENCE: &str = include_str!("../../../config/keyway.toml");

/// The reference with its tables, its examples, and perhaps its defaults switched on.
fn reference(with_defaults: bool) -> Vec<&'static str> {
    let lines = REFERENCE.lines().filter(|line| !line.is_empty() && *line != "#" && !line.starts_with("# "));
    let lines = lines.map(|line| line.trim_start_matches('#'));
    lines
        .filter(|line| {
            with_defaults || line.starts_with('[') || line.starts_with("type ") || line.ends_with("# example")
        })
        .collect()
}

fn loading(lines: &[&str]) -> Builder {
    with(lines.join("\n")).file("services/none.toml", "services = []")
}

#[test]
fn every_file_loads() {
    let files: Vec<_> =
        fs::read_dir(Path::new(ROOT).join("config")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(files.len() >= 5);
    for file in files {
        Keyway::builder().arg("--config").arg(file).run("check").success();
    }
}

#[test]
fn the_reference_shows_the_true_defaults() {
    assert_eq!(in_force(&with(REFERENCE)), in_force(&Keyway::builder()));
    assert_eq!(in_force(&loading(&reference(true))), in_force(&loading(&reference(false))));
}

/// The error for a stray key lists every key of its table.
#[test]
fn the_reference_and_the_manual_have_every_key() {
    let lines = reference(true);
    let pages = ["docs", "docs/sources"].iter().flat_map(|folder| fs::read_dir(Path::new(ROOT).join(folder)).unwrap());
    let manual: String = pages.filter_map(|page| fs::read_to_string(page.unwrap().path()).ok()).collect();
    let has_own_keys = |line: &str| ["[services", "[zones", "[aliases"].iter().any(|table| line.starts_with(table));
    let headers = (0..lines.len()).filter(|at| lines[*at].starts_with('[') && !has_own_keys(lines[*at]));
    let mut missing = Vec::new();
    for start in [0].into_iter().chain(headers.map(|at| at + 1)) {
        let error = loading(&[&lines[..start], &["qqqqqq = 1"], &lines[start..]].concat()).run("check").failure();
        let table = start.checked_sub(1).map_or("", |at| lines[at].trim_matches(['[', ']']));
        let own: Vec<_> = lines[start..].iter().take_while(|line| !line.starts_with('[')).collect();
        for key in error.trim().split_once("the keys here are ").expect(&error).1.split(", ") {
            let path = format!("{table}.{key}");
            let is_table =
                |line: &&str| line.starts_with('[') && line.trim_matches('[').starts_with(path.trim_matches('.'));
            if lines.iter().any(is_table) {
                continue;
            }
            if !own.iter().any(|line| line.starts_with(&format!("{key} = "))) {
                missing.push(format!("{path} in config/keyway.toml"));
            }
            if !manual.contains(&format!("{key}`")) {
                missing.push(format!("{path} in docs/"));
            }
        }
    }
    assert!(missing.is_empty(), "add {missing:#?}");
}

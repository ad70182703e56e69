//! The fuzz targets on their seeds, which include every past finding, and on seeded mutations.

use std::fs;

fn run(name: &str, mutations: usize, target: fn(&[u8])) {
    let folder = fs::read_dir(format!("{}/fuzz/seeds/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let mut seeds: Vec<Vec<u8>> = folder.map(|entry| fs::read(entry.unwrap().path()).unwrap()).collect();
    seeds.sort();
    seeds.iter().for_each(|seed| target(seed));

    let mut rng = fastrand::Rng::with_seed(53);
    for _ in 0..mutations {
        let mut input = rng.choice(&seeds).unwrap().clone();
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..=input.len());
            let end = input.len().min(at + rng.usize(..3));
            let donor = rng.choice(&seeds).unwrap();
            let piece: Vec<u8> = match rng.u8(..3) {
                0 => donor.iter().skip(rng.usize(..donor.len())).take(rng.usize(..12)).copied().collect(),
                1 => (at..end).map(|_| rng.u8(..)).collect(),
                _ => (at..end).map(|_| rng.alphanumeric() as u8).collect(),
            };
            input.splice(at..end, piece);
        }
        assert!(std::panic::catch_unwind(|| target(&input)).is_ok(), "on {}", input.escape_ascii());
    }
}

#[test]
fn packets() {
    run("packet", 10_000, super::packet);
}

#[test]
fn keys() {
    run("key", 10_000, super::key);
}

#[test]
fn state_files() {
    run("state", 1000, super::state);
}

#[test]
fn filters() {
    run("filter", 5000, super::filter);
}

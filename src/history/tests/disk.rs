use std::fs;
use std::num::NonZeroU32;
use std::path::PathBuf;

use super::*;

const DB: &str = "db.service.consul";

fn db() -> catalog::Instance {
    at("db", "10.0.0.5", 5432)
}

fn file(folder: &TempDir, name: &str) -> PathBuf {
    folder.path().join("history").join(name)
}

/// A run in which `web` goes from one instance to four, and `db` never changes. Gives a moment for each.
async fn first_run(folder: &TempDir) -> Vec<Moment> {
    let run = Run::start("", Some(folder), [web(1), db()]).await;
    let mut moments = vec![run.now()];
    for last in 2..=4 {
        moments.push(run.set((1..=last).map(web).chain([db()])).await);
    }
    run.history.save();
    moments
}

#[tokio::test]
async fn a_restart_is_a_gap_with_what_changed_in_it() {
    let folder = TempDir::new().unwrap();
    let moments = first_run(&folder).await;
    let stopped = Moment::now();
    let run = Run::start("", Some(&folder), [web(1), web(2), web(3), at("db", "10.0.0.6", 5432)]).await;
    assert_eq!(run.at(WEB, moments[1]).unwrap(), [1, 2]);
    assert_eq!([moments[1], run.now()].map(|time| run.at(DB, time).unwrap()), [[5], [6]]);
    assert!(matches!(run.at(WEB, stopped), Err(Refusal::NotWatching(_))));
    assert_eq!(run.told(WEB)[3], "-4 it is no longer registered; it happened while keyway was not running");
    for gaps in [run.changes(WEB).gaps, run.history.changes(None, 10).gaps] {
        assert!(matches!(&gaps[..], [gap] if gap.from <= stopped && stopped < gap.to), "{gaps:?}");
    }
}

#[tokio::test]
async fn no_damage_to_a_file_gives_a_wrong_answer() {
    let (mut random, mut answered) = (fastrand::Rng::with_seed(16), 0);
    for round in 0..60 {
        let folder = TempDir::new().unwrap();
        let moments = first_run(&folder).await;
        let path = file(&folder, ["00000001.history", "00000001.history", "checkpoint"][round % 3]);
        let mut bytes = fs::read(&path).unwrap();
        let place = random.usize(..bytes.len());
        match round % 4 {
            0 => bytes.truncate(place),
            1 => bytes[place] ^= 0x10,
            2 => bytes[place..].fill(0),
            _ => bytes.extend(b"\xff\x00half a li"),
        }
        fs::write(&path, bytes).unwrap();

        let run = Run::start("", Some(&folder), [web(9), at("db", "10.0.0.6", 5432)]).await;
        for (last, moment) in (1..).zip(moments) {
            for (name, expected) in [(WEB, Vec::from_iter(1..=last)), (DB, vec![5])] {
                let told = run.at(name, moment).ok();
                assert!(told.as_ref().is_none_or(|told| *told == expected), "round {round}, {name}: {told:?}");
                answered += usize::from(told.is_some());
            }
        }
        let later = run.set([web(8)]).await;
        assert_eq!(run.at(WEB, later).unwrap(), [8], "round {round}");
    }
    assert!(answered > 200, "only {answered} of 480 answers outlasted the damage");
}

#[tokio::test]
async fn history_stays_within_its_size_and_a_quiet_service_keeps_its_past() {
    for folder in [Some(TempDir::new().unwrap()), None] {
        let run = Run::start("", folder.as_ref(), [db()]).await;
        run.history.configure(Settings { max_mebibytes: NonZeroU32::MIN, ..Settings::default() });
        let (long_tag, mut moments) = ("x".repeat(2000), Vec::new());
        for round in 0..80 {
            let webs = (0..5).map(|number| web(round * 2 % 100 + number + round % 2 * 100).tagged(&[&long_tag]));
            moments.push(run.set(webs.chain([db()])).await);
            run.history.save();
        }
        let files = folder.iter().flat_map(|folder| fs::read_dir(file(folder, "")).unwrap());
        assert!(files.map(|entry| entry.unwrap().metadata().unwrap().len()).sum::<u64>() <= 1 << 20);
        assert!(run.history.stats.bytes.load(Relaxed) <= 1 << 20);
        assert!(matches!(run.at(WEB, moments[0]), Err(Refusal::Forgotten(_))));
        assert_eq!(
            (run.at(WEB, moments[60]).unwrap(), run.at(DB, moments[60]).unwrap()),
            (Vec::from_iter(20..25), vec![5])
        );
    }
}

#[tokio::test]
async fn what_is_older_than_keep_is_forgotten() {
    let folder = TempDir::new().unwrap();
    let moments = first_run(&folder).await;
    let run = Run::start("", Some(&folder), [web(1)]).await;
    run.history.configure(Settings { keep: Duration::from_micros(1), ..Settings::default() });
    run.history.save();
    assert!(matches!(run.at(WEB, moments[3]), Err(Refusal::Forgotten(_))));
    assert!(!file(&folder, "00000001.history").exists());
}

/// Never change these files: they stand for those that keyways have written.
#[tokio::test]
async fn version_1_of_the_files_opens_whole() {
    let folder = TempDir::new().unwrap();
    fs::create_dir(file(&folder, "")).unwrap();
    fs::write(file(&folder, "00000001.history"), include_str!("version-1/00000001.history")).unwrap();
    fs::write(file(&folder, "checkpoint"), include_str!("version-1/checkpoint")).unwrap();
    let catalog = Catalog::start(layout(&[], ""));
    let keep = Duration::from_hours(24 * 366 * 1000);
    let history = History::new(&catalog, Some(folder.path()), Settings { keep, ..Settings::default() });
    let run = Run { catalog, history };

    let at = |name, second: u8| run.at(name, format!("2026-12-01T08:00:0{second}Z").parse().unwrap()).ok();
    assert_eq!([1, 3, 5].map(|second| at(WEB, second)), [Some(vec![1, 2]), Some(vec![1]), None]);
    assert_eq!([1, 3].map(|second| at("primary.web.service.consul", second)), [Some(vec![2]), Some(vec![2])]);
    assert_eq!(
        [at("v2.web.service.consul", 3), at(DB, 3), at("app.corp", 3)],
        [Some(vec![1]), Some(vec![5]), Some(vec![5])]
    );
    assert_eq!(run.told(WEB)[0], "-2 check http is critical; source consul reported it");
}

#[tokio::test]
async fn files_that_are_deleted_meanwhile_are_a_gap() {
    let folder = TempDir::new().unwrap();
    let moments = first_run(&folder).await;
    let run = Run::start("", Some(&folder), [web(7), db()]).await;
    let second = run.now();
    run.set([web(8), db()]).await;
    run.history.save();
    fs::remove_file(file(&folder, "00000001.history")).unwrap();
    assert!(matches!(run.at(WEB, moments[1]), Err(Refusal::NotWatching(_))));
    assert_eq!(run.at(WEB, second).unwrap(), [7]);

    fs::remove_file(file(&folder, "00000002.history")).unwrap();
    assert!(matches!(run.at(WEB, second), Err(Refusal::NotWatching(_))));
    run.history.save();
    let later = run.set([web(9), db()]).await;
    run.history.save();
    assert!(matches!(run.at(WEB, second), Err(Refusal::NotWatching(_))));
    assert_eq!(run.at(WEB, later).unwrap(), [9]);
}

#[tokio::test]
async fn a_file_that_is_cut_meanwhile_is_a_gap() {
    let folder = TempDir::new().unwrap();
    let run = Run::start("", Some(&folder), [web(1)]).await;
    let first = run.now();
    run.set([web(2)]).await;
    run.history.save();
    let path = file(&folder, "00000001.history");
    let text = fs::read_to_string(&path).unwrap();
    fs::write(&path, text.split_inclusive('\n').next().unwrap()).unwrap();
    run.history.save();
    let later = run.set([web(3)]).await;
    assert!(matches!(run.at(WEB, first), Err(Refusal::NotWatching(_))));
    assert_eq!(run.at(WEB, later).unwrap(), [3]);
}

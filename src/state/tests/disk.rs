//! Saving to a folder and loading from it.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use tempfile::TempDir;

use super::{id, service, source};
use crate::state::folder::{FILE_NAME, claim, load};
use crate::state::journal::Journal;

#[test]
fn churn_leaves_the_file_small_private_and_current() {
    let folder = TempDir::new().unwrap();
    let mut journal = Journal::new(folder.path().into());
    let mut sources = vec![source("consul", &[("db", &[1])])];
    let mut sizes = Vec::new();
    for round in 0..40 {
        sources[0].contents.services.insert(id("web"), service("web", round..=255));
        journal.save(sources.clone(), None);
        let metadata = fs::metadata(folder.path().join(FILE_NAME)).unwrap();
        assert_eq!(metadata.permissions().mode() & 0o777, 0o600);
        sizes.push(metadata.len());
    }
    assert_eq!(load(folder.path()).unwrap(), sources);
    assert!(sizes[1] > sizes[0] && !sizes.is_sorted(), "appended to, then replaced: {sizes:?}");
    assert!(sizes.iter().all(|size| *size < 320 * 1024), "{sizes:?}");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn a_file_that_was_removed_or_cut_is_written_again() {
    let folder = TempDir::new().unwrap();
    let state = folder.path().join("state");
    let mut journal = Journal::new(state.clone());
    let sources = vec![source("consul", &[("db", &[1])])];
    journal.save(sources.clone(), None);
    fs::remove_dir_all(&state).unwrap();
    journal.save(sources.clone(), None);
    assert_eq!(load(&state).unwrap(), sources);
    fs::write(state.join(FILE_NAME), "").unwrap();
    journal.save(sources.clone(), None);
    assert_eq!(load(&state).unwrap(), sources);
}

#[test]
fn a_torn_end_costs_only_the_last_change_however_often_keyway_dies() {
    let folder = TempDir::new().unwrap();
    let sources = vec![source("consul", &[("db", &[1])])];
    Journal::new(folder.path().into()).save(sources.clone(), None);
    let path = folder.path().join(FILE_NAME);
    fs::File::options().append(true).open(&path).unwrap().write_all(b"{\"source\":{\"na").unwrap();
    let torn = fs::read(&path).unwrap();

    assert_eq!(load(folder.path()).unwrap(), sources);
    assert_eq!(load(folder.path()).unwrap(), sources);
    Journal::new(folder.path().into()).save(sources, None);
    assert_eq!(fs::read(path.with_added_extension("aside-1")).unwrap(), torn);
}

#[test]
fn a_folder_has_one_owner_at_a_time() {
    let folder = TempDir::new().unwrap();
    let _first = claim(folder.path()).unwrap();
    assert!(claim(folder.path()).unwrap_err().to_string().contains("another keyway"));
}

//! Files that change under a running keyway.

use std::fs;

use super::*;
use crate::support::keyway::CATALOG_FILE;

#[track_caller]
fn wait_for_fault(keyway: &Keyway, text: &str) {
    eventually(text, || source(keyway)["Error"].as_str().is_some_and(|error| error.contains(text)));
    assert_eq!(source(keyway)["State"], "stale");
}

#[test]
fn edits_are_served_whether_renamed_or_written_in_place() {
    let keyway = Keyway::serving(json!({"services": [web("10.0.0.1"), {"name": "old", "node": "n1"}]}));
    keyway.write_catalog(json!({"service": web("10.0.0.2")}));
    eventually_eq("the new file", || keyway.addresses(WEB), ["10.0.0.2"]);
    assert!(keyway.ask("old.service.consul", A).is_nxdomain() && keyway.ask("n1.node.consul", A).is_nxdomain());
    fs::write(keyway.path(CATALOG_FILE), json!({"service": web("10.0.0.3")}).to_string()).unwrap();
    eventually_eq("the edit", || keyway.addresses(WEB), ["10.0.0.3"]);
    keyway.write_catalog(json!({"services": []}));
    eventually("an empty list to empty it", || keyway.ask(WEB, A).is_nxdomain());
}

#[test]
fn a_broken_emptied_or_missing_file_keeps_its_last_good_catalog() {
    let keyway = Keyway::serving(json!({"service": web("10.0.0.1")}));
    let steady = Steady::start(keyway.dns(), WEB, A);
    for (content, fault) in [
        ("{\"services\": [\n{\"name\": \"web\",", "catalog.json, line 2: the JSON ends too early"),
        ("", "no service is defined"),
        ("{\"service\": {\"name\": \"web\",\n\n\"prot\": 1}}", "catalog.json, line 3: "),
    ] {
        keyway.write_catalog(content);
        wait_for_fault(&keyway, fault);
    }
    fs::remove_file(keyway.path(CATALOG_FILE)).unwrap();
    wait_for_fault(&keyway, "cannot read catalog.json");
    keyway.write_catalog(json!({"service": web("10.0.0.1")}));
    eventually_eq("recovery", || source(&keyway)["State"].take(), "live");
    steady.wait_for_more(1);
    assert!(steady.replies().iter().all(|reply| reply.addresses() == ["10.0.0.1"]));
}

#[test]
fn a_folders_files_come_and_go_one_by_one() {
    let file = |address| json!({"service": web(address)}).to_string();
    let keyway = Keyway::builder().file("d/a.json", file("10.0.0.1")).args(["--file", "d"]).start();
    keyway.write("d/a.json", "");
    keyway.write("d/b.json", file("10.0.0.2"));
    eventually_eq("a new file beside an emptied one", || keyway.addresses(WEB), ["10.0.0.1", "10.0.0.2"]);
    wait_for_fault(&keyway, "a.json");

    fs::remove_file(keyway.path("d/a.json")).unwrap();
    eventually_eq("the deletion", || keyway.addresses(WEB), ["10.0.0.2"]);
    eventually_eq("recovery", || source(&keyway)["State"].take(), "live");

    fs::remove_file(keyway.path("d/b.json")).unwrap();
    wait_for_fault(&keyway, "lost all its files");
    fs::remove_dir(keyway.path("d")).unwrap();
    wait_for_fault(&keyway, "cannot read d");
    assert_eq!(keyway.addresses(WEB), ["10.0.0.2"]);
    keyway.write("d/c.json", file("10.0.0.3"));
    eventually_eq("the new folder", || keyway.addresses(WEB), ["10.0.0.3"]);
}

#[test]
fn an_empty_folder_that_is_made_anew_is_still_followed() {
    let builder = Keyway::builder().args(["--file", "d"]);
    fs::create_dir(builder.path("d")).unwrap();
    let keyway = builder.start();
    fs::remove_dir(keyway.path("d")).unwrap();
    wait_for_fault(&keyway, "cannot read d");
    keyway.write("d/a.json", json!({"service": web("10.0.0.1")}).to_string());
    eventually_eq("the new file", || keyway.addresses(WEB), ["10.0.0.1"]);
    eventually_eq("recovery", || source(&keyway)["State"].take(), "live");
}

#[test]
fn a_swapped_link_is_followed_as_in_a_kubernetes_config_map() {
    let file = |address| json!({"service": web(address)}).to_string();
    let builder = Keyway::builder().file("d/..1/a.json", file("10.0.0.1")).file("d/..2/a.json", file("10.0.0.2"));
    for (target, link) in [("..1", "d/..data"), ("..2", "d/..next"), ("..data/a.json", "d/a.json")] {
        std::os::unix::fs::symlink(target, builder.path(link)).unwrap();
    }
    let keyway = builder.args(["--file", "d"]).start();
    assert_eq!(keyway.addresses(WEB), ["10.0.0.1"]);
    fs::rename(keyway.path("d/..next"), keyway.path("d/..data")).unwrap();
    eventually_eq("the swap", || keyway.addresses(WEB), ["10.0.0.2"]);
}

#[test]
fn a_folder_that_lost_its_files_does_not_wipe_the_saved_catalog() {
    let catalog = json!({"service": web("10.0.0.1")}).to_string();
    let builder = Keyway::builder().file("services/web.json", catalog);
    let mut keyway = builder.args(["--file", "services", "--state-dir", "state"]).start();
    assert!(keyway.stop().success());
    std::fs::remove_file(keyway.path("services/web.json")).unwrap();
    keyway.restart();
    keyway.wait_for_log("lost all its files");
    assert_eq!(keyway.addresses(WEB), ["10.0.0.1"]);
}

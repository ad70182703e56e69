//! A state folder on a file system that has filled up.

use std::fs;

use crate::support::*;

#[test]
fn a_full_state_folder_is_a_problem_until_there_is_room() {
    in_namespace(|| {
        let catalog = |count: u8| {
            let instance = |n| json!({"name": format!("s{n}"), "address": format!("10.0.0.{n}")});
            json!({"services": Vec::from_iter((1..=count).map(instance))})
        };
        let builder = Keyway::builder().catalog(catalog(1)).args(["--state-dir", "state"]);
        let folder = builder.path("state");
        fs::create_dir(&folder).unwrap();
        run(program("mount").args(["-t", "tmpfs", "-o", "size=1m,mode=700", "tmpfs"]).arg(&folder)).success();
        let mut keyway = builder.start();
        fs::write(folder.join("filler"), vec![1; 2 << 20]).unwrap_err();

        keyway.write_catalog(catalog(200));
        eventually("the problem", || keyway.problems().iter().any(|problem| problem.starts_with("state ")));
        assert_eq!(keyway.json("/status")["Problems"][0]["Topic"], "state");
        eventually_eq("answers to go on", || keyway.addresses("s200.service.consul"), ["10.0.0.200"]);
        let while_full = past::now();
        assert_eq!(past::served_at(&keyway, "s200", &while_full).unwrap(), ["10.0.0.200"]);
        eventually("history's problem", || keyway.problems().iter().any(|problem| problem.contains("history")));

        fs::remove_file(folder.join("filler")).unwrap();
        eventually("the problem to go", || keyway.problems().is_empty());
        keyway.restart();
        assert_eq!(past::served_at(&keyway, "s200", &while_full).unwrap(), ["10.0.0.200"]);
        run(program("umount").arg("--lazy").arg(&folder)).success();
    });
}

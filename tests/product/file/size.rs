//! Large files.

use super::*;

fn peak_mebibytes(keyway: &Keyway) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", keyway.pid())).unwrap();
    let line = status.lines().find(|line| line.starts_with("VmHWM:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() >> 10
}

#[test]
fn a_huge_list_of_numbers_is_refused_with_memory_near_its_size() {
    let numbers = "1,".repeat(63 << 19);
    for (name, start, end) in [("a.toml", "services = [", "]"), ("a.hcl", "services = [", "]"), ("a.json", "[", "1]")] {
        let good = json!({"service": web("10.0.0.1")}).to_string();
        let keyway = Keyway::builder().file("d/good.json", good).args(["--file", "d"]).start();
        let before = peak_mebibytes(&keyway);
        keyway.write(&format!("d/{name}"), [start, &numbers, end].concat());
        keyway.wait_for_log(&format!("{name}, line 1: there are far more values"));
        let grown = peak_mebibytes(&keyway) - before;
        assert!(grown < 2 * 63, "{name} took {grown} MiB");
        assert_eq!(keyway.addresses(WEB), ["10.0.0.1"]);
    }
}

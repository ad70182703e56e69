//! The commands that ask a running keyway, and the built-in help.

mod asking;
mod reaching;

use std::process::Command;

use crate::support::*;

fn demo() -> Keyway {
    Keyway::builder().arg("--demo").start()
}

/// `line` is split at spaces.
fn command(address: &str, line: &str) -> Command {
    let mut command = process::isolated(env!("CARGO_BIN_EXE_keyway"));
    command.args(line.split(' ')).args(["--http", address]);
    command
}

fn ask(keyway: &Keyway, line: &str) -> Output {
    run(&mut command(&keyway.url(), line))
}

#[test]
fn completions_and_the_man_page_cover_the_commands_and_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = Keyway::run(["completions", shell]).success();
        assert!(script.contains("explain") && script.contains("consul-config"), "{shell}");
    }
    let page = Keyway::run(["man"]).success();
    for part in [".TH keyway 1", "KEYWAY EXPLAIN", "consul\\-config", "EXIT STATUS"] {
        assert!(page.contains(part), "{part}");
    }
}

#[test]
fn the_manual_has_every_flag_and_exit_code() {
    let manual = include_str!("../../../docs/command-line.md");
    let help = Keyway::run(["serve", "--help"]).success() + &Keyway::run(["get", "--help"]).success();
    for flag in help.split_whitespace().filter(|word| word.starts_with("--") && *word != "--help") {
        assert!(manual.contains(flag.trim_end_matches(',')), "{flag}");
    }
    for line in help.split_once("Exit codes:\n").unwrap().1.lines() {
        let (code, meaning) = line.trim().split_once("  ").unwrap();
        assert!(manual.to_lowercase().contains(&format!("| {code} | {meaning}")), "{line}");
    }
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let keyway = demo();
    let lines = ["get web", "watch web", "explain web --json", "status", "check --demo"];
    for line in lines {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let address = if line.starts_with("check") { "127.0.0.1:0".to_owned() } else { keyway.url() };
        let output = command(&address, line).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), &*String::from_utf8_lossy(&output.stderr)), (Some(0), ""), "{line}");
    }
}

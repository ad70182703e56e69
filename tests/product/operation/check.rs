//! `keyway check --strict` fails where a start or a reload would, and a reload that fails shows.

use crate::support::*;

#[test]
fn a_strict_check_fails_where_a_start_would() {
    for (settings, cause) in [
        ("http.token_file = 'absent.token'", "absent.token"),
        ("[[source]]\ntype = 'consul'\naddresses = ['127.0.0.1:9']\ntoken_file = 'absent.token'", "absent.token"),
        ("[dns.tls]\nlisten = ['127.0.0.1:0']\ncert_file = 'absent.pem'\nkey_file = 'absent.key'", "absent.pem"),
        ("external = { domain = 'sd.example', listen = ['192.0.2.77:5353'] }", "cannot listen on 192.0.2.77"),
        ("state_dir = 'keyway.toml/state'", "keyway.toml/state"),
        #[cfg(feature = "kubernetes")]
        ("[[source]]\ntype = 'kubernetes'\nkubeconfig = 'absent.yaml'", "absent.yaml"),
    ] {
        let builder = Keyway::builder().arg("--demo").settings(settings);
        assert!(builder.run("serve").failure().contains(cause), "{settings}");
        builder.run("check").success();
        let error = builder.arg("--strict").run("check").failure();
        assert!(error.contains(cause), "{settings}: {error}");
    }
    let strict = |settings| Keyway::builder().args(["--demo", "--strict"]).settings(settings).run("check");
    assert!(strict("").failure().contains("the settings file is empty"));
    assert!(strict("http.listen = ['unix://absent/http.sock']").failure().contains("absent/http.sock"));
}

#[test]
fn a_strict_check_passes_beside_the_running_server() {
    let settings = format!(
        "state_dir = 'state'\ndns.listen = ['{}']\nhttp.listen = ['{}', 'unix://http.sock']",
        free_addr(),
        free_addr()
    );
    let keyway = Keyway::builder().no_listen_flags().arg("--demo").settings(settings).start();
    let mut check = Keyway::builder().args(["--demo", "--strict", "--config", "keyway.toml"]).command("check");
    run(check.current_dir(keyway.folder())).success();
}

#[test]
fn a_failed_reload_is_a_problem_until_one_succeeds() {
    let keyway = Keyway::builder().arg("--demo").settings("# none").start();
    assert!(keyway.problems().is_empty());
    keyway.write_settings("http.token_file = 'absent.token'");
    keyway.signal(Signal::SIGHUP);
    eventually_eq("the problem", || keyway.problems(), ["reload settings"]);
    let listed = keyway.json("/status")["Problems"][0].take();
    assert!(listed["Topic"] == "reload" && listed["Message"].as_str().unwrap().contains("absent.token"), "{listed}");

    keyway.write_settings("# none");
    keyway.signal(Signal::SIGHUP);
    eventually("the problem to go", || keyway.problems().is_empty());
}

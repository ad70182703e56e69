//! Bad settings: the place and the remedy, and never a token.

use super::*;

#[test]
fn each_mistake_names_its_line_and_remedy() {
    for (settings, line, expected) in [
        ("domian = 'x'", 1, "did you mean `domain`?"),
        ("[dns]\n\nlisen = []", 3, "dns.lisen: unknown key; did you mean `listen`?"),
        ("[[sources]]", 1, "did you mean `source`?"),
        ("[[source]]\ntype = 'consul'\n[[source]]\ntype = 'consul'\nadresses = []", 5, "did you mean `addresses`?"),
        ("[[source]]\ntype = 'consul'\nrequried = true", 3, "did you mean `required`?"),
        ("[[source]]\ntype = 'consul'\n[source.tls]\ncafiel = 'x'", 4, "did you mean `ca_file`?"),
        ("[[source]]\ntype = 'consul'\nmax_stale = 'soon'", 3, "neither \"never\" nor a duration"),
        ("[[source]]\ntype = 'consul'\nlearn_server = true", 3, "did you mean `learn_servers`?"),
        ("[[source]]\ntype = 'feed'\n\nqqqq = 1", 4, "basic_auth, tls, services, heartbeat_timeout"),
        ("[[source]]\ntype = 'feed'\nremote = {}", 3, "remote: unknown key"),
        ("[[source]]\ntype = 'feed'\ntoken_file = 'a'\nTokenFile = 'b'", 1, "`token_file` is given twice"),
        ("[[source]]\ntype = 'etcd'", 2, "one of consul, nomad, kubernetes, file, feed"),
        ("\n[[source]]\nname = 'a'", 2, "`type` is missing"),
        ("[[source]]\ntype = 'consul'\nname = 'a'\n[[source]]\ntype = 'feed'\nname = 'a'", 4, "rename one"),
        ("[dns]\nmax_udp_size = 511", 2, "512 or more"),
        ("[dns]\nlisten = [\n'localhost']", 3, "an IP address and a port"),
        ("[dns]\nlisten = ['127.0.0.1:53', '127.0.0.1:53']", 2, "its own port"),
        ("[dns.tls]\nlisten = ['127.0.0.1:853']", 1, "`cert_file` is missing"),
        ("\nalt_domains = ['Consul.']", 2, "given twice"),
        ("[external]\ndomain = 'consul'", 2, "given twice"),
        ("datacenter = ''", 1, "such as \"dc1\""),
        ("[defaults]\nttl = 5", 2, "such as \"5s\""),
        ("[defaults]\nttl = '100years'", 2, "too long"),
        ("[defaults]\nweight_scale = 0", 2, "above 0"),
        ("[services.db]\nfailover = ['dc2, dc3']", 2, "not a datacenter's name"),
        ("[services.'*db']", 1, "a prefix that ends in *"),
        ("[services.db]\n[services.DB]", 2, "line 1 has the same pattern"),
        ("\nnode = '${env.KEYWAY_UNSET}'", 2, "KEYWAY_UNSET is not set"),
        ("node = '${hostname}'", 1, "${host.name}"),
        ("node = '${host.name'", 1, "write $${"),
        ("[dns]\nthreads = ", 2, "not valid TOML"),
    ] {
        let error = with(settings).run("check").failure();
        assert!(
            error.contains(&format!("keyway.toml, line {line}: ")) && error.contains(expected),
            "{settings}\n{error}"
        );
    }
}

#[test]
fn a_bad_flag_or_variable_is_named() {
    assert!(Keyway::run(["check", "--dns", "53"]).failure().contains("--dns: expected an IP address and a port"));
    assert!(Keyway::run(["check", "--datacenter", ""]).failure().contains("--datacenter is empty"));
    assert!(Keyway::builder().env("KEYWAY_LOG_LEVEL", "loud").run("check").failure().contains("KEYWAY_LOG_LEVEL: "));
    assert!(Keyway::run(["check", "--config", "absent.toml"]).failure().contains("cannot read absent.toml"));
}

#[test]
fn serve_refuses_what_check_refuses() {
    for settings in [
        "dns.lisen = []",
        "forward.timeout = '1h'",
        "forward.upstreams = ['absent/resolv.conf']",
        "http.idle_timeout = '0s'",
        "[[source]]\ntype = 'file'",
    ] {
        assert_eq!(with(settings).run("serve").failure(), with(settings).run("check").failure());
    }
}

#[test]
fn no_token_is_ever_printed() {
    for (line, is_valid) in [
        ("token = 'hunter2'", true),
        ("addresses = ['http://me:hunter2@127.0.0.1:1']", true),
        ("token = hunter2", false),
        ("token = 'hunter2", false),
        ("token = ['hunter2']", false),
        ("token = '${hunter2}'", false),
        ("tokn = 'hunter2'", false),
        ("addresses = ['http://me:hunter2@127.0.0.1:x']", false),
    ] {
        let output = with(format!("[[source]]\ntype = 'consul'\n{line}")).run("check");
        assert_eq!(output.code == Some(0), is_valid, "{output:?}");
        assert!(!format!("{output:?}").contains("hunter2"), "{output:?}");
    }
    assert!(!Keyway::run(["check", "--consul", "http://me:hunter2@host:x"]).failure().contains("hunter2"));
}

#[test]
fn a_missing_credential_only_warns_but_a_bad_one_fails() {
    let settings = "http.token_file = 'a.token'\n[[source]]\ntype = 'consul'\ntls.ca_file = 'ca.pem'";
    let output = with(settings).run("check");
    assert!(output.stderr.contains("token_file a.token") && output.stderr.contains("ca_file ca.pem"), "{output:?}");
    output.success();
    assert!(with(settings).file("a.token", "two words").run("check").failure().contains("one token"));
}

#[test]
fn an_empty_file_is_a_warning() {
    let output = with("\n").run("check");
    assert!(output.stderr.contains("keyway.toml is empty"), "{output:?}");
    output.success();
}

#[test]
fn an_oversized_file_is_refused() {
    assert!(with("#".repeat((4 << 20) + 1)).run("check").failure().contains("limit of 4 MiB"));
}

#[cfg(not(feature = "nomad"))]
#[test]
fn a_source_that_was_compiled_out_says_so() {
    assert!(with("[[source]]\ntype = 'nomad'").run("check").failure().contains("built without the nomad source"));
    assert!(Keyway::run(["check", "--nomad", "127.0.0.1:1"]).failure().contains("built without the nomad source"));
}

#[cfg(not(feature = "xds"))]
#[test]
fn a_build_without_xds_says_so() {
    assert!(Keyway::run(["check", "--demo", "--xds", "127.0.0.1:0"]).failure().contains("built without xDS"));
}

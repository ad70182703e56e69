//! Where values come from, and which wins.

use super::*;

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let keyway = with("datacenter = 'file'\ndomain = 'file'\nstate_dir = 'file'\ndns.listen = ['127.0.0.1:1']")
        .env("KEYWAY_DATACENTER", "variable")
        .env("KEYWAY_DOMAIN", "variable")
        .env("KEYWAY_STATE_DIR", "")
        .env("KEYWAY_DNS", "127.0.0.1:2, [::1]:2")
        .args(["--domain", "flag"]);
    let expected =
        "datacenter = 'variable'\ndomain = 'flag'\nstate_dir = 'file'\ndns.listen = ['127.0.0.1:2', '[::1]:2']";
    assert_holds(&in_force(&keyway), expected);
}

#[test]
fn every_flag_has_a_variable() {
    let help = Keyway::run(["check", "--help"]).success();
    let flags = help.lines().filter(|line| line.trim_start().starts_with('-'));
    let flags: Vec<_> = flags.filter_map(|line| line.split("--").nth(1)?.split(' ').next()).collect();
    assert!(flags.len() > 10, "{help}");
    let outcome = |keyway: Builder| {
        let output = keyway.run("check");
        (output.code, output.stdout)
    };
    let plain = outcome(Keyway::builder());
    for flag in flags.into_iter().filter(|flag| *flag != "help") {
        let variable = format!("KEYWAY_{}", flag.to_uppercase().replace('-', "_"));
        let by_variable = outcome(Keyway::builder().env(&variable, "yes"));
        let argument = if flag == "demo" { "--demo".to_owned() } else { format!("--{flag}=yes") };
        assert_eq!(by_variable, outcome(Keyway::builder().arg(argument)), "{flag}");
        assert_ne!(by_variable, plain, "{flag}");
    }
}

#[test]
fn systemds_state_directory_is_the_default() {
    let folders = "/var/lib/a:/var/lib/b";
    assert_holds(&in_force(&with("").env("STATE_DIRECTORY", folders)), "state_dir = '/var/lib/a'");
    assert_holds(&in_force(&with("state_dir = 'own'").env("STATE_DIRECTORY", folders)), "state_dir = 'own'");
}

#[test]
fn without_a_source_the_consul_of_the_environment_is_read() {
    let keyway = || Keyway::builder().env("CONSUL_HTTP_ADDR", "127.0.0.1:1");
    assert_holds(&in_force(&keyway()), "source = [{ name = 'consul', addresses = ['http://127.0.0.1:1'] }]");
    assert_holds(&in_force(&keyway().arg("--demo")), "source = [{ name = 'demo' }]");
    let flags = keyway().args(["--consul", "127.0.0.1:2", "--consul", "127.0.0.1:3"]);
    assert_holds(&in_force(&flags), "source = [{ addresses = ['http://127.0.0.1:2', 'http://127.0.0.1:3'] }]");
}

#[test]
fn a_second_consul_gets_neither_the_address_nor_the_token_of_the_environment() {
    let keyway = with("source = [{ type = 'consul' }, { type = 'consul', addresses = ['127.0.0.1:2'] }]")
        .env("CONSUL_HTTP_ADDR", "127.0.0.1:1")
        .env("CONSUL_HTTP_TOKEN", "hunter2");
    let settings = in_force(&keyway);
    assert_holds(
        &settings,
        "source = [{ addresses = ['http://127.0.0.1:1'], token = '<hidden>' }, { addresses = ['http://127.0.0.1:2'] }]",
    );
    assert_eq!(settings["source"][1].get("token"), None);
}

#[test]
fn sources_get_unique_names() {
    let keyway = with("source = [{ type = 'consul' }, { type = 'consul' }, { type = 'consul', name = 'consul-2' }]");
    let expected = "source = [{ name = 'consul' }, { name = 'consul-3' }, { name = 'consul-2' }, { name = 'demo' }]";
    assert_holds(&in_force(&keyway.arg("--demo")), expected);
}

#[test]
fn variables_expand_in_every_string_once() {
    let settings = r#"
        node = "${env.N}-$${env.N}-$1"
        dns = { threads = "${env.N}", listen = ["${host.ip}:5${ env.N }"] }
        services."db${env.N}*".ttl = "${env.N}s"
        source = [{ type = "consul", name = "${host.name}", namespace = "${env.NESTED}" }]
    "#;
    let settings = in_force(&with(settings).env("N", "3").env("NESTED", "${env.N}"));
    assert_holds(&settings, "node = '3-$${env.N}-$1'\ndns.threads = 3\nservices.'db3*'.ttl = '3s'");
    let host = nix::unistd::gethostname().unwrap().into_string().unwrap();
    assert_holds(&settings, &format!("source = [{{ name = '{host}', namespace = '$${{env.N}}' }}]"));
    assert!(settings["dns"]["listen"][0].as_str().unwrap().ends_with(":53"));
}

#[test]
fn what_check_prints_loads_to_the_same() {
    let settings =
        "node = 'a$${b}'\nforward.zones.corp = ['10.0.0.2']\nservices.'db*'.health = 'any'\nexternal.domain = 'x.test'";
    let printed = with(settings).args(["--demo", "--consul", "127.0.0.1:1"]).run("check").success();
    assert_eq!(with(&printed).run("check").success(), printed);
}

#[test]
fn a_file_as_windows_saves_it_gives_the_same() {
    let clean = "[dns]\nmax_udp_size = 1232\nlisten = ['[::1]:53']\n[[source]]\ntype = 'consul'\nrequired = false\n";
    let saved = "\u{feff}[DNS]\r\nMaxUDPSize = '1232'\r\nListen = '[::1]:53'\r\n[[Source]]\r\nType = 'Consul'\r\nRequired = 'False'";
    let expected = in_force(&with(clean));
    assert_holds(&expected, clean);
    assert_eq!(in_force(&with(saved)), expected);
    assert_eq!(in_force(&with(saved.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())), expected);
}

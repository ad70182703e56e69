//! keyway as a client. nginx presents each certificate in front of a real Consul, to keyway, to
//! Consul 1.7.3's command line (Go 1.13) and to Nomad's, which stands for today's Go.

use std::net::TcpStream;

use super::*;

const EXPIRED: &str = "-not_before 20200101000000Z -not_after 20210101000000Z";

#[derive(Clone, Copy)]
enum Expected {
    Accepted,
    /// keyway's error has this text, here and below.
    Rejected(&'static str),
    /// Go has since become stricter, and keyway follows today's.
    OnlyOldGo(&'static str),
    /// A limit of keyway's, which the manual lists.
    OnlyGo(&'static str),
    /// Another such limit: over TLS 1.2, OpenSSL presents a P-521 key only to clients that also exchange keys on it.
    AcceptedOverTls13,
}

use Expected::*;

#[derive(Clone, Copy)]
enum Trust {
    File(&'static str),
    Path(&'static str),
    Anyone,
}

use Trust::*;

/// The server's certificate, what the client trusts, and the outcome.
type Case = (&'static str, Trust, Expected);

#[track_caller]
fn compare(folder: &Folder, cases: &[Case]) {
    let consul = Consul::start();
    let ports: Vec<_> = cases.iter().map(|_| [free_port(), free_port()]).collect();
    let _nginx = nginx(folder, &consul, cases, &ports);
    let mut wrong = Vec::new();
    for (row, (&(server, trust, expected), ports)) in cases.iter().zip(&ports).enumerate() {
        let (old_go, new_go, error) = match expected {
            Accepted | AcceptedOverTls13 => (true, true, None),
            Rejected(error) => (false, false, Some(error)),
            OnlyOldGo(error) => (true, false, Some(error)),
            OnlyGo(error) => (true, true, Some(error)),
        };
        if consul_gets_through(&variables("CONSUL", folder, ports[0], trust)) != old_go {
            wrong.push(format!("row {row}, {server}: Consul should have given {old_go}"));
        }
        let mut nomad = program("nomad");
        nomad.args(["operator", "api", "/v1/status/leader"]).envs(variables("NOMAD", folder, ports[0], trust));
        if (run(&mut nomad).code == Some(0)) != new_go {
            wrong.push(format!("row {row}, {server}: Nomad should have given {new_go}"));
        }
        let over_tls12 = if matches!(expected, AcceptedOverTls13) { Some("HandshakeFailure") } else { error };
        for (port, error) in ports.iter().zip([error, over_tls12]) {
            match (keyway_gets_through(&variables("CONSUL", folder, *port, trust)), error) {
                (Ok(()), None) => {}
                (Err(actual), Some(error)) if actual.contains(error) => {}
                (actual, _) => wrong.push(format!("row {row}, {server}: keyway gave {actual:?}")),
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

fn variables(program: &str, folder: &Folder, port: u16, trust: Trust) -> Vec<(&'static str, String)> {
    let of = |consul, nomad| if program == "CONSUL" { consul } else { nomad };
    let path = |file: &str| folder.path(file).display().to_string();
    vec![
        (of("CONSUL_HTTP_ADDR", "NOMAD_ADDR"), format!("https://127.0.0.1:{port}")),
        (of("CONSUL_TLS_SERVER_NAME", "NOMAD_TLS_SERVER_NAME"), "server.dc1.consul".to_owned()),
        match trust {
            File(name) => (of("CONSUL_CACERT", "NOMAD_CACERT"), path(&format!("{name}.pem"))),
            Path(name) => (of("CONSUL_CAPATH", "NOMAD_CAPATH"), path(name)),
            Anyone => (of("CONSUL_HTTP_SSL_VERIFY", "NOMAD_SKIP_VERIFY"), of("false", "true").to_owned()),
        },
    ]
}

/// Of each case's two ports, the first speaks TLS 1.3 and the second 1.2.
fn nginx(folder: &Folder, consul: &Consul, cases: &[Case], ports: &[[u16; 2]]) -> Process {
    let mut text =
        "daemon off; master_process off; user root; pid nginx.pid; events {} http { access_log off;".to_owned();
    text.extend(["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};")));
    for ((name, ..), ports) in cases.iter().zip(ports) {
        for (port, version) in ports.iter().zip(["TLSv1.3", "TLSv1.2"]) {
            text += &format!(
                "server {{ listen 127.0.0.1:{port} ssl; ssl_protocols {version}; ssl_ciphers DEFAULT:@SECLEVEL=0;
                 ssl_certificate {name}.pem; ssl_certificate_key {name}.key; location / {{ proxy_pass {}; }} }}",
                consul.url()
            );
        }
    }
    folder.write("nginx.conf", &(text + "}"));
    let mut nginx =
        Process::spawn(program("nginx").args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder.0.path()));
    let last = ports.last().unwrap()[1];
    nginx.wait_until("nginx to listen", |_| TcpStream::connect(("127.0.0.1", last)).is_ok());
    nginx
}

#[test]
fn a_servers_own_certificate_is_judged_as_go_judges_it() {
    let folder = Folder::new();
    folder.make("ca", CA);
    folder.make("impostor", &format!("{CA} -subj /CN=ca"));
    folder.make_as_usual("usual", NAMES);
    folder.make_as_usual("usual-twin", &format!("{NAMES} -subj /CN=usual"));
    folder.make_as_usual("usual-expired", &format!("{NAMES} {EXPIRED}"));
    folder.make_as_usual("usual-misnamed", "-addext subjectAltName=DNS:other.dc1.consul");
    folder.make_as_usual("usual-issued", &format!("{NAMES} {}", by("ca")));
    for (name, options) in [
        ("plain", NAMES),
        ("expired", &format!("{NAMES} {EXPIRED}")),
        ("early", &format!("{NAMES} -not_before 20990101000000Z -not_after 20991231000000Z")),
        ("misnamed", "-addext subjectAltName=DNS:other.dc1.consul,IP:127.0.0.1"),
        ("wildcard", "-addext subjectAltName=DNS:*.DC1.consul"),
        ("wildcard-above", "-addext subjectAltName=DNS:*.consul"),
        ("common-name", "-subj /CN=server.dc1.consul -addext basicConstraints=CA:FALSE"),
        ("version-1", "-x509v1 -subj /CN=server.dc1.consul"),
        ("any-usage", &format!("{NAMES} -addext extendedKeyUsage=anyExtendedKeyUsage")),
        ("client-usage", &format!("{NAMES} -addext extendedKeyUsage=clientAuth")),
        ("policies", &format!("{NAMES} -addext certificatePolicies=critical,1.2.3.4")),
        ("unknown", &format!("{NAMES} -addext 1.2.3.4=critical,ASN1:NULL")),
    ] {
        folder.make(name, &format!("{options} {}", by("ca")));
    }
    folder.write("cas/deeper/ca.pem", &folder.read("ca.pem"));
    compare(
        &folder,
        &[
            ("usual", File("usual"), Accepted),
            ("usual", File("usual-twin"), Rejected("unknown authority")),
            ("usual-expired", File("usual-expired"), Rejected("expired on")),
            ("usual-misnamed", File("usual-misnamed"), Rejected("is for other.dc1.consul, not for server.dc1.consul")),
            ("usual-issued", File("ca"), Accepted),
            ("usual-issued", File("impostor"), Rejected("signed by a trusted CA")),
            ("plain", Path("cas"), Accepted),
            ("plain", File("plain"), Accepted),
            ("plain", File("impostor"), Rejected("signature")),
            ("plain", File("usual"), Rejected("unknown authority")),
            ("expired", File("ca"), Rejected("expired on")),
            ("early", File("ca"), Rejected("not valid before")),
            ("misnamed", File("ca"), Rejected("not for server.dc1.consul")),
            ("wildcard", File("ca"), Accepted),
            ("wildcard-above", File("ca"), Rejected("not for server.dc1.consul")),
            ("common-name", File("ca"), OnlyOldGo("subjectAltName")),
            ("version-1", File("ca"), OnlyOldGo("subjectAltName")),
            ("version-1", Anyone, Accepted),
            ("any-usage", File("ca"), Accepted),
            ("client-usage", File("ca"), Rejected("serverAuth")),
            ("policies", File("ca"), Accepted),
            ("unknown", File("ca"), Rejected("critical extension")),
            ("unknown", Anyone, Accepted),
        ],
    );
}

#[test]
fn a_chain_is_judged_as_go_judges_it() {
    let folder = Folder::new();
    let limited = |domain: &str| format!("{CA} -addext nameConstraints=critical,permitted;DNS:{domain}");
    for (name, options) in [
        ("ca", CA),
        ("v1", "-x509v1"),
        ("old", &format!("{CA} {EXPIRED}")),
        ("no-ca", "-addext basicConstraints=CA:FALSE"),
        ("no-signing", &format!("{CA} -addext keyUsage=digitalSignature")),
        ("inside", &limited("consul")),
        ("outside", &limited("example")),
        ("short", &format!("{CA},pathlen:0")),
        ("middle", &format!("{CA} {}", by("ca"))),
        ("long", &format!("{CA} {}", by("short"))),
        ("leaf", &format!("{NAMES} {}", by("ca"))),
    ] {
        folder.make(name, options);
        folder.make(&format!("by-{name}"), &format!("{NAMES} {}", by(name)));
    }
    folder.make_as_usual("usual-by-outside", &format!("{NAMES} {}", by("outside")));
    folder.make_as_usual("usual-by-middle", &format!("{NAMES} {}", by("middle")));
    folder.make("renewed", &format!("{CA} -key old.key -subj /CN=old"));
    folder.write("both.pem", &(folder.read("old.pem") + &folder.read("renewed.pem")));
    folder.append("by-middle", &["v1", "ca", "middle"]);
    folder.append("usual-by-middle", &["middle"]);
    folder.append("by-long", &["long"]);
    folder.append("by-leaf", &["leaf"]);
    compare(
        &folder,
        &[
            ("by-v1", File("v1"), Accepted),
            ("by-old", File("old"), Rejected("\"CN=old\" expired on")),
            ("by-old", File("both"), Accepted),
            ("by-no-ca", File("no-ca"), Rejected("not a CA")),
            ("by-no-signing", File("no-signing"), Rejected("not a CA")),
            ("by-inside", File("inside"), Accepted),
            ("by-outside", File("outside"), Rejected("NameConstraint")),
            ("usual-by-outside", File("outside"), Rejected("marked as a CA")),
            ("by-middle", File("ca"), Accepted),
            ("by-middle", File("middle"), Accepted),
            ("by-long", File("short"), Rejected("not a CA")),
            ("by-leaf", File("ca"), Rejected("EndEntityUsedAsCa")),
            ("usual-by-middle", File("ca"), OnlyGo("marked as a CA")),
        ],
    );
}

#[test]
fn keys_and_signatures_are_judged_as_go_judges_them() {
    let folder = Folder::new();
    for (name, key) in [("p256", P256), ("p384", P384), ("p521", P521), ("ed25519", "-newkey ed25519")] {
        folder.make(&format!("{name}-ca"), &format!("{CA} {key}"));
        folder.make(name, &format!("{NAMES} {key} {}", by(&format!("{name}-ca"))));
    }
    folder.make("rsa-ca", &format!("{CA} -newkey rsa:2048"));
    for (name, issuer, options) in [
        ("p256-sha512", "p256-ca", "-sha512"),
        ("p384-sha512", "p384-ca", "-sha512"),
        ("p521-sha256", "p521-ca", "-sha256"),
        ("p521-sha512", "p521-ca", "-sha512"),
        ("pss", "rsa-ca", "-key rsa-ca.key -sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:digest"),
        ("sha1", "rsa-ca", "-sha1"),
        ("rsa-1024", "rsa-ca", "-newkey rsa:1024"),
    ] {
        folder.make(name, &format!("{NAMES} {options} {}", by(issuer)));
    }
    folder.make("p521-impostor", &format!("{CA} {P521} -subj /CN=p521-ca"));
    compare(
        &folder,
        &[
            ("p384", File("p384-ca"), Accepted),
            ("p521", File("p521-ca"), AcceptedOverTls13),
            ("p521-sha256", File("p521-ca"), Accepted),
            ("p521-sha256", File("p521-impostor"), Rejected("signature")),
            ("ed25519", File("ed25519-ca"), Accepted),
            ("p256-sha512", File("p256-ca"), Accepted),
            ("p384-sha512", File("p384-ca"), Accepted),
            ("p521-sha512", File("p521-ca"), Accepted),
            ("pss", File("rsa-ca"), Accepted),
            ("sha1", File("rsa-ca"), OnlyOldGo("SHA-1")),
            ("rsa-1024", File("rsa-ca"), OnlyGo("RSA below 2048")),
        ],
    );
}

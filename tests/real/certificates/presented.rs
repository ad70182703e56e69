//! Certificates that keyway presents, with keys in each form that `openssl` writes.

use super::*;

/// Returns the names of the pairs that Go can load, all signed by `ca`.
fn pairs(folder: &Folder) -> Vec<&'static str> {
    folder.make("ca", CA);
    let mut names = Vec::new();
    let mut add = |name, key_command: &str, options: &str| {
        folder.openssl(&key_command.replace("OUT", &format!("-out {name}.saved")));
        folder.make(name, &format!("-key {name}.saved {options} {}", by("ca")));
        folder.write(&format!("{name}.key"), &folder.read(&format!("{name}.saved")));
        names.push(name);
    };
    add("rsa-pkcs8", "genrsa OUT 2048", NAMES);
    add("rsa-pkcs1", "rsa -in rsa-pkcs8.key -traditional OUT", NAMES);
    add("with-parameters", "ecparam -genkey -name prime256v1 OUT", NAMES);
    add("no-public-half", "ec -in with-parameters.key -no_public OUT", NAMES);
    add("p384", "genpkey -algorithm ec -pkeyopt ec_paramgen_curve:P-384 -text OUT", NAMES);
    add("p521", "ecparam -genkey -noout -name secp521r1 OUT", NAMES);
    add("p521-pkcs8", "pkey -in p521.key OUT", NAMES);
    add("ed25519", "genpkey -algorithm ed25519 OUT", NAMES);
    add("version-1", "pkey -in p384.key OUT", "-x509v1");
    add("mislabelled", "pkey -in rsa-pkcs8.key OUT", NAMES);
    add("from-pkcs12", "pkey -in p384.key OUT", NAMES);
    folder.write("mislabelled.key", &folder.read("mislabelled.key").replace("PRIVATE KEY", "RSA PRIVATE KEY"));
    // One file with the chain, the key and their attributes, as Windows would save it.
    folder.openssl("pkcs12 -export -in from-pkcs12.pem -inkey p384.key -certfile ca.pem -passout pass: -out all.p12");
    folder.openssl("pkcs12 -in all.p12 -passin pass: -noenc -out all.pem");
    for file in ["from-pkcs12.pem", "from-pkcs12.key"] {
        folder.write(file, folder.read("all.pem").replace('\n', " \r\n").trim_end());
    }
    names
}

#[test]
fn a_client_certificate_that_consuls_command_line_can_use_works() {
    let folder = Folder::new();
    let mut cases: Vec<_> = pairs(&folder).into_iter().map(|name| (name, None)).collect();
    folder.make("encrypted", &by("ca"));
    folder.openssl("pkey -in encrypted.key -aes128 -passout pass:secret -out locked.key");
    folder.write("encrypted.key", &folder.read("locked.key"));
    folder.make("mismatched", &format!("-x509v1 {}", by("ca")));
    folder.write("mismatched.key", &folder.read("ca.key"));
    folder.make("secp256k1", &format!("-newkey ec -pkeyopt ec_paramgen_curve:secp256k1 {}", by("ca")));
    cases.extend([
        ("encrypted", Some("an unencrypted private key")),
        ("mismatched", Some("must be the key of")),
        ("secp256k1", Some("P-256, P-384, P-521")),
    ]);

    let (path, port) = (|file: &str| folder.path(file).display().to_string(), free_port());
    let hcl = format!(
        "ports {{ https = {port} }} verify_incoming_https = true ca_file = {:?} cert_file = {:?} key_file = {:?}",
        path("ca.pem"),
        path("rsa-pkcs8.pem"),
        path("rsa-pkcs8.key")
    );
    let _consul = Consul::builder().hcl(hcl).start();
    let anonymous = [("CONSUL_HTTP_ADDR", format!("https://127.0.0.1:{port}")), ("CONSUL_CACERT", path("ca.pem"))];
    assert!(keyway_gets_through(&anonymous).is_err());
    for (name, error) in cases {
        let own = [("CONSUL_CLIENT_CERT", "pem"), ("CONSUL_CLIENT_KEY", "key")];
        let variables = [anonymous.clone(), own.map(|(key, kind)| (key, path(&format!("{name}.{kind}"))))].concat();
        assert_eq!(consul_gets_through(&variables), error.is_none(), "Consul with {name}");
        match (keyway_gets_through(&variables), error) {
            (Ok(()), None) => {}
            (Err(actual), Some(error)) if actual.contains(error) => {}
            (actual, _) => panic!("keyway with {name} gave {actual:?}"),
        }
    }
}

#[test]
fn http_and_encrypted_dns_present_each_of_them() {
    let folder = Folder::new();
    let mut names = pairs(&folder);
    folder.make_as_usual("usual", NAMES);
    names.push("usual");
    for name in names {
        let [cert, key] = ["pem", "key"].map(|kind| folder.path(&format!("{name}.{kind}")));
        let pair = format!("cert_file = {cert:?}\nkey_file = {key:?}");
        let listen = "listen = ['127.0.0.1:0']\nhttps_listen = ['127.0.0.1:0']";
        let settings = format!("[http.tls]\n{pair}\n[dns.tls]\n{listen}\n{pair}");
        // The tests' own HTTP client cannot take every one of these certificates.
        let keyway = Keyway::builder()
            .catalog(json!({"service": {"name": "web", "address": "10.0.0.1", "port": 80}}))
            .settings(settings)
            .start_unready();
        eventually("the catalog", || keyway.ask("web.service.consul", A).addresses().len() == 1);

        let trusted = folder.path(if name == "usual" { "usual.pem" } else { "ca.pem" }).display().to_string();
        let trust = match name {
            "version-1" => ("CONSUL_HTTP_SSL_VERIFY", "false".to_owned()),
            _ => ("CONSUL_CACERT", trusted.clone()),
        };
        assert!(consul_gets_through(&[("CONSUL_HTTP_ADDR", keyway.url()), trust]), "{name}");
        let status = Keyway::run(["status", "--http", &keyway.url(), "--ca-file", &trusted]);
        assert_eq!(status.code == Some(0), name != "version-1", "{name}: {status:?}");
        for (listener, transport) in [("dot", "+tls"), ("doh", "+https")] {
            let port = keyway.addr(listener).port().to_string();
            let mut dig = program("dig");
            dig.args(["@127.0.0.1", "-p", &port, transport, "+short", "web.service.consul"]);
            assert_eq!(run(&mut dig).success(), "10.0.0.1\n", "{name} over {listener}");
        }
    }
}

//! Certificates made by `openssl`, given to keyway and to Go programs alike.

mod presented;
mod verified;

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::support::*;

const P256: &str = "-newkey ec -pkeyopt ec_paramgen_curve:P-256";
const P384: &str = "-newkey ec -pkeyopt ec_paramgen_curve:P-384";
const P521: &str = "-newkey ec -pkeyopt ec_paramgen_curve:P-521";
const NAMES: &str = "-addext subjectAltName=DNS:server.dc1.consul,IP:127.0.0.1";
const CA: &str = "-addext basicConstraints=critical,CA:TRUE";

/// A folder in which `<name>.pem` is a certificate and `<name>.key` its key.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("bare.cnf", "");
        folder
    }

    fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    fn write(&self, file: &str, text: &str) {
        write_atomically(&self.path(file), text);
    }

    #[track_caller]
    fn openssl(&self, words: &str) {
        let output = program("openssl").current_dir(self.0.path()).args(words.split_whitespace()).output().unwrap();
        assert!(output.status.success(), "openssl {words}: {}", String::from_utf8_lossy(&output.stderr));
    }

    /// With only the extensions that `options` give. By default the key is P-256, and signs its own certificate.
    #[track_caller]
    fn make(&self, name: &str, options: &str) {
        self.make_as_usual(name, &format!("-config bare.cnf {options}"));
    }

    /// With openssl's own settings, which mark a certificate as a CA.
    #[track_caller]
    fn make_as_usual(&self, name: &str, options: &str) {
        let key = if options.contains("-newkey") || options.contains("-key ") { "" } else { P256 };
        let form = if options.contains("-x509v1") { "" } else { "-x509" };
        let subject = if options.contains("-subj") { String::new() } else { format!("-subj /CN={name}") };
        self.openssl(&format!("req {form} -noenc {key} {subject} -keyout {name}.key -out {name}.pem {options}"));
    }

    /// Appends other certificates to `<name>.pem`.
    fn append(&self, name: &str, others: &[&str]) {
        let texts = [name].into_iter().chain(others.iter().copied()).map(|one| self.read(&format!("{one}.pem")));
        self.write(&format!("{name}.pem"), &texts.collect::<String>());
    }
}

fn by(issuer: &str) -> String {
    format!("-CA {issuer}.pem -CAkey {issuer}.key")
}

fn consul_gets_through(variables: &[(&str, String)]) -> bool {
    let mut command = program("consul");
    run(command.args(["catalog", "datacenters"]).envs(variables.iter().cloned())).code == Some(0)
}

/// The error of a Consul source with these variables, unless it syncs.
fn keyway_gets_through(variables: &[(&str, String)]) -> Result<(), String> {
    let builder = Keyway::builder().settings("[[source]]\ntype = 'consul'");
    let builder = variables.iter().fold(builder, |builder, (name, value)| builder.env(name, value));
    let checked = builder.run("check");
    if checked.code != Some(0) {
        return Err(checked.stderr);
    }
    let keyway = builder.start_unready();
    eventually_some("the source to sync or fail", || {
        let source = keyway.json("/status")["Sources"][0].take();
        match source["Error"].as_str() {
            _ if source["State"] == "live" => Some(Ok(())),
            Some(error) if !error.is_empty() => Some(Err(error.to_owned())),
            _ => None,
        }
    })
}

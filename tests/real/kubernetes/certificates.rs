//! Certificates, in each place where a kubeconfig can have them.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::server::{ADMIN, Cluster, PORT};
use crate::support::*;

pub fn every_form_of_certificate_logs_in(cluster: &Cluster) {
    let text = |path: &Path| fs::read_to_string(path).unwrap();
    let data = |path: &Path| BASE64_STANDARD.encode(text(path));
    let start = |mut server: Value, user: Value| {
        server["server"] = format!("https://127.0.0.1:{PORT}").into();
        Keyway::builder().arg("--kubeconfig").arg(cluster.kubeconfig_with(server, user)).start_unready()
    };
    let (trusting, client) = (json!({"certificate-authority-data": data(&cluster.ca.cert)}), &cluster.ca.client);

    let version = "client.authentication.k8s.io/v1";
    let status = json!({"clientCertificateData": text(&client.cert), "clientKeyData": text(&client.key)});
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": status}).to_string();
    let [old_cert, old_key] = cluster.version_1_certificate();
    for user in [
        json!({"client-certificate": old_cert, "client-key": old_key}),
        json!({"client-certificate-data": data(&client.cert), "client-key-data": data(&client.key)}),
        json!({"exec": {"apiVersion": version, "command": "printf", "args": ["%s", credential]}}),
    ] {
        let error = start(trusting.clone(), user).wait_for_state("failed");
        assert!(error.contains(r#"User \"client\" cannot list"#), "the server knows the certificate's name: {error}");
    }

    let admin = || json!({"token": ADMIN});
    start(json!({"insecure-skip-tls-verify": true}), admin()).wait_ready();
    for server in [
        json!({"certificate-authority-data": data(&Ca::generate().cert)}),
        json!({"certificate-authority": cluster.ca.cert, "tls-server-name": "other.example.com"}),
    ] {
        let error = start(server, admin()).wait_for_state("failed");
        assert!(error.contains("check the certificate authority"), "{error}");
    }
}

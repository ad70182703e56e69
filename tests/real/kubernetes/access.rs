//! Rejected credentials and missing rights are faults, never an empty cluster.

use super::server::{ADMIN, Cluster, GUEST, PORT, endpoint, headless, slice};
use super::wait_for_addresses;
use crate::support::*;

pub fn refusals_are_named_and_namespaces_need_fewer_rights(cluster: &Cluster) {
    const NAME: &str = "app.team.svc.cluster.local";
    for (token, remedy) in [("wrongtoken", "renew the token"), (GUEST, "grant list and watch")] {
        let keyway = cluster.keyway(token).start_unready();
        let error = keyway.wait_for_state("failed");
        assert!(error.contains(remedy) && !error.contains(token), "{error}");
        assert_eq!(keyway.ask(NAME, A).code(), ServFail);
    }

    cluster.add_namespace("team");
    cluster.apply(&headless("app.team"));
    cluster.apply(&slice("app.team", "a", [endpoint("192.0.2.51", true)]));
    let kubeconfig = cluster.kubeconfig(GUEST, PORT);
    let settings = format!("[[source]]\ntype = 'kubernetes'\nkubeconfig = {kubeconfig:?}\nnamespaces = ['team']");
    let keyway = Keyway::builder().settings(settings).start_unready();
    keyway.wait_for_state("failed");

    // These rights leave out Knative's Routes, which is no error.
    let (version, metadata) = ("rbac.authorization.k8s.io/v1", json!({"name": "reader", "namespace": "team"}));
    let rule = json!({"apiGroups": ["", "discovery.k8s.io"], "resources": ["services", "endpointslices"], "verbs": ["list", "watch"]});
    cluster.apply(&json!({"apiVersion": version, "kind": "Role", "metadata": metadata, "rules": [rule]}));
    cluster.apply(&json!({
        "apiVersion": version, "kind": "RoleBinding", "metadata": metadata,
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "reader"},
        "subjects": [{"kind": "User", "name": "guest"}],
    }));
    wait_for_addresses(keyway.dns(), NAME, &["192.0.2.51"]);
    assert_eq!(keyway.wait_for_state("live"), "");
    assert!(keyway.ask("kubernetes.default.svc.cluster.local", A).is_nxdomain());
}

pub fn certificates_and_plugins_log_in(cluster: &Cluster) {
    let keyway = |user| Keyway::builder().arg("--kubeconfig").arg(cluster.kubeconfig_of(user, PORT)).start_unready();
    let identity = &cluster.ca.client;
    let error =
        keyway(json!({"client-certificate": identity.cert, "client-key": identity.key})).wait_for_state("failed");
    assert!(error.contains(r#"User \"client\" cannot list"#), "the server knows the certificate's name: {error}");

    let plugin = |exit_code: u8| {
        let version = "client.authentication.k8s.io/v1";
        let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": ADMIN}});
        let script = format!("echo '{credential}'; exit {exit_code}");
        keyway(json!({"exec": {"apiVersion": version, "command": "sh", "args": ["-c", script]}}))
    };
    plugin(0).wait_ready();
    let error = plugin(1).wait_for_state("failed");
    assert!(error.contains("credential plugin failed") && !error.contains(ADMIN), "{error}");
}

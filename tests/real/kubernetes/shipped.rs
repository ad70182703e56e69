//! The files in deploy/kubernetes. No kubelet runs, so the test starts the pod's process as one would.

use std::fs;
use std::path::Path;

use super::server::{Cluster, PORT, endpoint, headless, path_of, slice};
use super::wait_for_addresses;
use crate::support::namespace::cover_folder;
use crate::support::ports::loopback;
use crate::support::*;

const MANIFESTS: [&str; 3] = [
    include_str!("../../../deploy/kubernetes/rbac.yaml"),
    include_str!("../../../deploy/kubernetes/configmap.yaml"),
    include_str!("../../../deploy/kubernetes/daemonset.yaml"),
];
const COREFILE: &str = include_str!("../../../deploy/kubernetes/Corefile");

pub fn the_manifests_run_with_their_own_rights(cluster: &Cluster) {
    let documents = MANIFESTS.iter().flat_map(|file| file.split("\n---\n"));
    let objects: Vec<Value> = documents.map(|document| apply(cluster, document)).collect();
    let object = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
    let pod = &object("DaemonSet")["spec"]["template"]["spec"];
    let container = &pod["containers"][0];
    a_pod_is_admitted_and_outlasts_its_endpoint(cluster, pod);
    mount_service_account(cluster, pod["serviceAccountName"].as_str().unwrap());

    // The volumes become folders in keyway's working directory.
    let relocated =
        |text: &Value| text.as_str().unwrap().replace("/etc/keyway", "etc").replace("/var/lib/keyway", "state");
    let args: Vec<String> = container["args"].as_array().unwrap().iter().map(relocated).collect();
    assert_eq!(args[0], "serve");
    let keyway = Keyway::builder()
        .no_listen_flags()
        .file("etc/keyway.toml", relocated(&object("ConfigMap")["data"]["keyway.toml"]))
        .args(&args[1..])
        .env(container["env"][0]["name"].as_str().unwrap(), "worker-1")
        .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        .env("KUBERNETES_SERVICE_PORT", PORT.to_string())
        .start_unready();

    let port = |name: &Value| {
        let ports = container["ports"].as_array().unwrap();
        loopback(ports.iter().find(|port| port["name"] == *name).unwrap()["containerPort"].as_u64().unwrap() as u16)
    };
    for probe in ["livenessProbe", "readinessProbe"] {
        let request = &container[probe]["httpGet"];
        let http = Http::new(&format!("http://{}", port(&request["port"])));
        eventually(probe, || http.is_ok(request["path"].as_str().unwrap()));
    }

    // In place of kube-proxy, the Service's address is rewritten to its target.
    let service = &object("Service")["spec"];
    let corefile = keyway.path("Corefile");
    let target = port(&service["ports"][0]["targetPort"]).to_string();
    let stanza = COREFILE.replace(service["clusterIP"].as_str().unwrap(), &target);
    assert_ne!(stanza, COREFILE, "the stanza must name the Service's address");
    fs::write(&corefile, stanza).unwrap();
    let _coredns = Process::spawn(program("coredns").arg("-conf").arg(corefile));
    let dns = Dns::new(loopback(53));
    eventually("CoreDNS to listen", || dns.try_ask("consul", SOA).is_ok());

    cluster.apply(&headless("late"));
    cluster.apply(&slice("late", "a", [endpoint("192.0.2.61", true)]));
    wait_for_addresses(dns, "late.service.consul", &["192.0.2.61"]);
}

fn a_pod_is_admitted_and_outlasts_its_endpoint(cluster: &Cluster, spec: &Value) {
    let pod = json!({"metadata": {"name": "keyway"}, "spec": spec});
    let admitted = &cluster.api.post("/api/v1/namespaces/keyway/pods?dryRun=All", &pod).ok().json()["spec"];
    // The system classes start at twice this.
    assert_eq!(admitted["priority"], 1_000_000_000);

    // keyway takes up to 15 s to finish its requests and save its state.
    let command = &admitted["containers"][0]["lifecycle"]["preStop"]["exec"]["command"];
    let delay: u64 = command[1].as_str().unwrap().parse().unwrap();
    assert!(command[0] == "sleep" && delay + 15 <= admitted["terminationGracePeriodSeconds"].as_u64().unwrap());
}

/// Gives the object as the server stored it. A warning, such as Pod Security's, fails the test.
fn apply(cluster: &Cluster, yaml: &str) -> Value {
    let field = |prefix: &str| yaml.lines().find_map(|line| line.strip_prefix(prefix));
    let metadata = json!({"name": field("  name: "), "namespace": field("  namespace: ")});
    let head = json!({"apiVersion": field("apiVersion: "), "kind": field("kind: "), "metadata": metadata});
    let reply = cluster.apply_text(&path_of(&head), yaml.to_owned());
    assert_eq!(reply.header("warning"), None);
    reply.json()
}

fn mount_service_account(cluster: &Cluster, account: &str) {
    let path = format!("/api/v1/namespaces/keyway/serviceaccounts/{account}/token");
    let issued = cluster.api.post(&path, &json!({"spec": {}})).ok().json();
    cover_folder("/var/run");
    let folder = Path::new("/var/run/secrets/kubernetes.io/serviceaccount");
    write_atomically(&folder.join("token"), issued["status"]["token"].as_str().unwrap());
    write_atomically(&folder.join("namespace"), "keyway");
    fs::copy(&cluster.ca.cert, folder.join("ca.crt")).unwrap();
}

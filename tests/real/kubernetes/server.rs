//! A real API server with its etcd, and the objects that tests give it. No controller runs, so tests
//! write the slices. For use inside `in_namespace` only, since the ports are fixed.

use std::fs;
use std::path::PathBuf;

use reqwest::Method;
use tempfile::TempDir;

use crate::support::*;

pub const PORT: u16 = 23443;
pub const ADMIN: &str = "admintoken";
/// Logs in as the user `guest`, who starts without rights.
pub const GUEST: &str = "guesttoken";
const ETCD: &str = "http://127.0.0.1:23379";
const ETCD_PEER: &str = "http://127.0.0.1:23380";

pub struct Cluster {
    pub api: Http,
    /// Its own certificate and key are those of `ca.server`.
    pub ca: Ca,
    pub process: Process,
    _etcd: Process,
    folder: TempDir,
}

impl Cluster {
    pub fn start() -> Self {
        let (folder, ca) = (TempDir::new().unwrap(), Ca::generate());
        fs::write(folder.path().join("tokens.csv"), format!("{ADMIN},admin,1,system:masters\n{GUEST},guest,2\n"))
            .unwrap();
        let request =
            "req -x509v1 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=client -config /dev/null";
        let files = ["-keyout", "v1.key", "-out", "v1.pem"];
        run(program("openssl").current_dir(&folder).args(request.split(' ')).args(files)).success();
        let trusted = [&ca.cert, &folder.path().join("v1.pem")].map(|file| fs::read_to_string(file).unwrap());
        fs::write(folder.path().join("clients.pem"), trusted.concat()).unwrap();
        let _etcd = Process::spawn(
            program("etcd")
                .current_dir(&folder)
                .args(["--data-dir", "etcd", "--listen-client-urls", ETCD, "--advertise-client-urls", ETCD])
                .args(["--listen-peer-urls", ETCD_PEER, "--initial-advertise-peer-urls", ETCD_PEER])
                .args(["--initial-cluster", &format!("default={ETCD_PEER}")]),
        );
        let api = Http::with(&format!("https://127.0.0.1:{PORT}"), |client| ca.trusted_by(client))
            .header("Authorization", &format!("Bearer {ADMIN}"));
        Self { process: launch(&folder, &ca, &api), api, ca, _etcd, folder }
    }

    pub fn restart(&mut self) {
        self.process.kill();
        self.process = launch(&self.folder, &self.ca, &self.api);
    }

    /// A certificate of version 1 for the user `client`, as `openssl` used to make them, and its key.
    pub fn version_1_certificate(&self) -> [PathBuf; 2] {
        ["v1.pem", "v1.key"].map(|file| self.folder.path().join(file))
    }

    /// Its token file ends in a line break, as an editor would leave it.
    pub fn kubeconfig(&self, token: &str, port: u16) -> PathBuf {
        let token_file = self.folder.path().join(token);
        write_atomically(&token_file, format!("{token}\n"));
        self.kubeconfig_of(json!({"tokenFile": token_file}), port)
    }

    pub fn kubeconfig_of(&self, user: Value, port: u16) -> PathBuf {
        let cluster = json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority": self.ca.cert});
        self.kubeconfig_with(cluster, user)
    }

    pub fn kubeconfig_with(&self, cluster: Value, user: Value) -> PathBuf {
        let path = self.folder.path().join(format!("{}.yaml", fastrand::u64(..)));
        let content = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        });
        write_atomically(&path, content.to_string());
        path
    }

    pub fn keyway(&self, token: &str) -> keyway::Builder {
        Keyway::builder().arg("--kubeconfig").arg(self.kubeconfig(token, PORT))
    }

    /// Creates or replaces an object.
    #[track_caller]
    pub fn apply(&self, object: &Value) {
        self.apply_text(&path_of(object), object.to_string());
    }

    /// An unknown field is an error.
    #[track_caller]
    pub fn apply_text(&self, path: &str, yaml: String) -> Response {
        let request =
            self.api.request(Method::PATCH, &format!("{path}?fieldManager=test&force=true&fieldValidation=Strict"));
        Response::fetch(request.header("Content-Type", "application/apply-patch+yaml").body(yaml)).unwrap().ok()
    }

    #[track_caller]
    pub fn delete(&self, object: &Value) {
        self.api.delete(&path_of(object)).ok();
    }

    pub fn add_namespace(&self, name: &str) {
        self.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
    }

    /// Discards the history of slices, so that no watch on them can resume.
    pub fn compact(&self) {
        let list = self.api.json("/apis/discovery.k8s.io/v1/endpointslices");
        let revision = list["metadata"]["resourceVersion"].as_str().unwrap();
        run(program("etcdctl").args(["--endpoints", ETCD, "compact", revision])).success();
    }
}

fn launch(folder: &TempDir, ca: &Ca, api: &Http) -> Process {
    let (cert, key) = (ca.server.cert.display(), ca.server.key.display());
    let mut process = Process::spawn(program("kube-apiserver").current_dir(folder).args([
        &format!("--etcd-servers={ETCD}"),
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        &format!("--secure-port={PORT}"),
        "--endpoint-reconciler-type=none",
        &format!("--tls-cert-file={cert}"),
        &format!("--tls-private-key-file={key}"),
        "--client-ca-file=clients.pem",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        "--service-account-issuer=https://issuer.invalid",
        &format!("--service-account-key-file={cert}"),
        &format!("--service-account-signing-key-file={key}"),
        "--service-cluster-ip-range=10.96.0.0/24,fd00:96::/112",
        // The cache would replay what `compact` discards.
        "--watch-cache-sizes=endpointslices.discovery.k8s.io#0",
    ]));
    process.wait_until("the API server to answer", |_| api.try_get("/livez").is_ok());
    process.wait_until("the API server to be ready", |_| {
        api.is_ok("/readyz") && api.is_ok("/api/v1/namespaces/default/services/kubernetes")
    });
    process
}

pub fn path_of(object: &Value) -> String {
    let (version, kind) = (object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap());
    let root = if version == "v1" { "api" } else { "apis" };
    let namespace = object["metadata"]["namespace"].as_str().map(|name| format!("/namespaces/{name}"));
    let name = object["metadata"]["name"].as_str().unwrap();
    let ending = if kind.ends_with('s') { "es" } else { "s" };
    format!("/{root}/{version}{}/{}{ending}/{name}", namespace.unwrap_or_default(), kind.to_lowercase())
}

/// `name` is `<service>` or `<service>.<namespace>`.
pub fn service(name: &str, spec: Value) -> Value {
    let (name, namespace) = name.split_once('.').unwrap_or((name, "default"));
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name, "namespace": namespace}, "spec": spec})
}

/// With the one port `http`.
pub fn headless(name: &str) -> Value {
    service(name, json!({"clusterIP": "None", "ports": [{"name": "http", "port": 80}]}))
}

/// `service` is spelled as for [`service`]. Its one port is `http`, 8080.
pub fn slice(service: &str, suffix: &str, endpoints: impl Into<Value>) -> Value {
    let (service, namespace) = service.split_once('.').unwrap_or((service, "default"));
    let (labels, endpoints) = (json!({"kubernetes.io/service-name": service}), endpoints.into());
    let is_v6 = endpoints[0]["addresses"][0].as_str().is_some_and(|address| address.contains(':'));
    json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice",
        "metadata": {"name": format!("{service}-{suffix}"), "namespace": namespace, "labels": labels},
        "addressType": if is_v6 { "IPv6" } else { "IPv4" },
        "ports": [{"name": "http", "port": 8080}],
        "endpoints": endpoints,
    })
}

pub fn endpoint(address: &str, ready: bool) -> Value {
    json!({"addresses": [address], "conditions": {"ready": ready}})
}

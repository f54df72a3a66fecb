//! Helm, and a Kubernetes API server for it to install into. There is no kubelet, so no pod runs.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex, Weak};

use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Finished, Process, eventually, free_ports, repository, run, unique_name, variable};

const TOKEN: &str = "tailsift-test-secret";

fn installed(path: &str) -> PathBuf {
    PathBuf::from(variable("TAILSIFT_TEST_KUBERNETES")).join(path)
}

/// Helm with a home of its own, so that it knows nothing of the user's clusters.
pub struct Helm {
    home: TempDir,
}

impl Default for Helm {
    fn default() -> Self {
        Self { home: TempDir::new().unwrap() }
    }
}

impl Helm {
    pub const CHART: &str = "packaging/helm/tailsift";

    /// `helm ARGUMENTS CHART --values FILE`.
    #[track_caller]
    pub fn run(&self, arguments: &[&str], values: &Value) -> Finished {
        let file = self.home.path().join("values.json");
        fs::write(&file, values.to_string()).unwrap();
        let mut command = Command::new(installed("env/bin/helm"));
        command.env_clear().env("HOME", self.home.path());
        run(command.args(arguments).arg(repository(Self::CHART)).arg("--values").arg(file))
    }
}

/// It knows the resources of the Prometheus Operator.
pub struct ApiServer {
    url: String,
    client: Client,
    _processes: [Process; 2],
    directory: TempDir,
}

impl ApiServer {
    /// Tests that run at the same time share one server, which ends with the last of them.
    pub fn shared() -> Arc<Self> {
        static RUNNING: Mutex<Weak<ApiServer>> = Mutex::new(Weak::new());
        let mut running = RUNNING.lock().expect("the API server to have started");
        let server = running.upgrade().unwrap_or_else(|| Arc::new(Self::start()));
        *running = Arc::downgrade(&server);
        server
    }

    fn start() -> Self {
        let (directory, port) = (TempDir::new().unwrap(), free_ports(3));
        let command = |program: PathBuf, arguments: &str| {
            let mut command = Command::new(program);
            command.current_dir(&directory).args(arguments.split_whitespace());
            command
        };
        // One key serves TLS and signs the tokens of service accounts.
        let certificate = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
            -subj /CN=test -addext subjectAltName=IP:127.0.0.1 \
            -addext basicConstraints=CA:FALSE -keyout key.pem -out server.pem";
        run(&mut command("openssl".into(), certificate)).success();
        let user = format!("{TOKEN},admin,admin,system:masters");
        fs::write(directory.path().join("tokens.csv"), user).unwrap();

        let [store, peer] = [1, 2].map(|next| format!("http://127.0.0.1:{}", port + next));
        let etcd = format!(
            "--listen-client-urls {store} --advertise-client-urls {store} \
             --listen-peer-urls {peer} --unsafe-no-fsync"
        );
        let api_server = format!(
            "--etcd-servers {store} --secure-port {port} --bind-address 127.0.0.1 \
             --advertise-address 127.0.0.1 --endpoint-reconciler-type none \
             --tls-cert-file server.pem --tls-private-key-file key.pem \
             --token-auth-file tokens.csv --service-account-issuer test \
             --service-account-key-file server.pem --service-account-signing-key-file key.pem"
        );
        let processes = [("env/bin/etcd", etcd), ("env/bin/kube-apiserver", api_server)]
            .map(|(path, arguments)| Process::spawn(&mut command(installed(path), &arguments)));

        let pem = fs::read(directory.path().join("server.pem")).unwrap();
        let trusted = reqwest::Certificate::from_pem(&pem).unwrap();
        let client = Client::builder().no_proxy().tls_certs_only([trusted]).build().unwrap();
        let url = format!("https://127.0.0.1:{port}");
        let server = Self { url, client, _processes: processes, directory };
        server.await_path("/readyz");
        server.define("podmonitors");
        server.define("prometheusrules");
        server
    }

    fn define(&self, resource: &str) {
        let yaml = fs::read(installed(&format!("crds/monitoring.coreos.com_{resource}.yaml")));
        let request = self.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions");
        answer(request.header("content-type", "application/yaml").body(yaml.unwrap())).unwrap();
        self.await_path(&format!("/apis/monitoring.coreos.com/v1/{resource}"));
    }

    /// A new namespace that enforces this Pod Security Standard.
    pub fn namespace(&self, standard: &str) -> String {
        let name = unique_name("test");
        let labels = json!({ "pod-security.kubernetes.io/enforce": standard });
        let namespace = json!({ "metadata": { "name": name, "labels": labels } });
        self.create("/api/v1/namespaces", &namespace).unwrap();
        name
    }

    /// Installs or upgrades the release `tailsift`.
    #[track_caller]
    pub fn install(&self, namespace: &str, values: &Value) {
        let certificate = self.directory.path().join("server.pem");
        let arguments = [
            ["upgrade", "--install"],
            ["--kube-apiserver", &self.url],
            ["--kube-token", TOKEN],
            ["--kube-ca-file", certificate.to_str().unwrap()],
            ["--namespace", namespace],
        ];
        Helm::default().run(&[arguments.as_flattened(), &["tailsift"]].concat(), values).success();
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        answer(self.request(path)).unwrap()
    }

    /// The stored object, or the reason why the server refused it.
    pub fn create(&self, path: &str, object: &Value) -> Result<Value, String> {
        answer(self.post(path).json(object))
    }

    fn await_path(&self, path: &str) {
        eventually(&format!("the API server to serve {path}"), || {
            self.request(path).send().is_ok_and(|response| response.status().is_success())
        });
    }

    fn request(&self, path: &str) -> RequestBuilder {
        self.client.get(format!("{}{path}", self.url)).bearer_auth(TOKEN)
    }

    fn post(&self, path: &str) -> RequestBuilder {
        self.client.post(format!("{}{path}", self.url)).bearer_auth(TOKEN)
    }
}

fn answer(request: RequestBuilder) -> Result<Value, String> {
    let response = request.send().unwrap();
    if response.status().is_success() {
        Ok(response.json().unwrap())
    } else {
        Err(response.text().unwrap())
    }
}

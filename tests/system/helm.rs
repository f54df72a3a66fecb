//! The Helm chart: against Helm, a real API server, and Kafka.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{
    ApiServer, Daemon, Helm, Kafka, Store, append, assert_same, binary, csv, eventually,
    free_ports, http, ids, repository, run, sorted, unique_name, variable,
};

const BUCKET_CONFIG: &str = "[kafka]
brokers = 'kafka:9092'
[pipelines.orders]
source = 's3://exports'
topic = 'orders'
";

/// The values that are required, and `others`.
fn values(config: &str, mut others: Value) -> Value {
    others["config"] = config.into();
    if others["image"].is_null() {
        others["image"] = json!({ "repository": "registry.invalid/tailsift" });
    }
    others["listen"] = json!({ "host": "127.0.0.1", "port": free_ports(1) });
    others
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string"))
}

/// A namespace for one release of the chart.
struct Namespace {
    server: Arc<ApiServer>,
    name: String,
}

impl Namespace {
    fn enforcing(standard: &str) -> Self {
        let server = ApiServer::shared();
        Self { name: server.namespace(standard), server }
    }

    fn install(&self, values: &Value) {
        self.server.install(&self.name, values);
    }

    fn path(&self, resource: &str) -> String {
        let group = match resource {
            "deployments" | "daemonsets" => "apis/apps",
            "podmonitors" | "prometheusrules" => "apis/monitoring.coreos.com",
            _ => "api",
        };
        format!("/{group}/v1/namespaces/{}/{resource}", self.name)
    }

    fn get(&self, resource: &str, name: &str) -> Value {
        self.server.get(&format!("{}/{name}", self.path(resource)))
    }

    fn pod_template(&self, workload: &str) -> Value {
        self.get(workload, "tailsift")["spec"]["template"].take()
    }

    /// Does what a controller and the scheduler do. Only a pod is checked by Pod Security.
    fn create_pod(&self, workload: &str, node: &str) -> Result<Value, String> {
        let mut pod = self.pod_template(workload);
        pod["metadata"]["generateName"] = "tailsift-".into();
        pod["spec"]["nodeName"] = node.into();
        self.server.create(&self.path("pods"), &pod)
    }

    fn create_secret(&self, name: &str, data: Value) {
        let secret = json!({ "metadata": { "name": name }, "stringData": data });
        self.server.create(&self.path("secrets"), &secret).unwrap();
    }

    fn secret(&self, name: &str, key: &str) -> String {
        let bytes = BASE64_STANDARD.decode(text(&self.get("secrets", name)["data"][key]));
        String::from_utf8(bytes.unwrap()).unwrap()
    }
}

/// Stands in for the kubelet: runs a stored pod's container as a plain process. Its mounts are
/// folders below `root`, and the paths in its arguments, variables and files are changed to match.
struct Pod<'a> {
    namespace: &'a Namespace,
    spec: Value,
    root: TempDir,
}

impl<'a> Pod<'a> {
    fn create(namespace: &'a Namespace, workload: &str, node: &str) -> Self {
        let spec = namespace.create_pod(workload, node).unwrap()["spec"].take();
        Self { namespace, spec, root: TempDir::new().unwrap() }
    }

    fn container(&self) -> &Value {
        &self.spec["containers"][0]
    }

    fn path(&self, inside: &str) -> PathBuf {
        self.root.path().join(inside.trim_start_matches('/'))
    }

    fn relocate(&self, text_inside: &str) -> String {
        let mounts = items(&self.container()["volumeMounts"]);
        let paths = Vec::from_iter(mounts.map(|mount| regex::escape(text(&mount["mountPath"]))));
        let outside = format!("{}$0", self.root.path().display());
        regex::Regex::new(&paths.join("|")).unwrap().replace_all(text_inside, outside).into()
    }

    /// Writes the present content of the ConfigMap and the Secrets.
    fn sync_volumes(&self) {
        for mount in items(&self.container()["volumeMounts"]) {
            let folder = self.path(text(&mount["mountPath"]));
            fs::create_dir_all(&folder).unwrap();
            let mut volumes = items(&self.spec["volumes"]);
            let volume = volumes.find(|volume| volume["name"] == mount["name"]).unwrap();
            if let Some(name) = volume["configMap"]["name"].as_str() {
                let map = self.namespace.get("configmaps", name);
                for (key, content) in map["data"].as_object().unwrap() {
                    replace_file(&folder.join(key), &self.relocate(text(content)));
                }
            } else if let Some(name) = volume["secret"]["secretName"].as_str() {
                for key in self.namespace.get("secrets", name)["data"].as_object().unwrap().keys() {
                    replace_file(&folder.join(key), &self.namespace.secret(name, key));
                }
            }
        }
    }

    fn variable(&self, entry: &Value) -> String {
        let from = &entry["valueFrom"];
        if let Some(secret) = from.get("secretKeyRef") {
            self.namespace.secret(text(&secret["name"]), text(&secret["key"]))
        } else if from["fieldRef"]["fieldPath"] == "spec.nodeName" {
            text(&self.spec["nodeName"]).into()
        } else {
            self.relocate(&text(&entry["value"]).replace("$$", "$"))
        }
    }

    /// Starts the container, and waits until its probes pass.
    fn start(&self) -> Daemon {
        self.sync_volumes();
        let (container, mut command) = (self.container(), Command::new(binary()));
        command.args(items(&container["args"]).map(|argument| self.relocate(text(argument))));
        for entry in items(&container["env"]) {
            command.env(text(&entry["name"]), self.variable(entry));
        }
        let address = format!("127.0.0.1:{}", container["ports"][0]["containerPort"]);
        let daemon = Daemon::spawn_at(&mut command, address);
        eventually("the probes to pass", || self.passes_probes(&daemon));
        daemon
    }

    fn passes_probes(&self, daemon: &Daemon) -> bool {
        ["startupProbe", "readinessProbe", "livenessProbe"].iter().all(|probe| {
            let request = &self.container()[probe]["httpGet"];
            assert_eq!(request["port"], self.container()["ports"][0]["name"]);
            daemon.answers(text(&request["path"]))
        })
    }
}

fn replace_file(path: &Path, content: &str) {
    let unfinished = path.with_added_extension("tmp");
    fs::write(&unfinished, content).unwrap();
    fs::rename(unfinished, path).unwrap();
}

#[test]
fn both_kinds_pass_the_linter() {
    let on = json!({ "enabled": true });
    for kind in ["Deployment", "DaemonSet"] {
        let all = json!({ "kind": kind, "podMonitor": on, "prometheusRule": on, "dashboards": on });
        Helm::default().run(&["lint", "--strict"], &values(BUCKET_CONFIG, all)).success();
    }
    let chart = fs::read_to_string(repository(Helm::CHART).join("Chart.yaml")).unwrap();
    assert!(chart.contains(concat!("\nappVersion: ", env!("CARGO_PKG_VERSION"), "\n")));
}

#[test]
fn the_manuals_example_renders() {
    let page = fs::read_to_string(repository("docs/kubernetes.md")).unwrap();
    let block = |language| page.split("```").find_map(|part| part.strip_prefix(language)).unwrap();
    let (helm, file) = (Helm::default(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&file, block("yaml")).unwrap();
    let arguments = ["template", "--values", file.path().to_str().unwrap()];
    helm.run(&arguments, &json!({ "config": block("toml") })).success();
}

#[test]
fn a_column_that_is_named_like_a_secret_is_not_taken_for_one() {
    let config = BUCKET_CONFIG.replace("pipelines.orders", "pipelines.store")
        + "key = 'id'\nskip_when.password = 'none'\nstore.access_key_id = 'public'";
    Helm::default().run(&["template"], &values(&config, json!({}))).success();
}

#[test]
fn a_wrong_value_fails_the_render_and_is_named() {
    let helm = Helm::default();
    let refuses = |values: Value, message: &str| {
        let error = helm.run(&["template"], &values).exited_with(1).stderr;
        assert!(error.contains(message), "{values} gave {error}, not {message}");
        assert!(!error.contains("hunter"), "{error} shows a secret");
    };
    refuses(json!({ "config": BUCKET_CONFIG }), "image.repository: this is required");
    refuses(values("", json!({})), "config: this is required");
    refuses(values(&BUCKET_CONFIG.replace("topic", "key"), json!({})), "topic: this is required");
    for (others, message) in [
        (json!({ "replica": 2 }), "'replica' not allowed"),
        (json!({ "env": { "PORT": 1 } }), "/env/PORT"),
        (json!({ "env": { "TMPDIR": "/data" } }), "TMPDIR is set twice"),
        (json!({ "serviceAccount": { "create": false } }), "serviceAccount.name: this is required"),
        (json!({ "image": { "repository": "host:5000/tailsift:1.0" } }), "into image.tag"),
    ] {
        refuses(values(BUCKET_CONFIG, others), message);
    }

    for (line, message) in [
        ("protect_key = hunter2", "line 6 is not valid TOML"),
        ("columns = [{ nane = 'id' }]", "pipelines.orders.columns.nane: unknown key"),
        ("after = 'remove'", "pipelines.orders.after: expected one of keep, delete, move"),
        ("store.secret_access_key = 'hunter2'", "secret_access_key: a ConfigMap must not hold"),
        ("store.proxy_url = 'http://me:hunter2@proxy'", "proxy_url: a ConfigMap must not hold"),
        ("[kafka.properties]\n'sasl.password' = 'hunter2'", "password: a ConfigMap must not hold"),
        ("protect_key = '${KEY}'", "the variable KEY is not set"),
        ("protect_key = '${file:/secrets/keys/main}'", "add its name to secretFiles"),
        ("store.key_file = '/etc/tailsift/key'", "holds only the configuration"),
        ("[http]\nlisten = '127.0.0.1:1'", "set the chart's value listen"),
    ] {
        refuses(values(&format!("{BUCKET_CONFIG}{line}"), json!({})), message);
    }

    let mounts = json!([{ "name": "inbox", "mountPath": "/srv/inbox" }]);
    let deployment = json!({ "replicas": 2, "volumeMounts": mounts });
    let daemon_set = json!({ "kind": "DaemonSet" });
    let with_volume = json!({ "kind": "DaemonSet", "volumeMounts": mounts });
    for (others, source, line, message) in [
        (&deployment, "sftp://me@127.0.0.1", "", "set host_key or known_hosts"),
        (&deployment, "/srv/inbox2", "", "no volume is mounted there"),
        (&deployment, "/srv/inbox", "", "set shared = true"),
        (&deployment, "/srv/inbox", "defaults.shared = false", "set replicas to 1"),
        (&deployment, "/srv/inbox", "node = '${NODE_NAME}'", "would lose its positions"),
        (&daemon_set, "/var/log/pods", "", "would read its own log"),
        (&daemon_set, "/var/log/pods", "defaults.shared = true", "only one node's logs"),
        (&daemon_set, "/var/log/pods", "node = 'same'", "put ${NODE_NAME} in it"),
        (&daemon_set, "s3://exports", "defaults.shared = false", "every node would send"),
        (&with_volume, "/srv/inbox", "", "if all nodes see the same files"),
    ] {
        let config = format!("{line}\n{}", BUCKET_CONFIG.replace("s3://exports", source));
        refuses(values(&config, others.clone()), message);
    }
}

#[test]
fn text_in_values_arrives_unchanged() {
    const TEXT: &str = "a: \"b\" # {{ .Values }} <no value> $(HOME) \\n é\n---\nkind: Pod\n";
    let namespace = Namespace::enforcing("restricted");
    let config = format!("{BUCKET_CONFIG}null_values = '''{TEXT}'''\r\n\t\n");
    let others = json!({
        "env": { "TEXT": TEXT },
        "podLabels": { "team": "007", "app.kubernetes.io/name": "other" },
        "serviceAccount": { "annotations": { "eks.amazonaws.com/role-arn": "arn: #1" } },
    });
    namespace.install(&values(&config, others));

    let stored = &namespace.get("configmaps", "tailsift")["data"]["tailsift.toml"];
    let added = format!("node = \"{}.tailsift\"\nwatch_config = true\n", namespace.name);
    assert_eq!(text(stored), added + &config);
    let pod = namespace.create_pod("deployments", "node-1").unwrap();
    let mut variables = items(&pod["spec"]["containers"][0]["env"]);
    let variable = variables.find(|entry| entry["name"] == "TEXT").unwrap();
    assert_eq!(variable["value"], TEXT.replace("$(", "$$("), "the kubelet expands $(NAME)");
    assert_eq!(pod["metadata"]["labels"]["team"], "007");
    let account = namespace.get("serviceaccounts", text(&pod["spec"]["serviceAccountName"]));
    assert_eq!(account["metadata"]["annotations"]["eks.amazonaws.com/role-arn"], "arn: #1");
}

#[test]
fn an_upgrade_replaces_the_pods_only_if_they_cannot_reload() {
    let helm = Helm::default();
    let checksum = |first_line: &str, last_line: &str| {
        let values = values(&format!("{first_line}\n{BUCKET_CONFIG}{last_line}"), json!({}));
        let manifests = helm.run(&["template"], &values).success().stdout;
        manifests.lines().find(|line| line.contains("checksum/config")).unwrap().to_owned()
    };
    let plain = checksum("", "");
    assert_eq!(plain, checksum("", "settle = '1m'"));
    assert_ne!(plain, checksum("threads = 2", ""));
    let unwatched = "watch_config = false";
    assert_ne!(checksum(unwatched, ""), checksum(unwatched, "settle = '1m'"));
}

#[test]
fn a_restricted_deployment_outlasts_a_bad_feed_an_upgrade_and_its_pod() {
    let (namespace, kafka, store) =
        (Namespace::enforcing("restricted"), Kafka::shared(), Store::s3());
    let topic = unique_name("test");
    let secret_key = variable("TAILSIFT_TEST_S3_SECRET_KEY");
    namespace.create_secret("s3", json!({ "id": variable("TAILSIFT_TEST_S3_ACCESS_KEY") }));
    namespace.create_secret("s3-key", json!({ "key": secret_key }));
    let config = format!(
        "[kafka]
        brokers = '${{BROKERS}}'
        [defaults]
        topic = '{topic}'
        scan_interval = '200ms'
        [pipelines.bucket]
        source = '{}'
        store.endpoint = '{}'
        store.access_key_id = '${{KEY_ID}}'
        store.secret_access_key = '${{file:/secrets/s3-key/key}}'
        [pipelines.bad]
        source = '/srv/share/bad'
        shared = true
        on_error = 'fail'
        ",
        store.address("in/"),
        store.options()["endpoint"],
    );
    let mut values = values(
        &config,
        json!({
            "env": { "BROKERS": kafka.address },
            "secretEnv": { "KEY_ID": { "name": "s3", "key": "id" } },
            "secretFiles": ["s3-key"],
            "volumes": [{ "name": "share", "persistentVolumeClaim": { "claimName": "share" } }],
            "volumeMounts": [{ "name": "share", "mountPath": "/srv/share" }],
        }),
    );
    namespace.install(&values);
    let pod = Pod::create(&namespace, "deployments", "node-1");
    let share = pod.path("/srv/share");
    let expect_ids = |count| {
        assert_same(&sorted(ids(&kafka.await_json(&topic, count as usize))), 0..count);
    };
    for folder in ["bad", "orders"] {
        fs::create_dir_all(share.join(folder)).unwrap();
    }
    fs::write(share.join("bad/a.jsonl"), "{no JSON\n").unwrap();
    store.put("in/a.csv", csv(0..10));

    let mut daemon = pod.start();
    expect_ids(10);
    let readiness = || http().get(daemon.url("/readyz")).send().unwrap().text().unwrap();
    eventually("the bad feed to stop", || readiness() == "bad is stopped\n");
    assert!(pod.passes_probes(&daemon));

    let template = namespace.pod_template("deployments");
    let orders = "[pipelines.orders]\nsource = '/srv/share/orders'\nshared = true";
    values["config"] = (config + orders).into();
    namespace.install(&values);
    assert_eq!(namespace.pod_template("deployments"), template, "the pod would be replaced");
    pod.sync_volumes();
    fs::write(share.join("orders/a.csv"), csv(10..20)).unwrap();
    expect_ids(20);

    // The standby has the same `node`. It keeps the root, since it mounts the same volume.
    (values["replicas"], values["listen"]["port"]) = (2.into(), free_ports(1).into());
    namespace.install(&values);
    let spec = namespace.create_pod("deployments", "node-2").unwrap()["spec"].take();
    let pod = Pod { spec, ..pod };
    let standby = pod.start();
    standby.await_log("standing by");
    daemon.terminate();
    store.put("in/b.csv", csv(20..30));
    fs::write(share.join("orders/b.csv"), csv(30..40)).unwrap();
    expect_ids(40);
}

#[test]
fn a_daemon_set_reads_the_logs_of_each_node_but_not_its_own() {
    let (namespace, kafka) = (Namespace::enforcing("privileged"), Kafka::shared());
    let topic = unique_name("test");
    let example = fs::read_to_string(repository("config/container-logs.toml")).unwrap();
    let config = example.replace("localhost:9092", &kafka.address).replace("logs.pods", &topic);
    // Two daemons on this host need two ports.
    let pods = ["node-1", "node-2"].map(|node| {
        namespace.install(&values(&config, json!({ "kind": "DaemonSet" })));
        Pod::create(&namespace, "daemonsets", node)
    });

    let mut daemons = pods.each_ref().map(|pod| {
        let own = format!("logging_tailsift-x7k2p_5e/{}", text(&pod.container()["name"]));
        for (container, id) in [(&*own, 0), ("shop_web-1_5f/app", 1)] {
            let folder = pod.path("/var/log/pods").join(container);
            fs::create_dir_all(&folder).unwrap();
            append(
                &folder.join("0.log"),
                format!("2027-01-01T00:00:00Z stdout F {{\"id\":{id}}}\n"),
            );
        }
        pod.start()
    });
    kafka.await_json(&topic, 2);
    daemons.iter_mut().for_each(|daemon| daemon.terminate());

    let describe =
        |record: &Value| format!("{} {}", text(&record["host"]), text(&record["pod_name"]));
    let mut records = Vec::from_iter(kafka.read_json(&topic).iter().map(describe));
    records.sort();
    assert_eq!(records, ["node-1 web-1", "node-2 web-1"]);

    let strict = Namespace::enforcing("baseline");
    strict.install(&values(&config, json!({ "kind": "DaemonSet" })));
    let refusal = strict.create_pod("daemonsets", "node-1").unwrap_err();
    assert!(refusal.contains("violates PodSecurity") && refusal.contains("hostPath"), "{refusal}");
}

#[test]
fn the_monitoring_objects_hold_the_shipped_rules_and_dashboards() {
    let (namespace, on) = (Namespace::enforcing("restricted"), json!({ "enabled": true }));
    let all = json!({ "podMonitor": on, "prometheusRule": on, "dashboards": on });
    namespace.install(&values(BUCKET_CONFIG, all));

    let pod = namespace.pod_template("deployments");
    let (labels, monitor) = (&pod["metadata"]["labels"], namespace.get("podmonitors", "tailsift"));
    let monitor = &monitor["spec"];
    assert_eq!(labels[text(&monitor["jobLabel"])], "tailsift", "the alerts need this job");
    for (name, value) in monitor["selector"]["matchLabels"].as_object().unwrap() {
        assert_eq!(&labels[name], value);
    }
    let port = &pod["spec"]["containers"][0]["ports"][0]["name"];
    assert_eq!(&monitor["podMetricsEndpoints"][0]["port"], port);

    let folder = TempDir::new().unwrap();
    let rules = &namespace.get("prometheusrules", "tailsift")["spec"];
    fs::write(folder.path().join("alerts.yml"), rules.to_string()).unwrap();
    let cases = folder.path().join("alerts.test.yml");
    fs::copy(repository("dashboards/alerts.test.yml"), &cases).unwrap();
    run(Command::new("promtool").args(["test", "rules"]).arg(cases)).success();

    let dashboards = &namespace.get("configmaps", "tailsift-dashboards")["data"];
    for name in ["overview.json", "dead-letters.json"] {
        let shipped = fs::read_to_string(repository("dashboards").join(name)).unwrap();
        assert_eq!(dashboards[format!("tailsift-{name}")], shipped);
    }
}

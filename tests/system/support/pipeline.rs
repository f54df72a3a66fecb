//! A configuration file with one pipeline, its inbox and its topics.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use toml::Table;

use super::{
    Daemon, Finished, Kafka, append, assert_same, eventually_some, ids, run, sorted, unique_name,
};

pub struct Pipeline {
    pub kafka: Kafka,
    pub topic: String,
    directory: TempDir,
}

impl Pipeline {
    pub const NAME: &str = "main";

    /// Reads `inbox()` into a new topic on the shared broker. Only `settle` is not the default.
    pub fn with(settings: &str) -> Self {
        Self::on(Kafka::shared(), settings)
    }

    pub fn on(kafka: Kafka, settings: &str) -> Self {
        let directory = TempDir::new().unwrap();
        let pipeline = Self { kafka, topic: unique_name("test"), directory };
        fs::create_dir(pipeline.inbox()).unwrap();
        fs::write(pipeline.config_file(), "").unwrap();
        pipeline.set_global(&format!("kafka.brokers = '{}'", pipeline.kafka.address));
        pipeline.set(&format!("source = 'inbox'\ntopic = '{}'\nsettle = '500ms'", pipeline.topic));
        pipeline.set(settings);
        pipeline
    }

    /// Merges lines of TOML into the pipeline's table.
    pub fn set(&self, settings: &str) {
        self.set_global(&format!("[pipelines.{}]\n{settings}", Self::NAME));
    }

    /// Merges lines of TOML into the top level of the file.
    pub fn set_global(&self, settings: &str) {
        self.edit_config(|config| merge(config, settings.parse().unwrap()));
    }

    pub fn edit_config(&self, edit: impl FnOnce(&mut Table)) {
        let mut config = fs::read_to_string(self.config_file()).unwrap().parse().unwrap();
        edit(&mut config);
        fs::write(self.config_file(), config.to_string()).unwrap();
    }

    /// Holds the configuration file and the inbox, and has room for whatever else a test needs.
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    pub fn config_file(&self) -> PathBuf {
        self.directory().join("tailsift.toml")
    }

    pub fn inbox(&self) -> PathBuf {
        self.directory().join("inbox")
    }

    /// The path of a file in the inbox.
    pub fn path(&self, name: &str) -> PathBuf {
        self.inbox().join(name)
    }

    /// Writes a file in the inbox, in place if it exists.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn append(&self, name: &str, content: impl AsRef<[u8]>) {
        append(&self.path(name), content);
    }

    /// `tailsift ARGUMENTS -c FILE`.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(binary());
        command.args(arguments).arg("-c").arg(self.config_file());
        command
    }

    #[track_caller]
    pub fn tailsift(&self, arguments: &[&str]) -> Finished {
        run(&mut self.command(arguments))
    }

    /// The summary of a successful `run --once`.
    #[track_caller]
    pub fn run_once(&self) -> Value {
        self.tailsift(&["run", "--once", "--json"]).success().json()
    }

    /// Starts a daemon without waiting for it.
    #[track_caller]
    pub fn spawn(&self) -> Daemon {
        Daemon::spawn(&mut self.command(&["run"]))
    }

    /// Starts a daemon and waits until it is ready.
    #[track_caller]
    pub fn start(&self) -> Daemon {
        let mut daemon = self.spawn();
        daemon.await_ready();
        daemon
    }

    /// `files list`.
    #[track_caller]
    pub fn files(&self) -> Vec<Value> {
        self.tailsift(&["files", "list", "--json"]).success().json_lines()
    }

    /// Whether `files list` shows only files that were moved or deleted.
    #[track_caller]
    pub fn has_removed_all(&self) -> bool {
        self.files().iter().all(|file| file["removed"].is_string())
    }

    /// Waits until `files list` shows a file in this state, and returns its entry.
    #[track_caller]
    pub fn await_state(&self, name: &str, state: &str) -> Value {
        eventually_some(&format!("{name} to be {state}"), || {
            self.files().into_iter().find(|file| {
                Path::new(file["path"].as_str().unwrap()).ends_with(name) && file["state"] == state
            })
        })
    }

    pub fn dead_letter_topic(&self) -> String {
        format!("{}.dlq", self.topic)
    }

    pub fn progress_topic(&self) -> String {
        format!("{}.progress", self.topic)
    }

    pub fn records(&self) -> Vec<Value> {
        self.kafka.read_json(&self.topic)
    }

    pub fn dead_letters(&self) -> Vec<Value> {
        self.kafka.read_json(&self.dead_letter_topic())
    }

    /// Waits for at least `count` records, and returns all there are.
    #[track_caller]
    pub fn await_records(&self, count: usize) -> Vec<Value> {
        self.kafka.await_json(&self.topic, count)
    }

    /// Waits for the records with these ids, and checks that the topic holds just those, in order.
    #[track_caller]
    pub fn expect_ids(&self, expected: impl IntoIterator<Item = u64>) {
        let expected: Vec<_> = expected.into_iter().collect();
        assert_same(&ids(&self.await_records(expected.len())), expected);
    }

    /// Like `expect_ids`, for records of several files, which have no order among them.
    #[track_caller]
    pub fn expect_ids_in_any_order(&self, expected: impl IntoIterator<Item = u64>) {
        let expected = sorted(expected.into_iter().collect());
        assert_same(&sorted(ids(&self.await_records(expected.len()))), expected);
    }

    /// Adds a pipeline that reads the directory `NAME` beside the inbox, and returns its topic.
    pub fn add_neighbour(&self, name: &str) -> String {
        let topic = format!("{}-{name}", self.topic);
        fs::create_dir_all(self.directory().join(name)).unwrap();
        self.set_global(&format!("[pipelines.{name}]\nsource = '{name}'\ntopic = '{topic}'"));
        topic
    }

    #[track_caller]
    pub fn await_dead_letters(&self, count: usize) -> Vec<Value> {
        self.kafka.await_json(&self.dead_letter_topic(), count)
    }
}

/// `TAILSIFT_TEST_BINARY` names another build, to see that a test fails without its fix.
pub fn binary() -> PathBuf {
    std::env::var_os("TAILSIFT_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_tailsift").into()).into()
}

fn merge(base: &mut Table, changes: Table) {
    for (key, change) in changes {
        match (base.get_mut(&key), change) {
            (Some(toml::Value::Table(inner)), toml::Value::Table(change)) => merge(inner, change),
            (_, change) => _ = base.insert(key, change),
        }
    }
}

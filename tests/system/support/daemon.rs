//! A running `tailsift run`, seen through its HTTP listener.

use std::ops::{Deref, DerefMut};
use std::process::Command;
use std::thread;
use std::time::Duration;

use super::{Metrics, Pipeline, Process, eventually, eventually_some, free_address, http};

/// Signals and the log are those of the `Process`.
pub struct Daemon {
    process: Process,
    pub address: String,
}

impl Daemon {
    /// Adds a listener on a free port to a `run` command, and starts it without waiting.
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let address = free_address();
        command.arg("--set").arg(format!("http.listen=\"{address}\""));
        Self::spawn_at(command, address)
    }

    /// Like `spawn`, for a command that already listens on `address`.
    #[track_caller]
    pub fn spawn_at(command: &mut Command, address: String) -> Self {
        Self { process: Process::spawn(command), address }
    }

    /// Starts two nodes on shared directories. The first gets the lanes, and keeps them.
    #[track_caller]
    pub fn owner_and_standby(pipeline: &Pipeline) -> [Self; 2] {
        let start = |node, log_text| {
            let mut daemon = Self::spawn(&mut pipeline.command(&["run", "--set", node]));
            daemon.await_log(log_text);
            daemon.await_ready();
            daemon
        };
        let owner = start("node=one", "reading ");
        let standby = start("node=two", "standing by");
        assert_eq!(standby.lanes_owned(), 0, "the newcomer took a lane");
        [owner, standby]
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// Whether a GET of this path succeeds.
    pub fn answers(&self, path: &str) -> bool {
        http().get(self.url(path)).send().is_ok_and(|response| response.status().is_success())
    }

    #[track_caller]
    pub fn await_ready(&mut self) {
        eventually("the daemon to be ready", || {
            assert!(self.is_running(), "the daemon ended");
            self.answers("/readyz")
        });
    }

    #[track_caller]
    pub fn await_unready(&self) {
        eventually("/readyz to fail", || !self.answers("/readyz"));
        assert!(self.answers("/healthz"), "an outage is no reason to restart the daemon");
    }

    pub fn lanes_owned(&self) -> u64 {
        self.metrics().find("lanes_owned", &[]).unwrap_or_default() as u64
    }

    #[track_caller]
    pub fn metrics(&self) -> Metrics {
        let response = eventually_some("/metrics", || http().get(self.url("/metrics")).send().ok());
        Metrics { text: response.error_for_status().unwrap().text().unwrap() }
    }

    /// Waits until `Metrics::sum` is at least `least`, and returns it.
    #[track_caller]
    pub fn await_metric(&self, name: &str, labels: &[(&str, &str)], least: f64) -> f64 {
        eventually_some(&format!("{name} {labels:?} to reach {least}"), || {
            self.metrics().find(name, labels).filter(|&value| value >= least)
        })
    }

    /// Freezes a busy daemon at a moment when it has a transaction open on the pipeline's topic.
    #[track_caller]
    pub fn freeze_in_transaction(&mut self, pipeline: &Pipeline) {
        let is_open = pipeline.kafka.open_transaction_probe(&pipeline.topic);
        eventually("an open transaction", || {
            if !(0..100).any(|_| is_open()) {
                return false;
            }
            self.freeze();
            // A commit that was already on its way would still close it.
            thread::sleep(Duration::from_millis(200));
            let is_caught = is_open();
            if !is_caught {
                self.wake();
            }
            is_caught
        });
    }
}

impl Deref for Daemon {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Daemon {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}

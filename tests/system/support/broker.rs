//! A Kafka broker that belongs to one test, which may therefore stop or freeze it.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::{Kafka, Process, eventually, free_ports, repository};

pub struct Broker {
    process: Option<Process>,
    directory: TempDir,
    port: u16,
    secure: bool,
}

impl Broker {
    /// A broker with an address, not yet started.
    pub fn stopped() -> Self {
        let directory = TempDir::new().unwrap();
        Self { process: None, directory, port: free_ports(4), secure: false }
    }

    pub fn started() -> Self {
        let mut broker = Self::stopped();
        broker.start();
        broker
    }

    /// A running broker with the TLS, SASL and ACLs that `tests/servers/kafka` describes.
    pub fn secured() -> Self {
        Self::secured_after(|_| {})
    }

    /// Like `secured`, but `prepare` can configure it before it starts.
    pub fn secured_after(prepare: impl FnOnce(&Self)) -> Self {
        let mut broker = Self { secure: true, ..Self::stopped() };
        prepare(&broker);
        broker.start();
        broker
    }

    /// The plain listener.
    pub fn kafka(&self) -> Kafka {
        Kafka { address: format!("127.0.0.1:{}", self.port) }
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// Sets lines of `server.properties` for its next start.
    pub fn configure(&self, properties: &str) {
        fs::write(self.directory().join("overrides.properties"), properties).unwrap();
    }

    /// Starts it with the data it had, and waits until it serves.
    pub fn start(&mut self) {
        self.spawn();
        self.await_started();
    }

    pub(super) fn spawn(&mut self) {
        let mut command = Command::new(repository("tests/servers/kafka"));
        command.arg(self.directory()).arg(self.port.to_string());
        command.args(self.secure.then_some("secure"));
        self.process = Some(Process::spawn(&mut command));
    }

    pub(super) fn await_started(&mut self) {
        let process = self.process();
        eventually("the broker to start", || {
            assert!(process.is_running(), "the broker ended");
            process.log().contains("Kafka Server started")
        });
    }

    /// For killing, freezing and waking it.
    pub fn process(&mut self) -> &mut Process {
        self.process.as_mut().expect("the broker was never started")
    }
}

//! A Kafka broker that belongs to one test, which may therefore stop or freeze it.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::{Kafka, Process, eventually, free_ports, repository};

/// A version of Kafka that `tests/run` installs.
#[derive(Clone, Copy)]
pub enum Release {
    Kafka4,
    /// It has only the first transaction protocol, in which a commit does not change the epoch.
    Kafka3,
}

impl Release {
    /// For a test that leaves its broker alone. The address serves while the `Broker` is kept.
    pub fn kafka(self) -> (Kafka, Option<Broker>) {
        match self {
            Self::Kafka4 => (Kafka::shared(), None),
            Self::Kafka3 => {
                let broker = Broker::of(self);
                (broker.kafka(), Some(broker))
            }
        }
    }

    /// Its directory in the cache, and the line of its log that proves the version.
    fn installation(self) -> (&'static str, &'static str) {
        match self {
            Self::Kafka4 => ("kafka", "Kafka version: 4."),
            Self::Kafka3 => ("old-kafka", "Kafka version: 3."),
        }
    }
}

/// Makes the tests `kafka_4::NAME` and `kafka_3::NAME` from each function that takes a `Release`.
macro_rules! test_on_each_release {
    ($($name:ident),+ $(,)?) => {
        mod kafka_4 {
            $(#[test] fn $name() { super::$name($crate::support::Release::Kafka4) })+
        }
        mod kafka_3 {
            $(#[test] fn $name() { super::$name($crate::support::Release::Kafka3) })+
        }
    };
}
pub(crate) use test_on_each_release;

pub struct Broker {
    release: Release,
    process: Option<Process>,
    directory: TempDir,
    port: u16,
    secure: bool,
}

impl Broker {
    /// A broker with an address, not yet started.
    pub fn stopped() -> Self {
        let directory = TempDir::new().unwrap();
        let release = Release::Kafka4;
        Self { release, process: None, directory, port: free_ports(4), secure: false }
    }

    pub fn started() -> Self {
        Self::of(Release::Kafka4)
    }

    /// A running broker that may be killed in the middle of a commit. Kafka 4.4.0 can then drop
    /// the commit's markers when it starts again (KAFKA-20734).
    pub fn safe_to_kill() -> Self {
        Self::of(Release::Kafka3)
    }

    /// A running broker of that version.
    pub fn of(release: Release) -> Self {
        let mut broker = Self { release, ..Self::stopped() };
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
        command.env("TAILSIFT_KAFKA_RELEASE", self.release.installation().0);
        self.process = Some(Process::spawn(&mut command));
    }

    pub(super) fn await_started(&mut self) {
        let (_, version) = self.release.installation();
        let process = self.process();
        eventually("the broker to start", || {
            assert!(process.is_running(), "the broker ended");
            process.log().contains("Kafka Server started")
        });
        assert!(process.log().contains(version), "the broker's log lacks {version:?}");
    }

    /// For killing, freezing and waking it.
    pub fn process(&mut self) -> &mut Process {
        self.process.as_mut().expect("the broker was never started")
    }
}

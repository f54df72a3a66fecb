//! The unit file, and what the daemon tells its service manager.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::process::Command;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::support::{Broker, Daemon, Pipeline, TIMEOUT, repository, run};

const UNIT: &str = "systemd/tailsift.service";
const WATCHDOG: Duration = Duration::from_secs(2);

struct Manager {
    socket: UnixDatagram,
}

impl Manager {
    fn start(pipeline: &Pipeline) -> (Self, Daemon) {
        let path = pipeline.directory().join("notify");
        let socket = UnixDatagram::bind(&path).unwrap();
        socket.set_read_timeout(Some(TIMEOUT)).unwrap();
        let mut command = pipeline.command(&["run"]);
        command.env("NOTIFY_SOCKET", path).env("WATCHDOG_USEC", WATCHDOG.as_micros().to_string());
        (Self { socket }, Daemon::spawn(&mut command))
    }

    /// Skips notifications up to the next that has a line which starts like this.
    #[track_caller]
    fn expect(&self, start: &str) {
        let began = Instant::now();
        let mut buffer = [0; 4096];
        while began.elapsed() < TIMEOUT {
            let length = self.socket.recv(&mut buffer).expect(start);
            let notification = String::from_utf8_lossy(&buffer[..length]);
            if notification.lines().any(|line| line.starts_with(start)) {
                return;
            }
        }
        panic!("no {start}");
    }
}

#[test]
fn the_manager_hears_of_readiness_liveness_reloading_and_stopping() {
    let pipeline = Pipeline::with("");
    let (manager, mut daemon) = Manager::start(&pipeline);
    manager.expect("READY=1");
    manager.expect("STATUS=");
    manager.expect("WATCHDOG=1");

    daemon.reload();
    manager.expect("RELOADING=1");
    manager.expect("READY=1");

    // A refused reload must end too, or `systemctl reload` would hang.
    pipeline.set("topik = 'misspelled'");
    daemon.reload();
    manager.expect("RELOADING=1");
    manager.expect("READY=1");

    daemon.terminate();
    manager.expect("STOPPING=1");
}

#[test]
fn a_kafka_outage_does_not_trip_the_watchdog() {
    let pipeline = Pipeline::on(Broker::stopped().kafka(), "");
    let (manager, _daemon) = Manager::start(&pipeline);
    manager.expect("WATCHDOG=1");
    let began = Instant::now();
    while began.elapsed() < 3 * WATCHDOG {
        let last = Instant::now();
        manager.expect("WATCHDOG=1");
        assert!(last.elapsed() < WATCHDOG, "silent for {:?}", last.elapsed());
    }
}

#[test]
fn the_unit_verifies_cleanly() {
    let directory = TempDir::new().unwrap();
    let copy = directory.path().join("tailsift.service");
    let unit = fs::read_to_string(repository(UNIT)).unwrap();
    fs::write(&copy, unit.replace("/usr/bin/tailsift", env!("CARGO_BIN_EXE_tailsift"))).unwrap();
    let verdict = run(Command::new("systemd-analyze").args(["verify", "--man=no"]).arg(copy));
    assert_eq!(verdict.success().stderr, "");
}

/// The values of one of the unit's settings.
fn unit_settings(name: &str) -> Vec<String> {
    let unit = fs::read_to_string(repository(UNIT)).unwrap();
    let values = unit.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix('='));
    values.map(String::from).collect()
}

#[test]
fn the_unit_reloads_with_nothing_but_a_shell() {
    let pipeline = Pipeline::with("");
    let daemon = pipeline.start();
    let command = unit_settings("ExecReload").pop().unwrap();
    let script = command.strip_prefix("/bin/sh -c ").expect(&command).trim_matches('\'');
    let script = script.replace("${MAINPID}", &daemon.id().to_string());
    run(Command::new("/bin/sh").env("PATH", "/nonexistent").args(["-c", &script])).success();
    daemon.await_log("reloaded the configuration");
}

#[test]
fn the_unit_shows_the_real_tmp_and_has_another_place_for_temporary_files() {
    assert_eq!(unit_settings("PrivateTmp"), [""; 0]);
    let folder = unit_settings("CacheDirectory").pop().unwrap();
    assert!(unit_settings("Environment").contains(&format!("TMPDIR=%C/{folder}")));
}

#[test]
fn the_units_exposure_is_at_most_two_and_a_half() {
    let mut analysis = Command::new("systemd-analyze");
    analysis.args(["security", "--offline=true", "--threshold=25"]).arg(repository(UNIT));
    run(&mut analysis).success();
}

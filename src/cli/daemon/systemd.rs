//! What the daemon tells its service manager. Without one, all of it does nothing.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use sd_notify::NotifyState;

use crate::monitor::Monitor;

const STATUS_INTERVAL: Duration = Duration::from_secs(5);

/// The connection to systemd, for readiness, status and the watchdog.
pub struct Systemd {
    interval: Duration,
    next_report: Instant,
}

impl Systemd {
    pub fn new() -> Self {
        let interval = sd_notify::watchdog_enabled()
            .map_or(STATUS_INTERVAL, |timeout| STATUS_INTERVAL.min(timeout / 4));
        Self { interval, next_report: Instant::now() }
    }

    /// Ready does not wait for Kafka: an outage at boot must not fail the unit.
    pub fn ready(&self) {
        notify(&[NotifyState::Ready]);
    }

    pub fn reloading(&self) {
        let states = [NotifyState::Reloading].into_iter().chain(NotifyState::monotonic_usec_now());
        notify(&Vec::from_iter(states));
    }

    pub fn stopping(&self) {
        notify(&[NotifyState::Stopping]);
    }

    /// The watchdog is fed unless a pipeline is stuck, which only a restart can fix.
    pub fn report(&mut self, monitor: &Monitor, is_stuck: bool) {
        if Instant::now() < self.next_report {
            return;
        }
        self.next_report = Instant::now() + self.interval;
        notify(&[NotifyState::Status(&status_line(monitor))]);
        if !is_stuck {
            notify(&[NotifyState::Watchdog]);
        }
    }
}

fn status_line(monitor: &Monitor) -> String {
    let (mut phases, mut published, mut dead_lettered) = (BTreeMap::<&str, usize>::new(), 0, 0);
    for status in monitor.statuses() {
        *phases.entry(status.phase.into()).or_default() += 1;
        published += status.totals.counts.published;
        dead_lettered += status.totals.counts.dead_lettered;
    }
    let phases: Vec<_> = phases.iter().map(|(phase, count)| format!("{count} {phase}")).collect();
    format!(
        "pipelines: {}; records: {published} published, {dead_lettered} dead-lettered",
        phases.join(", ")
    )
}

fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::debug!("cannot notify systemd: {error}");
    }
}

//! When an idle lane commits.
//!
//! A heartbeat keeps the transactional id from expiring, and shows other nodes that this one is
//! alive. It also finds out that the lane was fenced, or that Kafka is away. A process with many
//! lanes sends rare heartbeats, and learns those two things in a way that writes nothing.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::{Outbox, TakeoverCheck};
use crate::kafka::Producer;
use crate::pipeline::{BACKGROUND_READS, Lane, LaneResult};
use crate::tasks;

/// An idle lane goes no longer than this without a sign that it can still commit.
pub const MIN_HEARTBEAT_INTERVAL: Duration = Duration::from_secs(3);
const MAX_HEARTBEAT_INTERVAL: Duration = Duration::from_secs(600);
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// With this interval, a process sends about one heartbeat a second.
pub fn heartbeat_interval(lanes_in_process: u64) -> Duration {
    Duration::from_secs(lanes_in_process).clamp(MIN_HEARTBEAT_INTERVAL, MAX_HEARTBEAT_INTERVAL)
}

/// Waits until the outbox has an item or is closed, or until a heartbeat is due.
pub async fn wait_for_commit(
    lane: &Lane,
    outbox: &Outbox,
    producer: &mut Producer,
    mut takeover_check: Option<&mut TakeoverCheck>,
) -> LaneResult {
    let mut confirmed = Instant::now();
    // Lanes that start together should not stay in step.
    let interval = lane.heartbeat_interval.mul_f64(1.0 - fastrand::f64() / 4.0);
    let heartbeat = confirmed + interval.max(MIN_HEARTBEAT_INTERVAL);
    loop {
        let poll = heartbeat.min(Instant::now() + POLL_INTERVAL);
        if timeout_at(poll, outbox.await_item()).await.is_ok() || poll == heartbeat {
            return Ok(());
        }
        let is_overdue = |confirmed: Instant| confirmed.elapsed() >= MIN_HEARTBEAT_INTERVAL;
        let sign = match &mut takeover_check {
            _ if lane.heartbeat_interval == MIN_HEARTBEAT_INTERVAL => {
                tasks::blocking(|| producer.check_connection()).await.map(|()| None)?
            }
            Some(check) if is_overdue(confirmed) => tokio::select! {
                // A commit begins with the same check.
                () = outbox.await_item() => return Ok(()),
                outcome = BACKGROUND_READS.run(|| check.check(lane)) => outcome.map(|()| Some(Instant::now()))?,
            },
            Some(_) => continue,
            None => producer.held_id_at(&lane.pipeline.kafka).map(Instant::from_std),
        };
        if let Some(time) = sign.filter(|time| *time > confirmed) {
            confirmed = time;
            lane.monitor.pipeline.confirmed();
        }
        if is_overdue(confirmed) {
            return Ok(());
        }
    }
}

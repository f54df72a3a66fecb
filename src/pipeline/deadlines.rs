//! Follows the history topic, and shows the state of a pipeline's deadlines.
//!
//! Every instance does this, whichever lanes it owns. Checkpoints on the progress topic say where
//! the history begins to matter. An old checkpoint gives the same result as a new one, so any
//! instance may store them, and need do so only before the history expires.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use jiff::Timestamp;
use tokio::time::sleep;

use super::{BACKGROUND_READS, Pipeline};
use crate::deadlines::{Expectation, Watch};
use crate::kafka::{ReadUntil, Result, TopicReader};
use crate::monitor::{DeadlineRow, FileRow, PipelineMonitor};
use crate::progress::{
    DeadlineCheckpoint, HistoryEntry, HistoryEvent, ProgressRecord, ProgressState,
};
use crate::tasks;

/// The time between two reads grows by this much for each lane of the process, within limits.
const INTERVAL_PER_LANE: Duration = Duration::from_millis(40);
const MIN_INTERVAL: Duration = Duration::from_millis(500);
const MAX_INTERVAL: Duration = Duration::from_secs(30);
const RETRY_INTERVAL: Duration = Duration::from_secs(5);
const MAX_STORE_INTERVAL: Duration = Duration::from_secs(3600);
/// A file's arrival may be by its server's clock, and its entry's time is by the daemon's.
const MAX_CLOCK_SKEW: Duration = Duration::from_secs(300);

/// The monitor to which the task reports. The task ends once this is empty.
#[derive(Clone)]
struct MonitorSlot(Arc<Mutex<Option<Arc<PipelineMonitor>>>>);

/// The deadlines are shown until this is dropped. That does not wait for the task, which may be
/// waiting for Kafka.
pub struct DeadlineTask(MonitorSlot);

struct Follower {
    pipeline: Arc<Pipeline>,
    watches: Vec<Watch>,
    /// What the progress topic holds, by the expectation's id.
    stored: HashMap<u64, DeadlineCheckpoint>,
    next_store: Instant,
    /// The offset up to which the history topic has been read.
    next_offset: Option<i64>,
    has_read_history: bool,
}

impl DeadlineTask {
    pub fn start(pipeline: &Arc<Pipeline>, monitor: &Arc<PipelineMonitor>, lanes: u64) -> Self {
        let slot = MonitorSlot(Arc::new(Mutex::new(Some(monitor.clone()))));
        let interval = INTERVAL_PER_LANE.mul_f64(lanes as f64).clamp(MIN_INTERVAL, MAX_INTERVAL);
        tasks::spawn(Follower::new(pipeline.clone()).run(slot.clone(), interval));
        Self(slot)
    }
}

impl Drop for DeadlineTask {
    fn drop(&mut self) {
        if let Some(monitor) = self.0.monitor().take() {
            monitor.show_deadlines(Vec::new());
        }
    }
}

impl MonitorSlot {
    fn monitor(&self) -> MutexGuard<'_, Option<Arc<PipelineMonitor>>> {
        self.0.lock().expect("no holder panics")
    }
}

impl Follower {
    fn new(pipeline: Arc<Pipeline>) -> Self {
        Self {
            pipeline,
            watches: Vec::new(),
            stored: HashMap::default(),
            next_store: Instant::now(),
            next_offset: None,
            has_read_history: false,
        }
    }

    /// While Kafka is away, deadlines go on passing: no file can be loaded then either.
    async fn run(mut self, slot: MonitorSlot, interval: Duration) {
        let start = Timestamp::now();
        let mut was_failing = false;
        loop {
            let update = || {
                let now = Timestamp::now();
                (now, self.update(start, now))
            };
            let (now, outcome) = BACKGROUND_READS.run(update).await;
            let rows = self.rows(now);
            match &*slot.monitor() {
                Some(monitor) => monitor.show_deadlines(rows),
                None => return,
            }
            if let (Err(error), false) = (&outcome, was_failing) {
                let pipeline = &*self.pipeline.name;
                tracing::warn!(pipeline, "cannot check the deadlines, and trying again: {error}");
            }
            was_failing = outcome.is_err();
            sleep(if was_failing { RETRY_INTERVAL.max(interval) } else { interval }).await;
        }
    }

    /// Until the history has been read, every file would seem to be missing.
    fn rows(&self, now: Timestamp) -> Vec<DeadlineRow> {
        let watches = self.watches.iter().filter(|_| self.has_read_history);
        watches.map(|watch| watch.status(now)).collect()
    }

    fn update(&mut self, start: Timestamp, now: Timestamp) -> Result {
        if self.watches.is_empty() {
            self.load(start)?;
        }
        self.read_history(now)?;
        self.watches.iter_mut().for_each(|watch| watch.advance(now, self.pipeline.history));
        if Instant::now() >= self.next_store {
            self.store()?;
            self.next_store = Instant::now() + MAX_STORE_INTERVAL.min(self.pipeline.history / 4);
        }
        self.has_read_history = true;
        Ok(())
    }

    /// An expectation without a checkpoint is new, and begins at `start`.
    fn load(&mut self, start: Timestamp) -> Result {
        let pipeline = &*self.pipeline;
        let mut state = ProgressState::without_files(pipeline.name.clone());
        pipeline.progress_log().read(&mut state, ReadUntil::Everything)?;
        self.stored = state.deadlines;
        let watch = |expectation: &Expectation| match self.stored.get(&expectation.id()) {
            Some(checkpoint) => Watch::resume(expectation.clone(), *checkpoint),
            None => Watch::begin(expectation.clone(), start),
        };
        let mut watches = Vec::from_iter(pipeline.expect.iter().map(watch));
        if pipeline.expect.iter().any(|expectation| !self.stored.contains_key(&expectation.id())) {
            // The pipeline may have run without a history until now, and have today's file.
            for (_, position) in pipeline.stored(|_| true)?.positions() {
                if let Some(time) = FileRow::from(&position).delivered() {
                    add_arrival(&mut watches, pipeline, &position.path, time, start);
                }
            }
        }
        self.watches = watches;
        Ok(())
    }

    fn read_history(&mut self, now: Timestamp) -> Result {
        let pipeline = &*self.pipeline;
        let topic = pipeline.topics.history.as_ref().expect("a pipeline with deadlines has one");
        let reader = TopicReader::open(&pipeline.kafka, topic)?;
        // An open transaction of a dead writer can hide entries, so a first read waits for its end.
        let (offset, until) = match self.next_offset.take() {
            Some(offset) => (offset, ReadUntil::Visible),
            None => (self.first_offset(&reader, now)?, ReadUntil::Everything),
        };
        let offset = reader.read(0, offset, until, |item| {
            if let Some(entry) = item.value.and_then(HistoryEntry::parse)
                && entry.pipeline == pipeline.name
                && entry.event == HistoryEvent::Finished
                && entry.counts.read() > 0
            {
                let time = entry.arrived.unwrap_or(entry.time);
                add_arrival(&mut self.watches, pipeline, &entry.path, time, entry.time);
            }
            Result::<()>::Ok(())
        })?;
        self.next_offset = Some(offset);
        Ok(())
    }

    fn first_offset(&self, reader: &TopicReader, now: Timestamp) -> Result<i64> {
        let since = self.watches.iter().map(|watch| watch.checkpoint.deadline);
        reader.offset_at(0, since.fold(now, Ord::min) - MAX_CLOCK_SKEW)
    }

    fn store(&mut self) -> Result {
        let all = self.watches.iter().map(|watch| (watch.expectation.id(), watch.checkpoint));
        let changed = Vec::from_iter(all.filter(|(id, new)| self.stored.get(id) != Some(new)));
        if !changed.is_empty() {
            let record = |(id, new): &_| ProgressRecord::deadline(&self.pipeline.name, *id, new);
            self.pipeline.progress_log().append(&Vec::from_iter(changed.iter().map(record)))?;
            self.stored.extend(changed);
        }
        Ok(())
    }
}

fn add_arrival(
    watches: &mut [Watch],
    pipeline: &Pipeline,
    path: &str,
    time: Timestamp,
    recorded: Timestamp,
) {
    let path_pattern = pipeline.conversion.path_pattern.as_ref();
    let captures = path_pattern.and_then(|pattern| pattern.captures(path));
    for watch in watches {
        if watch.expectation.group.contains(captures.as_ref()) {
            watch.add_arrival(time, recorded);
        }
    }
}

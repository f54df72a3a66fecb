//! Follows the history topic on a thread of its own, and shows the state of a pipeline's deadlines.
//!
//! Every instance does this, whichever lanes it owns. Checkpoints on the progress topic say where
//! the history begins to matter. An old checkpoint gives the same result as a new one, so any
//! instance may store them, and need do so only before the history expires.

use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use jiff::Timestamp;

use super::Pipeline;
use crate::deadlines::{Expectation, Watch};
use crate::kafka::{ReadUntil, Result, TopicReader};
use crate::monitor::{DeadlineRow, FileRow, PipelineMonitor};
use crate::progress::{
    DeadlineCheckpoint, HistoryEntry, HistoryEvent, ProgressRecord, ProgressState,
};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
const RETRY_INTERVAL: Duration = Duration::from_secs(5);
const MAX_STORE_INTERVAL: Duration = Duration::from_secs(3600);
/// A file's arrival may be by its server's clock, and its entry's time is by the daemon's.
const MAX_CLOCK_SKEW: Duration = Duration::from_secs(300);

/// The thread's way to the monitor. Closing it ends the thread.
#[derive(Clone)]
struct Outlet(Arc<Mutex<Option<Arc<PipelineMonitor>>>>);

/// The deadlines are shown until this is dropped. That does not wait for the thread, which may be
/// waiting for Kafka.
pub struct DeadlineThread(Outlet);

struct Follower {
    pipeline: Arc<Pipeline>,
    watches: Vec<Watch>,
    /// What the progress topic holds, by the expectation's id.
    stored: HashMap<u64, DeadlineCheckpoint>,
    next_store: Instant,
    /// The history topic, and the offset up to which it has been read.
    history: Option<(TopicReader, i64)>,
    has_read_history: bool,
}

impl DeadlineThread {
    pub fn start(pipeline: &Arc<Pipeline>, monitor: &Arc<PipelineMonitor>) -> Self {
        let outlet = Outlet(Arc::new(Mutex::new(Some(monitor.clone()))));
        let (follower, own_outlet) = (Follower::new(pipeline.clone()), outlet.clone());
        let thread = thread::Builder::new().name("deadlines".into());
        thread.spawn(move || follower.run(&own_outlet)).expect("the system has room for a thread");
        Self(outlet)
    }
}

impl Drop for DeadlineThread {
    fn drop(&mut self) {
        if let Some(monitor) = self.0.monitor().take() {
            monitor.show_deadlines(Vec::new());
        }
    }
}

impl Outlet {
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
            history: None,
            has_read_history: false,
        }
    }

    /// While Kafka is away, deadlines go on passing: no file can be loaded then either.
    fn run(mut self, outlet: &Outlet) {
        let start = Timestamp::now();
        let mut was_failing = false;
        loop {
            let now = Timestamp::now();
            let outcome = self.update(start, now);
            let rows = self.rows(now);
            match &*outlet.monitor() {
                Some(monitor) => monitor.show_deadlines(rows),
                None => return,
            }
            if let (Err(error), false) = (&outcome, was_failing) {
                let pipeline = &*self.pipeline.name;
                tracing::warn!(pipeline, "cannot check the deadlines, and trying again: {error}");
            }
            was_failing = outcome.is_err();
            thread::sleep(if was_failing { RETRY_INTERVAL } else { POLL_INTERVAL });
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
        // An open transaction of a dead writer can hide entries, so a first read waits for its end.
        let ((reader, offset), until) = match self.history.take() {
            Some(history) => (history, ReadUntil::Visible),
            None => (self.open_history(now)?, ReadUntil::Everything),
        };
        let pipeline = &*self.pipeline;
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
        self.history = Some((reader, offset));
        Ok(())
    }

    fn open_history(&self, now: Timestamp) -> Result<(TopicReader, i64)> {
        let Pipeline { kafka, topics, .. } = &*self.pipeline;
        let topic = topics.history.as_ref().expect("a pipeline with deadlines has a history");
        let reader = TopicReader::open(kafka, topic)?;
        let since = self.watches.iter().map(|watch| watch.checkpoint.deadline);
        let offset = reader.offset_at(0, since.fold(now, Ord::min) - MAX_CLOCK_SKEW)?;
        Ok((reader, offset))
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

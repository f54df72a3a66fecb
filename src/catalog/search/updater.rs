//! The thread that keeps one pipeline's index up to date.

use std::sync::mpsc::{Receiver, SyncSender, TrySendError, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::index::Index;
use crate::catalog::history;
use crate::kafka::{LogItem, ProgressLog, ReadUntil, TopicReader};
use crate::pipeline::Pipeline;

/// A search waits this long for the index to catch up, and then takes what there is.
const CATCH_UP_TIMEOUT: Duration = Duration::from_millis(400);
const IDLE_TIMEOUT: Duration = Duration::from_secs(10 * 60);
/// Expired entries stay in an index, so one that is always in use must be made anew.
const MAX_AGE: Duration = Duration::from_secs(24 * 60 * 60);
const MAX_REQUESTS: usize = 64;

/// An index, and the means to wait until it has caught up.
pub type Requested = (Arc<Mutex<Index>>, CaughtUp);

pub struct CaughtUp(Receiver<()>);

impl CaughtUp {
    /// Whether the index holds all that was committed before the request.
    pub fn wait(self) -> bool {
        self.0.recv_timeout(CATCH_UP_TIMEOUT).is_ok()
    }
}

/// The thread owns the index, and ends when this is dropped.
pub struct IndexHandle {
    index: Weak<Mutex<Index>>,
    requests: SyncSender<SyncSender<()>>,
    _alive: Arc<()>,
}

impl IndexHandle {
    pub fn start(pipeline: Arc<Pipeline>) -> (Requested, Self) {
        let index = Arc::new(Mutex::new(Index::new(pipeline.clone())));
        let (requests, received) = sync_channel(MAX_REQUESTS);
        let alive = Arc::new(());
        let updater = Updater {
            pipeline,
            index: index.clone(),
            handle: Arc::downgrade(&alive),
            progress: None,
            history: None,
        };
        let handle = Self { index: Arc::downgrade(&index), requests, _alive: alive };
        let requested = handle.request().expect("the updater exists");
        let thread = thread::Builder::new().name("search".into());
        if let Err(error) = thread.spawn(move || updater.run(&received)) {
            lock(&index).error = Some(format!("cannot start a thread: {error}"));
        }
        (requested, handle)
    }

    /// Nothing once the thread has ended.
    pub fn request(&self) -> Option<Requested> {
        let (done, caught_up) = sync_channel(1);
        match self.requests.try_send(done) {
            Err(TrySendError::Disconnected(_)) => None,
            Ok(()) | Err(TrySendError::Full(_)) => {
                Some((self.index.upgrade()?, CaughtUp(caught_up)))
            }
        }
    }
}

struct Updater {
    pipeline: Arc<Pipeline>,
    index: Arc<Mutex<Index>>,
    handle: Weak<()>,
    /// Nothing until the topic exists.
    progress: Option<(TopicReader, ProgressLog)>,
    history: Option<Follower>,
}

/// A topic, and the offset to go on from.
struct Follower {
    reader: TopicReader,
    next_offset: i64,
}

impl Updater {
    fn run(mut self, requests: &Receiver<SyncSender<()>>) {
        let began = Instant::now();
        while began.elapsed() < MAX_AGE
            && let Ok(first) = requests.recv_timeout(IDLE_TIMEOUT)
            && self.handle.strong_count() > 0
        {
            let waiting = Vec::from_iter([first].into_iter().chain(requests.try_iter()));
            let outcome = self.read_positions().and_then(|()| self.read_history());
            lock(&self.index).error = outcome.err().map(|error| format!("{error:#}"));
            for done in waiting {
                // The search may have stopped waiting.
                let _ = done.send(());
            }
        }
    }

    fn read_positions(&mut self) -> Result<()> {
        if self.progress.is_none() {
            let log = self.pipeline.progress_log();
            let reader = log.open()?;
            self.progress = (reader.partitions()? > 0).then_some((reader, log));
        }
        let Some((reader, log)) = &mut self.progress else { return Ok(()) };
        let apply = |partition, item: LogItem| {
            check_in_use(&self.handle)?;
            Ok(lock(&self.index).positions.apply_from(partition, item.key, item.value)?)
        };
        let wanted = || lock(&self.index).positions.wanted_partitions();
        log.visit(reader, ReadUntil::Visible, apply, wanted)
    }

    fn read_history(&mut self) -> Result<()> {
        let pipeline = &*self.pipeline;
        if let (None, Some(topic)) = (&self.history, &pipeline.topics.history) {
            let reader = TopicReader::open(&pipeline.kafka, topic)?;
            let is_there =
                history::is_history(pipeline, &reader).context("only positions are searched")?;
            self.history = is_there.then(|| Follower::new(reader));
        }
        let Some(history) = &mut self.history else { return Ok(()) };
        history.catch_up(&self.handle, |item| {
            let value = item.value.unwrap_or_default();
            let entry = history::file_entry(pipeline, value);
            match entry.filter(|entry| pipeline.is_here(&entry.node)) {
                Some(entry) => lock(&self.index).history.add(&entry, value),
                None => Ok(()),
            }
            .context("cannot write the index of the history; check that TMPDIR has room")
        })
    }
}

impl Follower {
    fn new(reader: TopicReader) -> Self {
        Self { reader, next_offset: 0 }
    }

    /// After an error, the next call goes on with the record that was not applied.
    fn catch_up(
        &mut self,
        handle: &Weak<()>,
        mut apply: impl FnMut(LogItem) -> Result<()>,
    ) -> Result<()> {
        self.next_offset = self.reader.read(0, self.next_offset, ReadUntil::Visible, |item| {
            check_in_use(handle)?;
            apply(item)?;
            self.next_offset = item.offset + 1;
            anyhow::Ok(())
        })?;
        Ok(())
    }
}

fn check_in_use(handle: &Weak<()>) -> Result<()> {
    ensure!(handle.strong_count() > 0, "the index is no longer in use");
    Ok(())
}

fn lock(index: &Mutex<Index>) -> MutexGuard<'_, Index> {
    index.lock().expect("no holder panics")
}

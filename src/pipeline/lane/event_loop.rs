//! One attempt at running a lane: the loop that feeds the tracker and carries out what it decides.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::mpsc::{Receiver, channel};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::events::Event;
use super::history::HistoryIndex;
use super::job_settings::job_context;
use super::lister::{Listener, Lister};
use super::stores::{stored_guesses, stored_types};
use super::workers::Workers;
use crate::monitor::PipelinePhase;
use crate::pipeline::commit::{CommitItem, Committer, MIN_HEARTBEAT_INTERVAL, Outbox};
use crate::pipeline::startup::Ownership;
use crate::pipeline::{
    Lane, LaneError, LaneResult, RunResult, UnfinishedFiles, catch_panic, catch_task_panic,
};
use crate::progress::{FileState, FirstRun, ProgressRecord};
use crate::reader::ReaderContext;
use crate::source::ListingExtent;
use crate::tasks;
use crate::tracker::{Action, Checkpoints, Job, JobContext, Tracker};

/// A listing waits while the lanes of a bucket have this many objects queued between them.
const MAX_QUEUED_OBJECTS: usize = 100_000;
const EVENT_CAPACITY: usize = 256;
/// The longest that the loop sleeps after an event or beside a job.
const MAX_BUSY_SLEEP: Duration = Duration::from_millis(100);
/// The tracker's timers go by the wall clock, which can jump.
const MAX_IDLE_SLEEP: Duration = Duration::from_secs(30);
/// A file that is written without pause is looked at this often.
const HINT_INTERVAL: Duration = Duration::from_millis(10);
const STATS_INTERVAL: Duration = Duration::from_millis(200);
/// Counting the files is followed by a pause of this many times its length.
const STATS_PAUSE_FACTOR: u32 = 100;
/// A backlog of this many jobs leaves enough freed memory to be worth returning to the system.
const JOBS_BETWEEN_RELEASES: usize = 10_000;
/// How long the jobs of a failed attempt get to end, before the next one touches their files.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

/// Runs until `stop` or an error. A lane that stops when idle also ends once all is committed.
pub async fn run(
    lane: &Arc<Lane>,
    lister: &Arc<Lister>,
    history: &Arc<HistoryIndex>,
    ownership: Ownership,
    stop: &CancellationToken,
) -> RunResult {
    let mut event_loop = tasks::blocking(|| start(lane, lister, history, ownership)).await;
    let outcome = event_loop.run(stop).await;
    lane.monitor.liveness.suspend();
    tasks::blocking(|| event_loop.shut_down(outcome)).await
}

fn start(
    lane: &Arc<Lane>,
    lister: &Arc<Lister>,
    history: &Arc<HistoryIndex>,
    ownership: Ownership,
) -> EventLoop {
    let Ownership { publisher, mut conversion, state, log, takeover_check, first_run, skipping } =
        ownership;
    lane.monitor.pipeline.note_last_file(state.last_file);
    let paced_bytes = lane.rate_limit.as_ref().map_or(usize::MAX, |limit| limit.block_bytes());
    conversion.limits.block_bytes = lane.limits().block_bytes().min(paced_bytes);
    let types = stored_types(&state, log);
    let outbox = Arc::new(Outbox::new(lane.rate_limit.clone()));
    let guesses = stored_guesses(&state, outbox.clone());
    let reader_context =
        ReaderContext::new(Arc::new(conversion), types, guesses, lane.process.parsers.clone());
    let context = job_context(lane, reader_context, publisher.topics(), &state, history);
    let mut tracker =
        Tracker::new(context.settings.clone(), skipping, Timestamp::now(), fastrand::Rng::new());
    let mut checkpoints = Checkpoints::default();
    for (id, position) in state.files.into_values().flatten() {
        let position = position.unpack();
        if state.rewound.contains(&id) {
            tracker.rewind(position);
        } else {
            checkpoints.restore(&position);
            tracker.restore(Box::new(position));
        }
    }

    let (sender, events) = channel(EVENT_CAPACITY);
    let event_loop = EventLoop {
        lane: lane.clone(),
        tracker,
        context: Arc::new(context),
        outbox,
        events,
        history: history.clone(),
        lister: lister.clone(),
        listener: Listener::new(lane.number, sender),
        workers: Workers::new(lane.source.is_service(), lane.process.parsers.threads()),
        skipping_since: first_run.clone().filter(|first_run| first_run.skipping),
        has_listed: false,
        is_ready: false,
        committed_bytes: 0,
        jobs_since_release: 0,
        next_hints: Instant::now(),
        next_stats: Instant::now(),
        has_changes: true,
        source_errors: BTreeSet::new(),
    };
    if let Some(first_run) = &first_run {
        event_loop.store_first_run(first_run);
    }
    // Another node's first run must know how long to wait for a sign of this one.
    let said = state.heartbeat_intervals.get(&lane.scope).copied();
    if said.map_or(MIN_HEARTBEAT_INTERVAL, Duration::from_secs) < lane.heartbeat_interval {
        event_loop.outbox.push(CommitItem::ProgressRecord(lane.heartbeat()));
    }
    let last_columns = state.last_columns.get(&(lane.scope.clone(), lane.number)).cloned();
    let committer =
        Committer::new(lane.clone(), publisher, takeover_check, checkpoints, last_columns);
    event_loop.start_committer(committer);
    lister.join(event_loop.listener.clone());
    event_loop
}

struct EventLoop {
    lane: Arc<Lane>,
    tracker: Tracker,
    context: Arc<JobContext>,
    outbox: Arc<Outbox>,
    events: Receiver<Event>,
    history: Arc<HistoryIndex>,
    lister: Arc<Lister>,
    listener: Arc<Listener>,
    workers: Workers,
    /// It is set until `start = "end"` has skipped all that existed.
    skipping_since: Option<FirstRun>,
    has_listed: bool,
    is_ready: bool,
    committed_bytes: u64,
    jobs_since_release: usize,
    next_hints: Instant,
    next_stats: Instant,
    has_changes: bool,
    /// What could not be listed, read or moved. Only a lane that stops when idle keeps this.
    source_errors: BTreeSet<Arc<str>>,
}

impl EventLoop {
    fn start_committer(&self, committer: Committer) {
        let (outbox, listener) = (self.outbox.clone(), self.listener.clone());
        tasks::spawn(async move {
            let on_commit = |committed| listener.send(Event::Committed(committed));
            let outcome = catch_task_panic(committer.run(&outbox, on_commit)).await;
            let event = outcome.map_or_else(Event::Failed, |()| Event::Drained);
            tasks::blocking(|| listener.send(event)).await;
        });
    }

    /// While no job runs, the loop has no thread.
    async fn run(&mut self, stop: &CancellationToken) -> LaneResult {
        let mut sleep = Duration::ZERO;
        while !self.is_done()
            && let Some(event) = stop.run_until_cancelled(timeout(sleep, self.events.recv())).await
        {
            sleep = tasks::blocking(|| self.run_while_busy(event.ok().flatten(), stop)).await?;
        }
        Ok(())
    }

    /// Returns how long the loop may sleep then.
    fn run_while_busy(
        &mut self,
        mut event: Option<Event>,
        stop: &CancellationToken,
    ) -> LaneResult<Duration> {
        loop {
            let sleep = self.step(event)?;
            if stop.is_cancelled() || self.workers.is_idle() && self.events.is_empty() {
                self.lane.monitor.liveness.suspend();
                self.history.close_idle_reader();
                return Ok(sleep);
            }
            event = self.next_event(sleep.min(MAX_BUSY_SLEEP));
        }
    }

    fn next_event(&mut self, max_wait: Duration) -> Option<Event> {
        let wait = async { timeout(max_wait, self.events.recv()).await };
        tasks::block_on(wait).ok().flatten()
    }

    /// Returns how soon the next step is due, if no event comes first.
    fn step(&mut self, event: Option<Event>) -> LaneResult<Duration> {
        let max_sleep = if event.is_some() { MAX_BUSY_SLEEP } else { MAX_IDLE_SLEEP };
        self.tracker.set_time(Timestamp::now());
        event.into_iter().try_for_each(|event| self.handle(event))?;
        if !self.tracker.is_waiting_for_source() {
            self.lane.monitor.liveness.beat();
        }
        let next_hints = self.take_hints();
        self.tracker.tick();
        self.dispatch()?;
        let next_tick = self.tracker.next_tick();
        let next_tick = next_tick
            .map(|time| Timestamp::now().duration_until(time).try_into().unwrap_or_default());
        self.report_readiness();
        if self.has_read_all() {
            self.outbox.set_complete();
        }
        if self.has_changes && Instant::now() >= self.next_stats {
            self.update_stats();
        }
        let next_stats =
            self.has_changes.then(|| self.next_stats.saturating_duration_since(Instant::now()));
        Ok([next_hints, next_tick, next_stats].into_iter().flatten().fold(max_sleep, Duration::min))
    }

    /// A first run under `start = "end"` is ready once it knows what there is to skip.
    fn report_readiness(&mut self) {
        let knows_files = self.has_listed && !self.tracker.is_finding_files();
        if !self.is_ready && (self.skipping_since.is_none() || knows_files) {
            self.is_ready = true;
            self.lane.monitor.enter(PipelinePhase::Running);
        }
    }

    fn has_read_all(&self) -> bool {
        self.lane.process.mode.stops_when_idle && self.tracker.is_idle()
    }

    fn is_done(&self) -> bool {
        self.has_read_all() && self.committed_bytes == self.outbox.bytes_in()
    }

    fn handle(&mut self, event: Event) -> LaneResult {
        let is_heartbeat =
            matches!(&event, Event::Committed((positions, _)) if positions.is_empty());
        self.has_changes |= !is_heartbeat && !matches!(event, Event::Listed(_));
        match event {
            Event::Hinted | Event::Drained => {}
            Event::Listed(entries) => {
                entries.into_iter().for_each(|entry| self.tracker.listed(entry))
            }
            Event::SourceMissing => self.tracker.suspend_skipping(),
            Event::ListedAllReadable => self.tracker.end_skipping(),
            Event::ListingEnded(extent, errors) => {
                self.tracker.listing_ended(extent, errors.is_empty());
                if extent == ListingExtent::Everything {
                    self.lane.monitor.pipeline.listed(&errors);
                    errors.into_iter().for_each(|error| self.remember_error(error.into()));
                    self.has_listed = true;
                }
            }
            Event::JobEnded(kind, report) => {
                self.workers.job_ended(kind);
                self.tracker.finish(report?);
            }
            Event::Committed((positions, bytes)) => {
                self.committed_bytes += bytes;
                positions.iter().for_each(|position| self.tracker.committed(position));
            }
            Event::Failed(error) => return Err(error),
        }
        Ok(())
    }

    /// Returns how soon to come back for hints that have to wait.
    fn take_hints(&mut self) -> Option<Duration> {
        let mut hints = Some(self.listener.hints.lock().expect("no holder panics"))
            .filter(|hints| !hints.is_empty())?;
        if let Some(wait) = self.next_hints.checked_duration_since(Instant::now()) {
            return Some(wait);
        }
        let paths = std::mem::take(&mut *hints);
        drop(hints);
        paths.into_iter().for_each(|path| self.tracker.notice(path));
        self.next_hints = Instant::now() + HINT_INTERVAL;
        self.has_changes = true;
        None
    }

    /// What the tracker stores about a file must reach the outbox before any later job's updates.
    fn dispatch(&mut self) -> LaneResult {
        while let Some(job) = self.tracker.next_job(|kind| self.workers.has_room(kind)) {
            self.apply_actions()?;
            self.start(job);
        }
        // Under strict order no object is read before the listing has ended.
        let queued = self.tracker.queued() * usize::from(self.lane.pipeline.lanes);
        let is_overloaded = self.lane.source.is_service()
            && !self.context.settings.is_strict_order
            && queued > MAX_QUEUED_OBJECTS;
        self.listener.is_overloaded.store(is_overloaded, Ordering::Relaxed);
        self.apply_actions()
    }

    fn apply_actions(&mut self) -> LaneResult {
        for action in self.tracker.take_actions() {
            match action {
                Action::Store(update) => self.outbox.push(CommitItem::Update(update)),
                Action::Forget(id) => self.outbox.push(CommitItem::Forget(id)),
                Action::Lost(path, bytes) => self.lane.monitor.pipeline.lost(&path, bytes),
                Action::Late(path) => self.lane.monitor.pipeline.sent_late(&path),
                Action::Error(path, reason) => {
                    self.lane.monitor.pipeline.file_error(path.clone(), &reason);
                    self.remember_error(path);
                }
                Action::ListAgain => self.lister.join(self.listener.clone()),
                Action::Halt(reason) => return Err(LaneError::Halted(reason)),
            }
        }
        Ok(())
    }

    fn start(&mut self, job: Job) {
        let (context, outbox) = (self.context.clone(), self.outbox.clone());
        let listener = self.listener.clone();
        let kind = job.kind;
        self.jobs_since_release += 1;
        self.workers.spawn(kind, move || {
            let sink = &mut |update| outbox.send(CommitItem::Update(Box::new(update)));
            listener.send(Event::JobEnded(kind, catch_panic(|| Ok(job.run(&context, sink)))));
        });
    }

    fn remember_error(&mut self, subject: Arc<str>) {
        if self.lane.process.mode.stops_when_idle {
            self.source_errors.insert(subject);
        }
    }

    fn update_stats(&mut self) {
        let began = Instant::now();
        self.lane.monitor.show(self.tracker.file_stats());
        self.end_skipping();
        self.release_memory();
        self.next_stats = Instant::now() + STATS_INTERVAL.max(began.elapsed() * STATS_PAUSE_FACTOR);
        self.has_changes = false;
    }

    /// The allocator returns memory only while it is in use, which an idle daemon's is not.
    fn release_memory(&mut self) {
        if self.jobs_since_release >= JOBS_BETWEEN_RELEASES && self.tracker.queued() == 0 {
            self.jobs_since_release = 0;
            mimalloc::collect(true);
        }
    }

    fn end_skipping(&mut self) {
        if let Some(first_run) = self.skipping_since.take_if(|_| !self.tracker.is_skipping()) {
            self.store_first_run(&FirstRun { skipping: false, ..first_run });
        }
    }

    fn store_first_run(&self, first_run: &FirstRun) {
        let record = ProgressRecord::first_run(&self.lane.scope, self.lane.number, first_run);
        self.outbox.push(CommitItem::ProgressRecord(record));
    }

    /// Commits what has been read, unless it is committing that failed.
    fn shut_down(mut self, mut outcome: LaneResult) -> RunResult {
        if outcome.is_ok() && self.is_done() {
            for (path, reason) in self.tracker.unfinished() {
                self.lane.monitor.pipeline.left_unfinished(&path, reason);
            }
        }
        if outcome.is_ok() {
            self.end_skipping();
        }
        self.lister.leave(&self.listener);
        self.outbox.close();
        let mut is_committing = matches!(outcome, Ok(()) | Err(LaneError::Halted(_)));
        let deadline = Instant::now() + SHUTDOWN_TIMEOUT;
        while is_committing || !self.workers.is_idle() && Instant::now() < deadline {
            match self.next_event(MAX_BUSY_SLEEP) {
                Some(Event::JobEnded(kind, _)) => self.workers.job_ended(kind),
                Some(Event::Drained) => is_committing = false,
                Some(Event::Failed(error)) => (is_committing, outcome) = (false, Err(error)),
                _ => {}
            }
        }
        self.history.close_idle_reader();
        let files = self.tracker.file_stats().files;
        outcome.map(|()| UnfinishedFiles {
            with_source_errors: self.source_errors.len() as u64,
            failed: files[FileState::Failed as usize] + files[FileState::Rejected as usize],
            open: files[FileState::Tailing as usize],
        })
    }
}

/// The other tasks must not outlive the loop, even if it panics.
impl Drop for EventLoop {
    fn drop(&mut self) {
        self.lister.leave(&self.listener);
        self.outbox.close();
        self.lane.monitor.liveness.suspend();
    }
}

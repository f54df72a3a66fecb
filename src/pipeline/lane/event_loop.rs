//! One attempt at running a lane: the loop that feeds the tracker and carries out what it decides.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::events::{Event, Sender};
use super::lister::Listener;
use super::stores::{stored_guesses, stored_types};
use super::workers::Workers;
use crate::monitor::PipelinePhase;
use crate::pipeline::commit::{CommitItem, Committer, Outbox};
use crate::pipeline::context::Lane;
use crate::pipeline::error::contain;
use crate::pipeline::startup::Ownership;
use crate::pipeline::{LaneError, Leftovers};
use crate::progress::{FileState, FirstRun, ProgressRecord};
use crate::reader::{ConversionSettings, ReaderContext, give_way};
use crate::source::ListingExtent;
use crate::tracker::{Action, Checkpoints, Job, JobContext, Tracker};

/// A listing waits while the lanes of a bucket have this many objects queued between them.
const MAX_QUEUED_OBJECTS: usize = 100_000;
const EVENT_CAPACITY: usize = 256;
/// The longest that the loop sleeps, and so how soon it notices a stop.
const TURN: Duration = Duration::from_millis(100);
/// A file that is written without pause is looked at this often.
const HINT_INTERVAL: Duration = Duration::from_millis(10);
const CENSUS_INTERVAL: Duration = Duration::from_millis(200);
/// A census of many files is followed by a pause of this many times its length.
const CENSUS_REST: u32 = 100;
/// A backlog of this many jobs leaves enough freed memory to be worth returning to the system.
const JOBS_BETWEEN_RELEASES: usize = 10_000;
/// How long the jobs of a failed attempt get to end, before the next one touches their files.
const WIND_DOWN: Duration = Duration::from_secs(2);

/// Runs until `stop`, or under `once` until all is committed.
pub fn run(
    lane: &Arc<Lane>,
    mut conversion: ConversionSettings,
    ownership: Ownership,
    stop: &CancellationToken,
) -> Result<Leftovers, LaneError> {
    let Ownership { publisher, ledger, journal, lookout, beginning, skipping } = ownership;
    conversion.limits.block_bytes = lane.allowance.block_bytes();
    let types = stored_types(&lane.pipeline.name, &ledger.types, journal);
    let outbox = Arc::new(Outbox::default());
    let guesses = stored_guesses(&lane.pipeline.name, &ledger, outbox.clone());
    let reader_context =
        ReaderContext::new(Arc::new(conversion), types, guesses, lane.host.parsers.clone());
    let context = lane.job_context(reader_context, publisher.partitions());
    let tracker =
        Tracker::new(context.settings.clone(), skipping, Timestamp::now(), fastrand::Rng::new());
    let (sender, events) = sync_channel(EVENT_CAPACITY);
    let mut turns = Loop::new(lane.clone(), tracker, context, outbox, sender, beginning);
    let mut checkpoints = Checkpoints::default();
    for (id, position) in ledger.files.into_values().flatten() {
        let position = position.unpack();
        if ledger.rewound.contains(&id) {
            turns.tracker.rewind(position);
        } else {
            checkpoints.restore(&position);
            turns.tracker.restore(Box::new(position));
        }
    }

    turns.start_committer(Committer::new(lane.clone(), publisher, lookout, checkpoints));
    lane.lister.join(turns.listener.clone());
    let outcome = turns.run(&events, stop);
    lane.monitor.pulse.rest();
    turns.wind_down(&events, outcome)
}

struct Loop {
    lane: Arc<Lane>,
    tracker: Tracker,
    context: Arc<JobContext>,
    outbox: Arc<Outbox>,
    listener: Arc<Listener>,
    workers: Workers,
    /// Until `start = "end"` has passed over all that existed.
    skipping_since: Option<FirstRun>,
    has_listed: bool,
    is_ready: bool,
    committed_bytes: u64,
    jobs_since_release: usize,
    next_hints: Instant,
    next_census: Instant,
    has_news: bool,
    /// Under `once`, what could not be read.
    troubled: BTreeSet<Arc<str>>,
}

impl Loop {
    fn new(
        lane: Arc<Lane>,
        tracker: Tracker,
        context: JobContext,
        outbox: Arc<Outbox>,
        events: Sender,
        beginning: Option<FirstRun>,
    ) -> Self {
        if let Some(beginning) = &beginning {
            outbox.push(CommitItem::ProgressRecord(ProgressRecord::first_run(
                &lane.scope,
                lane.number,
                beginning,
            )));
        }
        let workers = Workers::new(lane.source.is_service(), lane.host.parsers.threads());
        Self {
            listener: Listener::new(lane.number, events),
            lane,
            tracker,
            context: Arc::new(context),
            outbox,
            workers,
            skipping_since: beginning.filter(|beginning| beginning.skipping),
            has_listed: false,
            is_ready: false,
            committed_bytes: 0,
            jobs_since_release: 0,
            next_hints: Instant::now(),
            next_census: Instant::now(),
            has_news: true,
            troubled: BTreeSet::new(),
        }
    }

    fn start_committer(&self, committer: Committer) {
        let (outbox, events) = (self.outbox.clone(), self.listener.events.clone());
        let run = move || {
            give_way();
            let outcome = contain(|| committer.run(&outbox, &events));
            let _ = events.send(outcome.map_or_else(Event::Failed, |()| Event::Drained));
        };
        let thread = thread::Builder::new().name("commit".into());
        thread.spawn(run).expect("the system has room for a thread");
    }

    fn run(&mut self, events: &Receiver<Event>, stop: &CancellationToken) -> Result<(), LaneError> {
        let mut timeout = Duration::ZERO;
        while !stop.is_cancelled() && !self.is_done() {
            let event = events.recv_timeout(timeout);
            self.tracker.set_time(Timestamp::now());
            event.into_iter().try_for_each(|event| self.handle(event))?;
            if !self.tracker.is_waiting_for_source() {
                self.lane.monitor.pulse.beat();
            }
            let next_hints = self.take_hints();
            self.tracker.tick();
            self.dispatch()?;
            let next_tick = self.tracker.next_tick();
            let next_tick = next_tick
                .map(|time| Timestamp::now().duration_until(time).try_into().unwrap_or_default());
            self.report_readiness();
            if self.has_read_all() {
                self.outbox.mark_complete();
            }
            if self.has_news && Instant::now() >= self.next_census {
                self.take_census();
            }
            timeout = next_hints.into_iter().chain(next_tick).fold(TURN, Duration::min);
        }
        Ok(())
    }

    /// A first run under `start = "end"` is ready once it knows what there is to pass over.
    fn report_readiness(&mut self) {
        let knows_files = self.has_listed && !self.tracker.is_finding_files();
        if !self.is_ready && (self.skipping_since.is_none() || knows_files) {
            self.is_ready = true;
            self.lane.monitor.enter(PipelinePhase::Running);
        }
    }

    fn has_read_all(&self) -> bool {
        self.lane.host.once && self.tracker.is_idle()
    }

    fn is_done(&self) -> bool {
        self.has_read_all() && self.committed_bytes == self.outbox.bytes_in()
    }

    fn handle(&mut self, event: Event) -> Result<(), LaneError> {
        self.has_news |= !matches!(&event, Event::Committed(positions, _) if positions.is_empty())
            && !matches!(event, Event::Listed(_));
        match event {
            Event::Hinted | Event::Drained => {}
            Event::Listed(entries) => {
                entries.into_iter().for_each(|entry| self.tracker.listed(entry))
            }
            Event::ListingEnded(extent, errors) => {
                self.tracker.listing_ended(extent, errors.is_empty());
                if extent == ListingExtent::Everything {
                    errors.into_iter().for_each(|error| self.trouble(error.as_str().into(), error));
                    self.has_listed = true;
                }
            }
            Event::JobEnded(kind, report) => {
                self.workers.job_ended(kind);
                self.tracker.finish(report?);
            }
            Event::Committed(positions, bytes) => {
                self.committed_bytes += bytes;
                positions.iter().for_each(|position| self.tracker.committed(position));
            }
            Event::Failed(failure) => return Err(failure),
        }
        Ok(())
    }

    /// Says how soon to come back for hints that have to wait.
    fn take_hints(&mut self) -> Option<Duration> {
        let mut hints = Some(self.listener.hints.lock().expect("no holder panics"))
            .filter(|hints| !hints.is_empty())?;
        if let Some(wait) = self.next_hints.checked_duration_since(Instant::now()) {
            return Some(wait);
        }
        let paths = std::mem::take(&mut *hints);
        drop(hints);
        paths.into_iter().for_each(|path| self.tracker.notice(path));
        (self.next_hints, self.has_news) = (Instant::now() + HINT_INTERVAL, true);
        None
    }

    /// What the tracker stores about a file must reach the outbox before any later job's updates.
    fn dispatch(&mut self) -> Result<(), LaneError> {
        while let Some(job) = self.tracker.next_job(|kind| self.workers.has_room(kind)) {
            self.act()?;
            self.start(job);
        }
        // Under strict order no object is read before the listing has ended.
        let queued = self.tracker.queued() * usize::from(self.lane.pipeline.lanes);
        let is_swamped = self.lane.source.is_service()
            && !self.context.settings.is_strict_order
            && queued > MAX_QUEUED_OBJECTS;
        self.listener.is_swamped.store(is_swamped, Ordering::Relaxed);
        self.act()
    }

    fn act(&mut self) -> Result<(), LaneError> {
        for action in self.tracker.take_actions() {
            match action {
                Action::Store(update) => self.outbox.push(CommitItem::Update(update)),
                Action::Forget(id) => self.outbox.push(CommitItem::Forget(id)),
                Action::Lost(path, bytes) => self.lane.monitor.pipeline.lost(&path, bytes),
                Action::Late(path) => self.lane.monitor.pipeline.sent_late(&path),
                Action::Error(path, reason) => {
                    self.trouble(path.clone(), format!("{path}: {reason}"))
                }
                Action::ListAgain => self.lane.lister.join(self.listener.clone()),
                Action::Halt(reason) => return Err(LaneError::Halted(reason)),
            }
        }
        Ok(())
    }

    fn start(&mut self, job: Job) {
        let (context, outbox, events) =
            (self.context.clone(), self.outbox.clone(), self.listener.events.clone());
        let kind = job.kind;
        self.jobs_since_release += 1;
        self.workers.spawn(kind, move || {
            let sink = &mut |update| outbox.send(CommitItem::Update(Box::new(update)));
            let _ = events.send(Event::JobEnded(kind, contain(|| Ok(job.run(&context, sink)))));
        });
    }

    fn trouble(&mut self, subject: Arc<str>, message: String) {
        self.lane.monitor.pipeline.source_error(message);
        self.troubled.extend(Some(subject).filter(|_| self.lane.host.once));
    }

    fn take_census(&mut self) {
        let began = Instant::now();
        self.lane.monitor.show(self.tracker.file_stats());
        self.end_skipping();
        self.release_memory();
        (self.next_census, self.has_news) =
            (Instant::now() + CENSUS_INTERVAL.max(began.elapsed() * CENSUS_REST), false);
    }

    /// The allocator returns memory only while it is in use, which an idle daemon's is not.
    fn release_memory(&mut self) {
        if self.jobs_since_release >= JOBS_BETWEEN_RELEASES && self.tracker.queued() == 0 {
            self.jobs_since_release = 0;
            mimalloc::collect(true);
        }
    }

    fn end_skipping(&mut self) {
        if let Some(beginning) = self.skipping_since.take_if(|_| !self.tracker.is_skipping()) {
            let beginning = FirstRun { skipping: false, ..beginning };
            self.outbox.push(CommitItem::ProgressRecord(ProgressRecord::first_run(
                &self.lane.scope,
                self.lane.number,
                &beginning,
            )));
        }
    }

    /// Commits what has been read, unless it is committing that failed.
    fn wind_down(
        mut self,
        events: &Receiver<Event>,
        mut outcome: Result<(), LaneError>,
    ) -> Result<Leftovers, LaneError> {
        if self.is_done() {
            for (path, reason) in self.tracker.unfinished() {
                self.lane.monitor.pipeline.left_unfinished(&path, reason);
            }
        }
        if outcome.is_ok() {
            self.end_skipping();
        }
        self.listener.ended.cancel();
        self.outbox.close();
        let mut is_committing = matches!(outcome, Ok(()) | Err(LaneError::Halted(_)));
        let deadline = Instant::now() + WIND_DOWN;
        while is_committing || !self.workers.is_idle() && Instant::now() < deadline {
            match events.recv_timeout(TURN) {
                Ok(Event::JobEnded(kind, _)) => self.workers.job_ended(kind),
                Ok(Event::Drained) => is_committing = false,
                Ok(Event::Failed(failure)) => (is_committing, outcome) = (false, Err(failure)),
                _ => {}
            }
        }
        let files = self.tracker.file_stats().files;
        let count = |state: FileState| files[state as usize];
        outcome.map(|()| Leftovers {
            troubled: self.troubled.len() as u64,
            failed: count(FileState::Failed),
            open: count(FileState::Tailing),
        })
    }
}

/// The other threads must not outlive the loop, even if it panics.
impl Drop for Loop {
    fn drop(&mut self) {
        self.listener.ended.cancel();
        self.outbox.close();
        self.lane.monitor.pulse.rest();
    }
}

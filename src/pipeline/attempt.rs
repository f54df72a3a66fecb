//! One attempt at running a lane: the loop that feeds the tracker and carries out what it decides.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::committer::Committer;
use super::events::{Event, Sender};
use super::lane::Lane;
use super::lister::Listener;
use super::outbox::{Outbox, Parcel};
use super::ownership::Ownership;
use super::types::stored_types;
use super::{Failure, Leftovers, contain};
use crate::monitor::Phase;
use crate::progress::{Beginning, Note, State};
use crate::reader::give_way;
use crate::reader::{Engine, Pool, Recipe};
use crate::tracker::{Action, Job, Pace, Site, Tracker, Update};

/// A listing waits while the lanes of a bucket have this many objects queued between them.
const MOST_QUEUED_OBJECTS: usize = 100_000;
/// Objects are waited for, and local files are worked on.
const OBJECT_THREADS: usize = 32;
const BULK_THREADS: usize = 4;
/// Quick jobs end faster than the loop could hand them out one by one.
const QUICK_JOBS_QUEUED: usize = 8;
const EVENT_CAPACITY: usize = 256;
/// The longest that the loop sleeps, and so how soon it notices a stop.
const TURN: Duration = Duration::from_millis(100);
/// A file that is written without pause is looked at this often.
const HINT_INTERVAL: Duration = Duration::from_millis(10);
const CENSUS_INTERVAL: Duration = Duration::from_millis(200);
/// A census of many files is followed by a pause of this many times its length.
const CENSUS_REST: u32 = 100;
/// How long the jobs of a failed attempt get to end, before the next one touches their files.
const WIND_DOWN: Duration = Duration::from_secs(2);

/// Runs until `stop`, or under `once` until all is committed.
pub fn run(
    lane: &Arc<Lane>,
    mut recipe: Recipe,
    ownership: Ownership,
    stop: &CancellationToken,
) -> Result<Leftovers, Failure> {
    let Ownership { publisher, ledger, journal, lookout, beginning, skipping } = ownership;
    recipe.limits.block_bytes = lane.allowance.block_bytes();
    let types = stored_types(&lane.pipeline.name, &ledger.types, journal);
    let site =
        lane.site(Engine { recipe: Arc::new(recipe), types, pool: lane.host.parsers.clone() });
    let tracker = Tracker::new(
        lane.source.clone(),
        site.rules.clone(),
        skipping,
        lane.monitor.pulse.clone(),
        fastrand::Rng::new(),
    );
    let (sender, events) = sync_channel(EVENT_CAPACITY);
    let mut turns = Loop::new(lane.clone(), tracker, site, sender, beginning);
    for (id, position) in ledger.files.into_values().flatten() {
        if ledger.void.contains(&id) {
            turns.outbox.push(Parcel::Forget(id));
        } else {
            turns.tracker.restore(Box::new(position.unpack()));
        }
    }

    turns.start_committer(Committer::new(lane.clone(), publisher, lookout));
    lane.lister.join(turns.listener.clone());
    let outcome = turns.run(&events, stop);
    lane.monitor.pulse.rest();
    turns.wind_down(&events, outcome)
}

/// The threads for jobs of one pace.
struct Crew {
    pool: Pool,
    /// Jobs that are running or queued in the pool.
    busy: usize,
    most_busy: usize,
}

impl Crew {
    fn new(pool: Pool, most_queued: usize) -> Self {
        Self { most_busy: pool.threads() + most_queued, pool, busy: 0 }
    }
}

struct Loop {
    lane: Arc<Lane>,
    tracker: Tracker,
    site: Arc<Site>,
    outbox: Arc<Outbox>,
    listener: Arc<Listener>,
    /// By `Pace`.
    crews: [Crew; 2],
    /// Until `start = "end"` has passed over all that existed.
    skipping_since: Option<Beginning>,
    has_listed: bool,
    committed_bytes: u64,
    next_hints: Instant,
    next_census: Instant,
    has_news: bool,
    /// Under `once`, what could not be read.
    troubled: BTreeSet<Arc<str>>,
}

impl Loop {
    fn new(
        lane: Arc<Lane>,
        mut tracker: Tracker,
        site: Site,
        events: Sender,
        beginning: Option<Beginning>,
    ) -> Self {
        let outbox = Arc::new(Outbox::default());
        if let Some(beginning) = &beginning {
            outbox.push(Parcel::Note(Note::beginning(&lane.scope, lane.number, beginning)));
        }
        let threads = if lane.source.is_service() {
            OBJECT_THREADS
        } else {
            lane.host.parsers.threads().clamp(2, 8)
        };
        tracker.set_time(Timestamp::now());
        Self {
            listener: Listener::new(lane.number, events),
            lane,
            tracker,
            site: Arc::new(site),
            outbox,
            crews: [
                Crew::new(Pool::new("read", threads), QUICK_JOBS_QUEUED),
                Crew::new(Pool::giving_way("read", BULK_THREADS), 0),
            ],
            skipping_since: beginning.filter(|beginning| beginning.skipping),
            has_listed: false,
            committed_bytes: 0,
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

    fn run(&mut self, events: &Receiver<Event>, stop: &CancellationToken) -> Result<(), Failure> {
        if self.skipping_since.is_none() {
            self.lane.monitor.enter(Phase::Running);
        }
        let mut patience = Duration::ZERO;
        while !stop.is_cancelled() && !self.is_done() {
            let event = events.recv_timeout(patience);
            self.lane.monitor.pulse.beat();
            self.tracker.set_time(Timestamp::now());
            event.into_iter().try_for_each(|event| self.handle(event))?;
            let next_hints = self.take_hints();
            let next_tick = self
                .tracker
                .tick()
                .map(|time| Timestamp::now().duration_until(time).try_into().unwrap_or_default());
            self.dispatch()?;
            if self.has_read_all() {
                self.outbox.mark_complete();
            }
            if self.has_news && Instant::now() >= self.next_census {
                self.take_census();
            }
            patience = next_hints.into_iter().chain(next_tick).fold(TURN, Duration::min);
        }
        Ok(())
    }

    fn has_read_all(&self) -> bool {
        self.lane.host.once && self.has_listed && self.tracker.is_idle()
    }

    fn is_done(&self) -> bool {
        self.has_read_all() && self.committed_bytes == self.outbox.bytes_in()
    }

    fn handle(&mut self, event: Event) -> Result<(), Failure> {
        self.has_news |= !matches!(&event, Event::Committed(positions, _) if positions.is_empty())
            && !matches!(event, Event::Listed(_));
        match event {
            Event::Hinted | Event::Drained => {}
            Event::Listed(entries) => {
                entries.into_iter().for_each(|entry| self.tracker.listed(entry))
            }
            Event::ListingEnded(errors) => {
                self.tracker.listing_ended(errors.is_empty());
                errors.into_iter().for_each(|error| self.trouble(error.as_str().into(), error));
                self.has_listed = true;
                self.lane.monitor.enter(Phase::Running);
            }
            Event::JobEnded(pace, report) => {
                self.crews[pace as usize].busy -= 1;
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
    fn dispatch(&mut self) -> Result<(), Failure> {
        for pace in [Pace::Quick, Pace::Bulk] {
            while self.crews[pace as usize].busy < self.crews[pace as usize].most_busy
                && let Some(job) = self.tracker.next_job(pace)
            {
                self.act()?;
                self.start(job, pace);
            }
        }
        let queued = self.tracker.queued() * usize::from(self.lane.pipeline.lanes);
        let is_swamped = self.lane.source.is_service() && queued > MOST_QUEUED_OBJECTS;
        self.listener.is_swamped.store(is_swamped, Ordering::Relaxed);
        self.act()
    }

    fn act(&mut self) -> Result<(), Failure> {
        for action in self.tracker.take_actions() {
            match action {
                Action::Store(position) => {
                    let update = Update { position, batch: None, event: None };
                    self.outbox.push(Parcel::Update(Box::new(update)));
                }
                Action::Forget(id) => self.outbox.push(Parcel::Forget(id)),
                Action::Lost(path, bytes) => self.lane.monitor.pipeline.lost(&path, bytes),
                Action::Trouble(path, reason) => {
                    self.trouble(path.clone(), format!("{path}: {reason}"))
                }
                Action::Halt(reason) => return Err(Failure::Halted(reason)),
            }
        }
        Ok(())
    }

    fn start(&mut self, job: Job, pace: Pace) {
        let (site, outbox, events) =
            (self.site.clone(), self.outbox.clone(), self.listener.events.clone());
        let crew = &mut self.crews[pace as usize];
        crew.busy += 1;
        crew.pool.spawn(move || {
            let report = contain(|| {
                Ok(job.run(&site, &mut |update| outbox.send(Parcel::Update(Box::new(update)))))
            });
            let _ = events.send(Event::JobEnded(pace, report));
        });
    }

    fn trouble(&mut self, subject: Arc<str>, message: String) {
        self.lane.monitor.pipeline.source_error(message);
        self.troubled.extend(Some(subject).filter(|_| self.lane.host.once));
    }

    fn take_census(&mut self) {
        let began = Instant::now();
        self.lane.monitor.show(self.tracker.census());
        self.end_skipping();
        (self.next_census, self.has_news) =
            (Instant::now() + CENSUS_INTERVAL.max(began.elapsed() * CENSUS_REST), false);
    }

    fn end_skipping(&mut self) {
        if let Some(beginning) = self.skipping_since.take_if(|_| !self.tracker.is_skipping()) {
            let beginning = Beginning { skipping: false, ..beginning };
            self.outbox.push(Parcel::Note(Note::beginning(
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
        mut outcome: Result<(), Failure>,
    ) -> Result<Leftovers, Failure> {
        if outcome.is_ok() {
            self.end_skipping();
        }
        self.listener.ended.cancel();
        self.outbox.close();
        let mut is_committing = matches!(outcome, Ok(()) | Err(Failure::Halted(_)));
        let deadline = Instant::now() + WIND_DOWN;
        while is_committing
            || self.crews.iter().any(|crew| crew.busy > 0) && Instant::now() < deadline
        {
            match events.recv_timeout(TURN) {
                Ok(Event::JobEnded(pace, _)) => self.crews[pace as usize].busy -= 1,
                Ok(Event::Drained) => is_committing = false,
                Ok(Event::Failed(failure)) => (is_committing, outcome) = (false, Err(failure)),
                _ => {}
            }
        }
        let files = self.tracker.census().files;
        let count = |state: State| files[state as usize];
        outcome.map(|()| Leftovers {
            troubled: self.troubled.len() as u64,
            failed: count(State::Failed),
            open: count(State::Tailing),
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

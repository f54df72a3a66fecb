//! Runs the tracker as a lane does, in any order that its threads could, and crashes it.

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;

use super::Scenario;
use super::disk::{DiskStep, SharedDisk};
use super::memory::Memory;
use super::model::{Delivered, label};
use crate::format::{Format, FormatType};
use crate::output::{Output, OutputType};
use crate::progress::{Owner, Position, ProgressRecord, ProgressState, Scope};
use crate::reader::{ConversionSettings, ReaderContext, ThreadPool};
use crate::record::FileId;
use crate::schema::Schema;
use crate::source::{Entry, ListingExtent};
use crate::tracker::jobs::JobTask;
use crate::tracker::{
    Acceptance, Action, BadLimit, Checkpoints, Job, JobContext, JobKind, JobReport, RunPolicy,
    Skipping, Tracker, TrackerSettings, Update,
};

/// Enough for an unseen copy to settle, for a retry, and for two listings after that.
const SCANS_TO_CATCH_UP: usize = 7;
const MAX_JOBS: usize = 4;
/// More work than this without the time moving is a loop.
const MAX_TURNS: usize = 10_000;

static POOL: LazyLock<Arc<ThreadPool>> =
    LazyLock::new(|| Arc::new(ThreadPool::new("simulation", 1)));

/// What waits for a commit. Any beginning of the queue can be a transaction.
enum Change {
    Update(Box<Update>),
    Forget(FileId),
    Lost(u64),
}

/// Everything that a crash destroys.
struct Daemon {
    tracker: Tracker,
    context: JobContext,
    checkpoints: Checkpoints,
    jobs: Vec<Job>,
    reports: Vec<JobReport>,
    /// What a listing has yet to deliver, and whether it was complete.
    listing: Option<(VecDeque<Entry>, bool)>,
    uncommitted: VecDeque<Change>,
    /// Committed, but the tracker has not been told.
    unconfirmed: VecDeque<Box<Position>>,
}

pub struct Driver {
    scenario: Scenario,
    disk: SharedDisk,
    random: Rng,
    daemon: Option<Daemon>,
    scope: Scope,
    progress: Vec<ProgressRecord>,
    outcome: Delivered,
    /// The chance that a call fails while a file is being read, and at no other time.
    read_error_chance: Option<f32>,
}

impl Driver {
    pub fn new(scenario: Scenario, disk: SharedDisk, random: Rng) -> Self {
        let scope = Scope { pipeline: "pipeline".into(), owner: Owner::Shared };
        let (daemon, progress, outcome) = Default::default();
        Self { scenario, disk, random, daemon, scope, progress, outcome, read_error_chance: None }
    }

    pub fn outcome(&self) -> &Delivered {
        &self.outcome
    }

    /// The first run under `start = "end"`, on the files that `steps` make.
    pub fn skip(&mut self, steps: Vec<DiskStep>) {
        steps.into_iter().for_each(|step| self.disk.lock().apply(step));
        self.start(Skipping::AllListed, false);
        self.scan_for_a_while();
    }

    /// Plays `steps` against a daemon that may be quick, slow, unlucky or not there at all.
    pub fn endure(&mut self, steps: Vec<DiskStep>) {
        let unsteadiness = if self.scenario.is_steady { 0.0 } else { 1.0 };
        let mut pick = |choices: &[f32]| choices[self.random.usize(..choices.len())];
        let world_chance = pick(&[1.0, 0.5, 0.1, 0.1, 0.03]);
        let crash_chance = pick(&[0.0, 0.005, 0.03]) * unsteadiness;
        let deafness = pick(&[0.0, 0.0, 0.3, 1.0]);
        {
            let mut disk = self.disk.lock();
            disk.race_chance = pick(&[0.0, 0.02, 0.2]);
            disk.error_chance = pick(&[0.0, 0.0, 0.02]) * unsteadiness;
            disk.script = steps.into();
        }
        self.maybe_crash(0.3 * unsteadiness);
        while !self.disk.lock().script.is_empty() {
            if self.random.f32() < world_chance {
                self.play(world_chance < 1.0);
            } else {
                self.take_turn(deafness);
                self.maybe_crash(crash_chance);
            }
        }
        self.disk.lock().error_chance = 0.0;
        self.maybe_crash(0.2 * unsteadiness);
    }

    /// Plays `steps` while no daemon runs, and then has unlucky daemons begin on what they left.
    pub fn take_backlog(&mut self, steps: Vec<DiskStep>) {
        self.maybe_crash(1.0);
        steps.into_iter().for_each(|step| self.disk.lock().apply(step));
        self.read_error_chance = Some([0.0, 0.05][self.random.usize(..2)]);
        for _ in 0..self.random.usize(..600) {
            self.take_turn(0.0);
            self.disk.lock().now += Duration::from_millis(20);
            self.maybe_crash(0.005);
        }
        self.read_error_chance = None;
    }

    /// Plays `steps` a second apart, and gives the daemon their events before its next turn.
    pub fn deliver(&mut self, steps: impl IntoIterator<Item = DiskStep>) {
        if self.daemon.is_none() {
            self.start(Skipping::Nothing, false);
        }
        for step in steps {
            self.disk.lock().now += Duration::from_secs(1);
            self.disk.lock().apply(step);
        }
        while self.hear() {}
    }

    /// Takes turns, with seconds between them, so that any job may be slow.
    pub fn work_slowly(&mut self, turns: usize) {
        for _ in 0..turns {
            self.take_turn(0.0);
            self.disk.lock().now += Duration::from_secs(2);
        }
    }

    /// A run with `--once`, if no daemon is running. Says whether there was one.
    pub fn maybe_run_once(&mut self) -> bool {
        let is_due = self.daemon.is_none() && self.random.bool();
        if is_due {
            self.start(Skipping::Nothing, true);
            let limit = self.disk.lock().now + Duration::from_secs(200);
            self.work_until(limit);
            assert!(self.daemon().tracker.is_idle(), "--once does not end");
            self.daemon = None;
        }
        is_due
    }

    /// Gives the daemon peace and time.
    pub fn catch_up(&mut self) {
        self.disk.lock().tell("== catch up");
        if self.daemon.as_ref().is_some_and(|daemon| !daemon.context.settings.policy.follows_files)
        {
            self.maybe_crash(1.0);
        }
        if self.daemon.is_none() {
            self.start(Skipping::Nothing, false);
        }
        self.scan_for_a_while();
    }

    fn scan_for_a_while(&mut self) {
        let waits_long = !self.scenario.sees_writers && self.scenario.settle.is_none();
        let interval = Duration::from_secs(if waits_long { 40 } else { 10 });
        for _ in 0..SCANS_TO_CATCH_UP {
            self.work_until_idle();
            self.list();
            let next_scan = self.disk.lock().now + interval;
            self.work_until(next_scan);
        }
    }

    fn work_until(&mut self, end: Timestamp) {
        loop {
            self.work_until_idle();
            let next_tick = self.daemon().tracker.next_tick().filter(|time| *time < end);
            let mut disk = self.disk.lock();
            disk.now = disk.now.max(next_tick.unwrap_or(end));
            if next_tick.is_none() {
                return;
            }
        }
    }

    fn play(&mut self, works_in_pauses: bool) {
        let next = self.disk.lock().script.front().cloned();
        let length = match next {
            Some(DiskStep::Pause(length)) => length,
            Some(DiskStep::Restart) => {
                self.maybe_crash(1.0);
                Duration::ZERO
            }
            _ => return self.disk.lock().play(),
        };
        self.disk.lock().tell(format_args!("pause of {length:?}"));
        for _ in 0..4 {
            self.disk.lock().now += length / 4;
            for _ in 0..self.random.u8(..30) * u8::from(works_in_pauses) {
                self.take_turn(0.0);
            }
        }
        self.disk.lock().script.pop_front();
    }

    /// A failed commit ends like this too: the lane starts again from what is committed.
    fn maybe_crash(&mut self, chance: f32) {
        if self.random.f32() < chance && self.daemon.is_some() {
            let count = self.daemon().uncommitted.len();
            let count = self.random.usize(..=count);
            self.commit(count);
            self.daemon = None;
            self.disk.lock().tell("  crash");
        }
    }

    fn start(&mut self, skipping: Skipping, once: bool) {
        let settings = TrackerSettings {
            settle: self.scenario.settle,
            record_timeout: Duration::from_secs(60),
            policy: if once { RunPolicy::SINGLE_PASS } else { RunPolicy::default() },
            has_markers: self.scenario.marker.is_some(),
            after: self.scenario.after.clone(),
            order: self.scenario.strict_order.unwrap_or_default(),
            is_strict_order: self.scenario.strict_order.is_some(),
            is_new_pipeline: self.stored_positions().is_empty(),
            partitions: 3,
            trusts_listings: self.scenario.is_bucket,
            rejected_to: self.scenario.moves_rejected.then(|| "/rejected".into()),
            accept: self.scenario.accepts.then_some(Acceptance {
                max_bad: Some(BadLimit::Count(0)),
                min_records: 0,
                allows_duplicates: true,
            }),
            max_open_files: if self.scenario.is_steady || self.random.bool() { 100 } else { 1 },
            ..TrackerSettings::default()
        };
        let mut disk = self.disk.lock();
        disk.tell(if once { "  start with --once" } else { "  start" });
        disk.hints.clear();
        let mut tracker = Tracker::new(settings.clone(), skipping, disk.now, self.random.fork());
        drop(disk);
        let mut checkpoints = Checkpoints::default();
        for position in self.stored_positions() {
            checkpoints.restore(&position);
            tracker.restore(Box::new(position));
        }

        let disk = self.disk.clone();
        let context = JobContext {
            source: Arc::new(Memory::new(self.disk.clone(), self.scenario.clone())),
            reader_context: self.reader_context(),
            settings,
            pipeline: self.scope.pipeline.clone(),
            node: "node".into(),
            clock: Box::new(move || disk.lock().now),
            liveness: Default::default(),
            removals: Arc::default(),
            history: None,
        };
        let (jobs, reports, listing, uncommitted, unconfirmed) = Default::default();
        self.daemon = Some(Daemon {
            tracker,
            context,
            checkpoints,
            jobs,
            reports,
            listing,
            uncommitted,
            unconfirmed,
        });
        self.list();
    }

    fn stored_positions(&mut self) -> Vec<Position> {
        let mut progress = ProgressState::new(self.scope.pipeline.clone(), |_| true);
        for ProgressRecord { key, value } in &self.progress {
            progress.apply(key.as_bytes(), value.as_deref()).unwrap();
        }
        let mut positions: Vec<_> = progress.positions().map(|(_, position)| position).collect();
        positions.sort_by_key(|position| position.id);
        positions
    }

    fn reader_context(&self) -> ReaderContext {
        let kind = Some(if self.scenario.is_csv { FormatType::Csv } else { FormatType::Lines });
        let conversion = ConversionSettings {
            format_type: kind,
            format: Format { header: Some(true), delimiter: Some(",".into()), ..Format::default() },
            schema: Schema { infer: Some(false), ..Schema::default() },
            output: Output { kind: OutputType::Raw, ..Output::default() },
            ..ConversionSettings::default()
        };
        ReaderContext::new(Arc::new(conversion), Arc::default(), Arc::default(), POOL.clone())
    }

    fn daemon(&mut self) -> &mut Daemon {
        self.daemon.as_mut().expect("it is running")
    }

    fn take_turn(&mut self, deafness: f32) {
        let Some(Daemon { tracker, context, uncommitted, .. }) = &self.daemon else {
            let once = !self.scenario.is_steady && self.random.u8(..4) == 0;
            return self.start(Skipping::Nothing, once);
        };
        let once = !context.settings.policy.follows_files;
        if once && tracker.is_idle() && uncommitted.is_empty() {
            return self.maybe_crash(1.0);
        }
        match self.random.u8(..40) {
            0 if !once => self.list(),
            1..4 if self.random.f32() < deafness => self.disk.lock().hints.clear(),
            1..12 if self.random.f32() >= deafness => drop(self.hear()),
            turn => drop(Self::WORK[usize::from(turn) % Self::WORK.len()](self)),
        }
    }

    /// Each says whether it had anything to do.
    const WORK: [fn(&mut Self) -> bool; 7] = [
        Self::deliver_listing,
        Self::tick,
        Self::take_job,
        Self::run_job,
        Self::report,
        Self::commit_some,
        Self::confirm,
    ];

    fn work_until_idle(&mut self) {
        for _ in 0..MAX_TURNS {
            let mut has_worked = self.hear();
            Self::WORK.iter().for_each(|work| has_worked |= work(self));
            if !has_worked && !self.take_job() && self.daemon().listing.is_none() {
                return;
            }
        }
        panic!("the tracker never comes to rest");
    }

    /// Calls the tracker, and queues what it wants stored.
    fn track<T>(&mut self, call: impl FnOnce(&mut Tracker) -> T) -> T {
        let now = self.disk.lock().now;
        let Daemon { tracker, uncommitted, .. } = self.daemon();
        tracker.set_time(now);
        let result = call(tracker);
        tracker.0.check_invariants();
        let actions = tracker.take_actions();
        let lists_again = actions.iter().any(|action| matches!(action, Action::ListAgain));
        uncommitted.extend(actions.into_iter().filter_map(|action| match action {
            Action::Store(update) => Some(Change::Update(update)),
            Action::Forget(id) => Some(Change::Forget(id)),
            Action::Lost(_, bytes) => Some(Change::Lost(bytes)),
            Action::Error(..) | Action::Late(_) | Action::ListAgain => None,
            Action::Halt(reason) => panic!("{reason}"),
        }));
        if lists_again {
            self.list();
        }
        result
    }

    fn hear(&mut self) -> bool {
        let has_events = self.daemon().context.settings.policy.follows_files;
        let hint = self.disk.lock().hints.pop_front().filter(|_| has_events);
        let hint = hint.map(|path| path.strip_suffix(".ok").unwrap_or(&path).to_owned());
        hint.map(|path| self.track(|tracker| tracker.notice(path.into()))).is_some()
    }

    fn list(&mut self) {
        if self.daemon().listing.is_none() {
            let mut entries = Vec::new();
            let errors =
                self.daemon().context.source.list(ListingExtent::Everything, &mut |entry| {
                    entries.push(entry);
                    true
                });
            self.random.shuffle(&mut entries);
            self.daemon().listing = Some((entries.into(), errors.is_empty()));
        }
    }

    fn deliver_listing(&mut self) -> bool {
        let Some((mut entries, is_complete)) = self.daemon().listing.take() else { return false };
        match entries.pop_front() {
            Some(entry) => {
                self.daemon().listing = Some((entries, is_complete));
                self.track(|tracker| tracker.listed(entry));
            }
            None => {
                self.track(|tracker| tracker.listing_ended(ListingExtent::Everything, is_complete))
            }
        }
        true
    }

    fn tick(&mut self) -> bool {
        self.disk.lock().now += Duration::from_micros(500);
        self.track(Tracker::tick);
        false
    }

    fn take_job(&mut self) -> bool {
        let has_room = self.daemon().jobs.len() < MAX_JOBS;
        let job = self.track(|tracker| tracker.next_job(|_| has_room));
        job.map(|job| self.daemon().jobs.push(job)).is_some()
    }

    fn run_job(&mut self) -> bool {
        let Some(Daemon { context, jobs, uncommitted, reports, .. }) = &mut self.daemon else {
            return false;
        };
        let Some(mut index) = self.random.choice(0..jobs.len()) else { return false };
        // A read would block this thread until the turns before it have ended.
        let is_read = |job: &Job| matches!(job.task, JobTask::Read(..));
        if context.settings.is_strict_order && is_read(&jobs[index]) {
            index = jobs.iter().position(is_read).unwrap();
        }
        let job = jobs.remove(index);
        if let Some(chance) = self.read_error_chance.filter(|_| job.kind != JobKind::Inspect) {
            self.disk.lock().error_chance = chance;
        }
        reports.push(job.run(context, &mut |update| {
            uncommitted.push_back(Change::Update(Box::new(update)));
            true
        }));
        if self.read_error_chance.is_some() {
            self.disk.lock().error_chance = 0.0;
        }
        true
    }

    fn report(&mut self) -> bool {
        let count = self.daemon().reports.len();
        let Some(index) = self.random.choice(0..count) else { return false };
        let report = self.daemon().reports.swap_remove(index);
        self.track(|tracker| tracker.finish(report));
        true
    }

    fn confirm(&mut self) -> bool {
        let position = self.daemon().unconfirmed.pop_front();
        position.map(|position| self.track(|tracker| tracker.committed(&position))).is_some()
    }

    fn commit_some(&mut self) -> bool {
        let waiting = self.daemon().uncommitted.len();
        self.random.choice(0..waiting).map(|last| self.commit(last + 1)).is_some()
    }

    fn commit(&mut self, count: usize) {
        for change in self.daemon().uncommitted.drain(..count).collect::<Vec<_>>() {
            match change {
                Change::Update(update) => self.commit_update(*update),
                Change::Forget(id) => {
                    self.disk.lock().tell(format_args!("    {:.4} is forgotten", id.to_string()));
                    self.progress.push(ProgressRecord::forget(&self.scope, id));
                }
                Change::Lost(bytes) => self.outcome.lost_bytes += bytes,
            }
        }
    }

    fn commit_update(&mut self, update: Update) {
        self.daemon().checkpoints.advance(&update).unwrap();
        let Update { position, batch, .. } = update;
        let (batch, mut labels) = (batch.unwrap_or_default(), Vec::new());
        for message in &batch.messages {
            let record = String::from_utf8_lossy(batch.slice(message.value)).into_owned();
            labels.push(label(&record).to_owned());
            self.outcome.records.push((position.id, record));
        }
        self.outcome.dead_letters.extend(batch.dead_letters.iter().map(|letter| letter.fault.kind));
        let Position { id, path, inode, state, size, .. } = &*position;
        let flags = [
            (position.superseded, " superseded"),
            (position.leaving, " leaving"),
            (position.gone.is_some(), " gone"),
        ];
        let flags: String =
            flags.iter().filter_map(|(is_set, name)| is_set.then_some(*name)).collect();
        self.disk.lock().tell(format_args!(
            "    {:.4} {path} inode {inode} {state}{flags} {}/{size} {}",
            id.to_string(),
            position.offset(),
            labels.join(" ")
        ));
        self.progress.push(ProgressRecord::position(&self.scope, &position));
        self.daemon().unconfirmed.push_back(position);
    }
}

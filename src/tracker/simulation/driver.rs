//! Runs the tracker as a lane does, in any order that its threads could, and crashes it.

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use fastrand::Rng;

use super::Setting;
use super::disk::{SharedDisk, Step};
use super::memory::Memory;
use super::model::{Outcome, label};
use crate::format::{Format, FormatType};
use crate::output::{Output, OutputType};
use crate::progress::{Ledger, Note, Owner, Position, Scope};
use crate::reader::{Engine, Pool, Recipe};
use crate::record::FileId;
use crate::schema::Schema;
use crate::source::{Entry, Extent};
use crate::tracker::{Action, Job, Pace, Pulse, Report, Rules, Site, Skipping, Tracker, Update};

const SETTLE: Duration = Duration::from_secs(10);
const SCAN_INTERVAL: Duration = Duration::from_secs(10);
/// Enough for a file to settle unseen, for a retry, and for two listings after that.
const SCANS_TO_CATCH_UP: usize = 7;
const MOST_JOBS: usize = 3;
/// More work than this without the time moving is a loop.
const MOST_TURNS: usize = 10_000;

static POOL: LazyLock<Arc<Pool>> = LazyLock::new(|| Arc::new(Pool::new("simulation", 1)));

/// What waits for a commit. Any beginning of the queue can be a transaction.
enum Change {
    Update(Box<Update>),
    Forget(FileId),
    Lost(u64),
}

/// Everything that a crash destroys.
struct Daemon {
    tracker: Tracker,
    site: Site,
    jobs: Vec<Job>,
    reports: Vec<Report>,
    /// What a listing has yet to deliver, and whether it was complete.
    listing: Option<(VecDeque<Entry>, bool)>,
    uncommitted: VecDeque<Change>,
    /// Committed, but the tracker has not been told.
    unconfirmed: VecDeque<Box<Position>>,
}

pub struct Driver {
    setting: Setting,
    disk: SharedDisk,
    random: Rng,
    daemon: Option<Daemon>,
    scope: Scope,
    progress: Vec<Note>,
    outcome: Outcome,
}

impl Driver {
    pub fn new(setting: Setting, disk: SharedDisk, random: Rng) -> Self {
        let scope = Scope { pipeline: "pipeline".into(), owner: Owner::Shared };
        let (daemon, progress, outcome) = Default::default();
        Self { setting, disk, random, daemon, scope, progress, outcome }
    }

    pub fn outcome(&self) -> &Outcome {
        &self.outcome
    }

    /// The first run under `start = "end"`, on the files that `steps` make.
    pub fn skip(&mut self, steps: Vec<Step>) {
        steps.into_iter().for_each(|step| self.disk.lock().apply(step));
        self.start(Skipping::AllListed, false);
        self.scan_for_a_while();
    }

    /// Plays `steps` against a daemon that may be quick, slow, unlucky or not there at all.
    pub fn endure(&mut self, steps: Vec<Step>) {
        let unsteadiness = if self.setting.is_steady { 0.0 } else { 1.0 };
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

    /// A run with `--once`, if no daemon is running. Says whether there was one.
    pub fn maybe_run_once(&mut self) -> bool {
        let is_due = self.daemon.is_none() && self.random.bool();
        if is_due {
            self.disk.lock().tell("== once");
            self.start(Skipping::Nothing, true);
            self.work_until_idle();
            assert!(self.daemon().tracker.is_idle());
            self.daemon = None;
        }
        is_due
    }

    /// Gives the daemon peace and time.
    pub fn catch_up(&mut self) {
        self.disk.lock().tell("== catch up");
        if self.daemon.is_none() {
            self.start(Skipping::Nothing, false);
        }
        self.scan_for_a_while();
    }

    fn scan_for_a_while(&mut self) {
        for _ in 0..SCANS_TO_CATCH_UP {
            self.work_until_idle();
            self.list();
            self.work_until_idle();
            self.disk.lock().now += SCAN_INTERVAL;
        }
    }

    fn play(&mut self, works_in_pauses: bool) {
        let pause = self.disk.lock().script.front().cloned();
        let Some(Step::Pause(length)) = pause else { return self.disk.lock().play() };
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
        let rules = Rules {
            settle: SETTLE,
            blind_settle: 2 * SETTLE,
            patience: 6 * SETTLE,
            once,
            after: self.setting.after.clone(),
            settings: 0,
            most_open: if self.setting.is_steady || self.random.bool() { 100 } else { 1 },
            open_files: Arc::default(),
        };
        let source = Arc::new(Memory::new(self.disk.clone(), self.setting.clone()));
        let mut tracker = Tracker::new(
            source.clone(),
            rules.clone(),
            skipping,
            Pulse::default(),
            self.random.fork(),
        );
        let mut disk = self.disk.lock();
        disk.tell("  start");
        disk.hints.clear();
        tracker.set_time(disk.now);
        drop(disk);
        self.stored_positions()
            .into_iter()
            .for_each(|position| tracker.restore(Box::new(position)));

        let disk = self.disk.clone();
        let clock = Box::new(move || disk.lock().now);
        let (pipeline, node) = (self.scope.pipeline.clone(), "node".into());
        let site = Site { source, engine: self.engine(), rules, pipeline, node, clock };
        let (jobs, reports, listing, uncommitted, unconfirmed) = Default::default();
        self.daemon =
            Some(Daemon { tracker, site, jobs, reports, listing, uncommitted, unconfirmed });
        self.list();
    }

    fn stored_positions(&mut self) -> Vec<Position> {
        let mut ledger = Ledger::new(self.scope.pipeline.clone(), |_, _| true);
        for Note { key, value } in &self.progress {
            ledger.apply(key.as_bytes(), value.as_deref()).unwrap();
        }
        let mut positions: Vec<_> = ledger.positions().map(|(_, position)| position).collect();
        positions.sort_by_key(|position| position.id);
        positions
    }

    fn engine(&self) -> Engine {
        let kind = Some(if self.setting.is_csv { FormatType::Csv } else { FormatType::Lines });
        let recipe = Recipe {
            format: Format {
                kind,
                header: Some(true),
                delimiter: Some(",".into()),
                ..Format::default()
            },
            schema: Schema { infer: Some(false), ..Schema::default() },
            output: Output { kind: OutputType::Raw, ..Output::default() },
            ..Recipe::default()
        };
        Engine { recipe: Arc::new(recipe), types: Arc::default(), pool: POOL.clone() }
    }

    fn daemon(&mut self) -> &mut Daemon {
        self.daemon.as_mut().expect("it is running")
    }

    fn take_turn(&mut self, deafness: f32) {
        if self.daemon.is_none() {
            return self.start(Skipping::Nothing, false);
        }
        match self.random.u8(..40) {
            0 => self.list(),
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
        for _ in 0..MOST_TURNS {
            let mut has_worked = self.hear();
            Self::WORK.iter().for_each(|work| has_worked |= work(self));
            if !has_worked {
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
        uncommitted.extend(tracker.take_actions().into_iter().filter_map(|action| match action {
            Action::Store(position) => {
                Some(Change::Update(Box::new(Update { position, batch: None, event: None })))
            }
            Action::Forget(id) => Some(Change::Forget(id)),
            Action::Lost(_, bytes) => Some(Change::Lost(bytes)),
            Action::Trouble(..) => None,
            Action::Halt(reason) => panic!("{reason}"),
        }));
        result
    }

    fn hear(&mut self) -> bool {
        let hint = self.disk.lock().hints.pop_front();
        hint.map(|path| self.track(|tracker| tracker.notice(path.into()))).is_some()
    }

    fn list(&mut self) {
        if self.daemon().listing.is_none() {
            let mut entries = Vec::new();
            let errors = self.daemon().site.source.list(Extent::Everything, &mut |entry| {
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
            None => self.track(|tracker| tracker.listing_ended(is_complete)),
        }
        true
    }

    fn tick(&mut self) -> bool {
        self.disk.lock().now += Duration::from_micros(500);
        self.track(Tracker::tick);
        let Daemon { tracker, site, .. } = self.daemon();
        site.rules.once && !tracker.is_idle()
    }

    fn take_job(&mut self) -> bool {
        if self.daemon().jobs.len() >= MOST_JOBS {
            return false;
        }
        let job = self.track(|tracker| tracker.next_job(Pace::Quick));
        job.map(|job| self.daemon().jobs.push(job)).is_some()
    }

    fn take_any<T>(&mut self, items: fn(&mut Daemon) -> &mut Vec<T>) -> Option<T> {
        let items = items(self.daemon.as_mut()?);
        self.random.choice(0..items.len()).map(|index| items.swap_remove(index))
    }

    fn run_job(&mut self) -> bool {
        let Some(job) = self.take_any(|daemon| &mut daemon.jobs) else { return false };
        let Daemon { site, uncommitted, reports, .. } = self.daemon();
        reports.push(job.run(site, &mut |update| {
            uncommitted.push_back(Change::Update(Box::new(update)));
            true
        }));
        true
    }

    fn report(&mut self) -> bool {
        let report = self.take_any(|daemon| &mut daemon.reports);
        report.map(|report| self.track(|tracker| tracker.finish(report))).is_some()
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
                    self.progress.push(Note::forget(&self.scope, id));
                }
                Change::Lost(bytes) => self.outcome.lost_bytes += bytes,
            }
        }
    }

    fn commit_update(&mut self, Update { position, batch, .. }: Update) {
        let (batch, mut labels) = (batch.unwrap_or_default(), Vec::new());
        for message in &batch.messages {
            let record = String::from_utf8_lossy(batch.slice(message.value)).into_owned();
            labels.push(label(&record).to_owned());
            self.outcome.records.push((position.id, record));
        }
        self.outcome.dead_letters.extend(batch.rejects.iter().map(|reject| reject.fault.kind));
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
        self.progress.push(Note::position(&self.scope, &position));
        self.daemon().unconfirmed.push_back(position);
    }
}

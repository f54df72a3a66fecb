//! The facts about one pipeline. Each is counted and logged by one function here.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use jiff::Timestamp;
use prometheus::Histogram;
use tracing::{error, info, warn};

use super::samples::Groups;
use super::{FileRow, FileStats, Liveness, PipelinePhase, Totals, TransactionStats, metrics};

/// Dead letters are summed up, and a trouble is logged again, this seldom.
const SUMMARY_INTERVAL: Duration = Duration::from_secs(10);
const REMINDER_INTERVAL: Duration = Duration::from_secs(600);
const MAX_TROUBLES_LOGGED: usize = 1000;

#[derive(Debug, Clone, Default)]
pub struct Description {
    pub name: Arc<str>,
    pub source: String,
    pub topic: String,
    pub dead_letter_topic: String,
}

#[derive(Debug, Clone)]
pub struct Status {
    pub description: Description,
    pub phase: PipelinePhase,
    pub totals: Totals,
    pub census: FileStats,
    pub lanes_owned: usize,
    pub lost_bytes: u64,
    pub late_files: u64,
    pub source_errors: u64,
    pub last_source_error: Option<(Timestamp, String)>,
    pub failed_commits: u64,
    pub last_commit: Option<Timestamp>,
    pub(super) commit_durations: Histogram,
    pub(super) groups: Groups,
}

pub struct PipelineMonitor {
    name: Arc<str>,
    state: Mutex<State>,
}

struct State {
    /// Without what the lanes add.
    status: Status,
    lanes: BTreeMap<u16, Lane>,
    unlogged: Groups,
    next_summary: Instant,
    logged_troubles: HashSet<String>,
    next_reminder: Instant,
}

#[derive(Default)]
struct Lane {
    phase: PipelinePhase,
    census: FileStats,
    pulse: Liveness,
    is_stuck: bool,
}

impl Lane {
    fn phase(&self) -> &PipelinePhase {
        if self.is_stuck { &PipelinePhase::Stuck } else { &self.phase }
    }
}

/// Shows a lane until it leaves.
pub struct LaneMonitor {
    pub pipeline: Arc<PipelineMonitor>,
    pub pulse: Liveness,
    number: u16,
}

impl PipelineMonitor {
    pub(super) fn new(name: Arc<str>) -> Self {
        let status = Status {
            description: Description::default(),
            phase: PipelinePhase::Starting,
            totals: Totals::default(),
            census: FileStats::default(),
            lanes_owned: 0,
            lost_bytes: 0,
            late_files: 0,
            source_errors: 0,
            last_source_error: None,
            failed_commits: 0,
            last_commit: None,
            commit_durations: metrics::commit_durations(&name),
            groups: Groups::default(),
        };
        let state = State {
            status,
            lanes: BTreeMap::new(),
            unlogged: Groups::default(),
            next_summary: Instant::now(),
            logged_troubles: HashSet::default(),
            next_reminder: Instant::now() + REMINDER_INTERVAL,
        };
        Self { name, state: Mutex::new(state) }
    }

    pub fn name(&self) -> &Arc<str> {
        &self.name
    }

    pub(super) fn describe(&self, description: Description) {
        let status = &mut self.state().status;
        (status.description, status.phase) = (description, PipelinePhase::Starting);
    }

    pub fn lane(self: &Arc<Self>, number: u16) -> LaneMonitor {
        let pulse = self.state().lanes.entry(number).or_default().pulse.clone();
        LaneMonitor { pipeline: self.clone(), pulse, number }
    }

    pub fn status(&self) -> Status {
        let state = self.state();
        let lanes = || state.lanes.values();
        Status {
            phase: state.phase().clone(),
            census: lanes().fold(FileStats::default(), |census, lane| census.merge(&lane.census)),
            lanes_owned: lanes().filter(|lane| lane.phase.is_up()).count(),
            ..state.status.clone()
        }
    }

    /// Says whether a lane is stuck, which that lane can tell nobody.
    pub(super) fn feel_pulses(&self, longest_silence: Duration) -> bool {
        self.change_phase(|state| {
            for lane in state.lanes.values_mut() {
                lane.is_stuck = lane.pulse.silence() > longest_silence;
            }
        });
        *self.state().phase() == PipelinePhase::Stuck
    }

    /// The phase of the pipeline apart from its lanes. `Standby` says that it is ready for some.
    pub fn enter(&self, phase: PipelinePhase) {
        self.change_phase(|state| state.status.phase = phase);
    }

    fn change_phase(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state();
        let before = state.phase().clone();
        change(&mut state);
        let (pipeline, Description { source, topic, .. }) =
            (&*self.name, &state.status.description);
        match state.phase() {
            phase if *phase == before => {}
            PipelinePhase::Starting => {}
            PipelinePhase::Standby => info!(pipeline, "standing by"),
            PipelinePhase::Running => info!(pipeline, "reading {source} into {topic}"),
            PipelinePhase::Retrying(reason) => {
                warn!(pipeline, "paused, and trying again: {reason}")
            }
            PipelinePhase::Stopped(reason) => error!(pipeline, "stopped: {reason}"),
            PipelinePhase::Stuck => error!(pipeline, "stuck: {}", PipelinePhase::WHY_STUCK),
        }
    }

    pub fn committed(
        &self,
        TransactionStats { totals, groups, ended }: TransactionStats,
        duration: Duration,
    ) {
        let pipeline = &*self.name;
        for FileRow { path, read, published, dead_lettered, dropped, error, .. } in ended {
            match error {
                None => info!(pipeline, read, published, dead_lettered, dropped, "finished {path}"),
                Some(reason) => error!(pipeline, "cannot read {path}: {reason}"),
            }
        }
        let mut state = self.state();
        state.status.totals += totals;
        state.status.last_commit = Some(Timestamp::now());
        state.status.commit_durations.observe(duration.as_secs_f64());
        state.status.groups.absorb(&groups);
        state.unlogged.absorb(&groups);
        if Instant::now() >= state.next_summary {
            self.sum_up(&mut state);
        }
    }

    fn sum_up(&self, state: &mut State) {
        if !state.unlogged.is_empty() {
            warn!(pipeline = &*self.name, "{}", std::mem::take(&mut state.unlogged));
            state.next_summary = Instant::now() + SUMMARY_INTERVAL;
        }
    }

    pub fn commit_failed(&self) {
        self.state().status.failed_commits += 1;
    }

    pub fn lost(&self, path: &str, bytes: u64) {
        self.state().status.lost_bytes += bytes;
        error!(
            pipeline = &*self.name,
            "lost {bytes} bytes of {path}: it was deleted or truncated before they were read"
        );
    }

    pub fn sent_late(&self, path: &str) {
        self.state().status.late_files += 1;
        warn!(
            pipeline = &*self.name,
            "{path} was sent late: a file that comes after it in file_order was sent first"
        );
    }

    /// A file that `--once` does not wait for.
    pub fn left_unfinished(&self, path: &str, reason: &str) {
        warn!(pipeline = &*self.name, "{path} is left for the next run: {reason}");
    }

    /// A failure to list, read, move or delete, which will be tried again.
    pub fn source_error(&self, message: String) {
        let mut state = self.state();
        state.status.source_errors += 1;
        state.status.last_source_error = Some((Timestamp::now(), message.clone()));
        if Instant::now() >= state.next_reminder {
            state.logged_troubles.clear();
            state.next_reminder = Instant::now() + REMINDER_INTERVAL;
        }
        if state.logged_troubles.len() < MAX_TROUBLES_LOGGED
            && !state.logged_troubles.contains(&message)
        {
            warn!(pipeline = &*self.name, "{message}");
            state.logged_troubles.insert(message);
        }
    }

    /// A panic in one pipeline must not take the metrics of all with it.
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn phase(&self) -> &PipelinePhase {
        self.lanes.values().map(Lane::phase).fold(&self.status.phase, Ord::max)
    }
}

impl LaneMonitor {
    pub fn enter(&self, phase: PipelinePhase) {
        self.pipeline.change_phase(|state| {
            state.lanes.entry(self.number).and_modify(|lane| lane.phase = phase);
        });
    }

    pub fn show(&self, census: FileStats) {
        self.pipeline.state().lanes.entry(self.number).and_modify(|lane| lane.census = census);
    }

    pub fn leave(&self) {
        self.pipeline.change_phase(|state| {
            state.lanes.remove(&self.number);
            self.pipeline.sum_up(state);
        });
    }
}

//! The state of one pipeline. Each thing that happens to it is counted and logged by one function.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use jiff::Timestamp;
use prometheus::{Histogram, HistogramOpts};
use tracing::{error, info, warn};

use super::notifications::NotificationStatus;
use super::samples::DeadLetterSamples;
use super::transaction_stats::CommitTotals;
use super::{
    DeadlineRow, FileRow, FileStats, LetterCount, Liveness, PipelinePhase, TransactionStats,
};
use crate::progress::FileState;

/// Dead letters are logged in one summary for each such interval.
const SUMMARY_INTERVAL: Duration = Duration::from_secs(10);
/// The same source error is logged again after this long.
const REMINDER_INTERVAL: Duration = Duration::from_secs(600);
const MAX_LOGGED_ERRORS: usize = 1000;

/// A pipeline's name, source and topics, as they are shown.
#[derive(Debug, Clone, Default)]
pub struct PipelineDescription {
    pub name: Arc<str>,
    pub source: String,
    pub topic: String,
    /// With `routes`: all data topics, in the order of their indexes.
    pub routed_topics: Vec<Arc<str>>,
    pub dead_letter_topic: String,
}

/// A snapshot of a pipeline's phase and counts.
#[derive(Debug, Clone, Default)]
pub struct Status {
    pub description: PipelineDescription,
    pub phase: PipelinePhase,
    pub totals: CommitTotals,
    /// With `routes`: the published records of each topic that the pipeline has had.
    pub published_by_topic: BTreeMap<Arc<str>, u64>,
    pub file_stats: FileStats,
    pub lanes_owned: usize,
    pub lost_bytes: u64,
    pub late_files: u64,
    pub source_errors: u64,
    /// Why the last full listing was incomplete.
    pub listing_error: Option<String>,
    /// The last error about one file, unless that file has been loaded since.
    pub file_error: Option<FileError>,
    pub(super) notifications: NotificationStatus,
    pub failed_commits: u64,
    pub last_commit: Option<Timestamp>,
    /// When the last file with records arrived.
    pub last_file: Option<Timestamp>,
    /// Empty until the history has been read.
    pub deadlines: Vec<DeadlineRow>,
    pub open_letters: LetterCount,
    /// The dead letters since the start. They are shown if the open ones cannot be counted.
    pub(super) groups: DeadLetterSamples,
}

/// An error in reading, moving or deleting a file, which will be tried again.
#[derive(Debug, Clone)]
pub struct FileError {
    pub time: Timestamp,
    pub path: Arc<str>,
    pub message: String,
}

/// The bytes that a pipeline has committed, and how many of its commits have failed.
pub struct CommitCounts {
    pub bytes: u64,
    pub failures: u64,
}

/// The receiver of all that happens to one pipeline.
pub struct PipelineMonitor {
    pub(super) name: Arc<str>,
    pub(super) commit_durations: Histogram,
    state: Mutex<PipelineState>,
}

struct PipelineState {
    /// It lacks the lanes' phases and files, which `status` adds.
    status: Status,
    lanes: BTreeMap<u16, LaneState>,
    unlogged: DeadLetterSamples,
    next_summary: Instant,
    logged_errors: HashSet<String>,
    next_reminder: Instant,
}

#[derive(Default)]
struct LaneState {
    phase: PipelinePhase,
    file_stats: FileStats,
    liveness: Liveness,
    is_stuck: bool,
}

impl LaneState {
    fn phase(&self) -> &PipelinePhase {
        if self.is_stuck { &PipelinePhase::Stuck } else { &self.phase }
    }
}

/// A lane's handle on its pipeline's monitor. The lane is shown until it calls `leave`.
pub struct LaneMonitor {
    pub pipeline: Arc<PipelineMonitor>,
    pub liveness: Liveness,
    number: u16,
}

impl PipelineMonitor {
    pub(super) fn new(name: Arc<str>) -> Self {
        let help = "The time that a commit takes.";
        let options = HistogramOpts::new("tailsift_commit_duration_seconds", help);
        let options = options.const_label("pipeline", &*name);
        let commit_durations = Histogram::with_opts(options).expect("the name is fixed");
        let state = PipelineState {
            status: Status::default(),
            lanes: BTreeMap::new(),
            unlogged: DeadLetterSamples::default(),
            next_summary: Instant::now(),
            logged_errors: HashSet::default(),
            next_reminder: Instant::now() + REMINDER_INTERVAL,
        };
        Self { name, commit_durations, state: Mutex::new(state) }
    }

    pub(super) fn describe(&self, description: PipelineDescription) {
        let status = &mut self.state().status;
        if status.description.dead_letter_topic != description.dead_letter_topic {
            status.open_letters = LetterCount::Pending;
        }
        for topic in &description.routed_topics {
            status.published_by_topic.entry(topic.clone()).or_default();
        }
        status.description = description;
        status.phase = PipelinePhase::Starting;
    }

    pub fn lane(self: &Arc<Self>, number: u16) -> LaneMonitor {
        let liveness = self.state().lanes.entry(number).or_default().liveness.clone();
        LaneMonitor { pipeline: self.clone(), liveness, number }
    }

    pub fn status(&self) -> Status {
        let state = self.state();
        let lanes = || state.lanes.values();
        let file_stats =
            lanes().fold(FileStats::default(), |sum, lane| sum.merge(&lane.file_stats));
        // Release 0.1.0 stored no last file, and a standby learns of files only through deadlines.
        let of_files = || file_stats.shown.iter().filter_map(FileRow::delivered).max();
        let of_deadlines = state.status.deadlines.iter().filter_map(|row| row.last_arrival).max();
        Status {
            phase: state.phase().clone(),
            last_file: state.status.last_file.or_else(of_files).max(of_deadlines),
            file_stats,
            lanes_owned: lanes().filter(|lane| lane.phase.is_up()).count(),
            ..state.status.clone()
        }
    }

    /// Returns whether a lane is stuck. A stuck lane cannot report that itself.
    pub(super) fn check_liveness(&self, max_silence: Duration) -> bool {
        self.change_phase(|state| {
            for lane in state.lanes.values_mut() {
                lane.is_stuck = lane.liveness.silence() > max_silence;
            }
        });
        *self.state().phase() == PipelinePhase::Stuck
    }

    /// Sets the pipeline's own phase. `Standby` means that it is ready to run lanes.
    pub fn enter(&self, phase: PipelinePhase) {
        self.change_phase(|state| state.status.phase = phase);
    }

    fn change_phase(&self, change: impl FnOnce(&mut PipelineState)) {
        let mut state = self.state();
        let before = state.phase().clone();
        change(&mut state);
        let PipelineDescription { source, topic, .. } = &state.status.description;
        let pipeline = &*self.name;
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

    pub fn committed(&self, stats: TransactionStats, duration: Duration) {
        let TransactionStats { totals, groups, ended, routed, schema_changes, last_file } = stats;
        let pipeline = &*self.name;
        for (path, change) in schema_changes {
            warn!(pipeline, "the columns have changed with {path}: {change}");
        }
        let has_ended = |error: &mut FileError| ended.iter().any(|file| file.path == error.path);
        self.state().status.file_error.take_if(has_ended);
        for FileRow {
            path, state, read, published, dead_lettered, dropped, filtered, error, ..
        } in ended
        {
            let filtered = Some(filtered).filter(|&count| count > 0);
            match error {
                None => info!(
                    pipeline,
                    read, published, dead_lettered, dropped, filtered, "finished {path}"
                ),
                Some(reason) if state == FileState::Rejected => {
                    error!(pipeline, "rejected {path}: {reason}")
                }
                Some(reason) => error!(pipeline, "cannot read {path}: {reason}"),
            }
        }
        let mut state = self.state();
        let Status { description, published_by_topic, .. } = &mut state.status;
        for (topic, count) in description.routed_topics.iter().zip(routed) {
            *published_by_topic.entry(topic.clone()).or_default() += count;
        }
        state.status.totals += totals;
        state.status.last_file = state.status.last_file.max(last_file);
        self.commit_durations.observe(duration.as_secs_f64());
        state.status.groups.absorb(&groups);
        state.unlogged.absorb(&groups);
        drop(state);
        self.confirmed();
    }

    /// Kafka has shown that a lane can commit. An idle lane may find that out without a commit.
    pub fn confirmed(&self) {
        let mut state = self.state();
        state.status.last_commit = Some(Timestamp::now());
        if Instant::now() >= state.next_summary {
            self.log_dead_letters(&mut state);
        }
    }

    pub fn commit_counts(&self) -> CommitCounts {
        let status = &self.state().status;
        CommitCounts { bytes: status.totals.bytes, failures: status.failed_commits }
    }

    fn log_dead_letters(&self, state: &mut PipelineState) {
        if !state.unlogged.is_empty() {
            warn!(pipeline = &*self.name, "{}", std::mem::take(&mut state.unlogged));
            state.next_summary = Instant::now() + SUMMARY_INTERVAL;
        }
    }

    /// The latest arrival that the progress topic is known to hold.
    pub fn last_file(&self) -> Option<Timestamp> {
        self.state().status.last_file
    }

    pub fn note_last_file(&self, stored: Option<Timestamp>) {
        let status = &mut self.state().status;
        status.last_file = status.last_file.max(stored);
    }

    /// The rows must keep their order until there are none.
    pub fn show_deadlines(&self, rows: Vec<DeadlineRow>) {
        let shown = &mut self.state().status.deadlines;
        for (index, row) in rows.iter().enumerate() {
            row.log_change(&self.name, shown.get(index));
        }
        *shown = rows;
    }

    /// How many dead letters this daemon has committed.
    pub fn letters_sent(&self) -> u64 {
        self.state().status.totals.dead_letters.iter().map(|(_, count)| count).sum()
    }

    pub fn is_starting(&self) -> bool {
        *self.state().phase() == PipelinePhase::Starting
    }

    pub fn counted_letters(&self, count: LetterCount) {
        let known = &mut self.state().status.open_letters;
        if let (None, Some(reason)) = (known.refusal(), count.refusal()) {
            info!(pipeline = &*self.name, "open dead letters are not counted: {reason}");
        }
        *known = count;
    }

    pub(super) fn update_notifications<T>(
        &self,
        update: impl FnOnce(&mut NotificationStatus) -> T,
    ) -> T {
        update(&mut self.state().status.notifications)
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

    /// Reports a file that `--once` does not wait for.
    pub fn left_unfinished(&self, path: &str, reason: &str) {
        warn!(pipeline = &*self.name, "{path} is left for the next run: {reason}");
    }

    /// Reports the errors of a full listing. They are shown until the next one.
    pub fn listed(&self, errors: &[String]) {
        self.state().status.listing_error = errors.first().cloned();
        errors.iter().cloned().for_each(|error| self.source_error(error));
    }

    /// Reports an error in reading, moving or deleting, which will be tried again.
    pub fn file_error(&self, path: Arc<str>, reason: &str) {
        let message = format!("{path}: {reason}");
        self.source_error(message.clone());
        self.state().status.file_error = Some(FileError { time: Timestamp::now(), path, message });
    }

    fn source_error(&self, message: String) {
        let mut state = self.state();
        state.status.source_errors += 1;
        if Instant::now() >= state.next_reminder {
            state.logged_errors.clear();
            state.next_reminder = Instant::now() + REMINDER_INTERVAL;
        }
        if state.logged_errors.len() < MAX_LOGGED_ERRORS && !state.logged_errors.contains(&message)
        {
            warn!(pipeline = &*self.name, "{message}");
            state.logged_errors.insert(message);
        }
    }

    /// A panic in one pipeline must not take the metrics of all with it.
    fn state(&self) -> MutexGuard<'_, PipelineState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl PipelineState {
    fn phase(&self) -> &PipelinePhase {
        self.lanes.values().map(LaneState::phase).fold(&self.status.phase, Ord::max)
    }
}

impl LaneMonitor {
    pub fn enter(&self, phase: PipelinePhase) {
        self.pipeline.change_phase(|state| {
            state.lanes.entry(self.number).and_modify(|lane| lane.phase = phase);
        });
    }

    pub fn show(&self, file_stats: FileStats) {
        let lanes = &mut self.pipeline.state().lanes;
        lanes.entry(self.number).and_modify(|lane| lane.file_stats = file_stats);
    }

    pub fn leave(&self) {
        self.pipeline.change_phase(|state| {
            state.lanes.remove(&self.number);
            self.pipeline.log_dead_letters(state);
        });
    }
}
